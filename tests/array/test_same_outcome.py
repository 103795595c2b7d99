"""Lines of ordinary code, with other libraries too, run on handles and on NumPy's arrays. The outcomes are the same."""

import hashlib
import math

import numpy
import pytest

import asyncexec as ae
import asyncexec.numpy

pytestmark = pytest.mark.usefixtures("any_mode")

INPUTS = "a = np.array([3.0, 1, 2]); mask = a > 1; M = np.array([[4.0, 1], [2, 3]])"


def plain(item):
    if isinstance(item, tuple | list):
        return list(map(plain, item))
    if isinstance(item, ae.Handle):
        item = item.resolve()
    if type(item) is numpy.ndarray or isinstance(item, numpy.generic):
        return item.dtype.str, item.tolist()
    return item


def outcome(module, line, names):
    """The value of the line's last statement."""
    names = {"np": module, "numpy": numpy, "math": math, **names}
    statements, _, result = f"{INPUTS}; {line}".rpartition("; ")
    exec(statements, names)
    return repr(plain(eval(result, names)))


def assert_same_outcome(line, **names):
    assert outcome(asyncexec.numpy, line, names) == outcome(numpy, line, names)


@pytest.mark.parametrize("module", ["np", "numpy"])
@pytest.mark.parametrize(
    "call",
    [
        "dot(a, q)",
        "outer(q, a)",
        "where(mask, q, q)",
        "interp(a, [0, 1, 2], q)",
        "einsum('i,i', a, q)",
        "gradient(a, q[0])",
        "multiply(a, q)",
    ],
)
def test_a_function_keeps_a_unit(module, call):
    assert_same_outcome(f"{module}.{call}", q=[3.0, 4, 5] * pytest.importorskip("astropy.units").km)


@pytest.mark.parametrize(
    "line",
    [
        "a == object()",
        "a != ...",
        "x = numpy.array(a, copy=False, like=a); x += 1; a",
        "x = numpy.array(a, like=a); x += 1; a",
        "numpy.broadcast_arrays(a, None)",
        "np.where(mask, None, a)",
        "x = np.linalg.eigvals(M.astype('f4')); numpy.putmask(x, [True, False], [7, 8]); x",
        "math.trunc(a[0] / 2)",
        "np.format_float_positional(a.astype('f4')[0] / 7)",
        *(f"x = a[0]; {write}; x" for write in ("x.fill(1)", "x.put(0, 1)", "np.put(x, 0, 1)", "x.flat[0] = 1")),
        *(f"x = a.astype('>f8'){pick}; x.dtype, x.tobytes()" for pick in ("[0]", ".take(0)", ".max()", "[0, ...]")),
        "x = np.arange(6); v = x[:]; x.shape = 2, 3; x[0] = 9; x, v, x + 1",
        "x = np.arange(600_000) + 1; v = x[:]; x.shape = -1, 3; x[0] = 9; v[:4], x.sum(0)",
        "x = a[mask]; v = x[:]; x.shape = 2, 1; v += 1; x",
        "M.shape = M.shape; M += 1; M",
    ],
)
def test_plain_python(line):
    assert_same_outcome(line)


@pytest.mark.parametrize("module", [numpy, asyncexec.numpy], ids=lambda module: module.__name__)
def test_a_shape_that_cannot_be_set_is_refused(module):
    matrix = module.ones((2, 3))
    for target, shape, error in [
        (matrix.T, 6, AttributeError),
        (matrix, 4, ValueError),
        (matrix.sum(), 1, AttributeError),
    ]:
        with pytest.raises(error):
            target.shape = shape
    assert matrix.shape == (2, 3)


@pytest.mark.parametrize(
    "call",
    [
        "stats.gamma.rvs(2, size=2, random_state=rng)",
        "stats.ortho_group.rvs(3, random_state=rng)",
        "stats.qmc.Sobol(2, seed=rng).random(4)",
        "sparse.random(4, 4, 0.3, random_state=rng).toarray()",
        "numpy.random.default_rng(rng.bit_generator).random(2)",
    ],
)
def test_scipy_draws_from_a_generator(call):
    modules = {name: pytest.importorskip(f"scipy.{name}") for name in ("stats", "sparse")}
    assert_same_outcome(f"rng = np.random.default_rng(0); {call}, rng.random(1)", **modules)


@pytest.mark.parametrize(
    "call",
    [
        "shift(x=1)",
        "median('x', skipna=False)",
        "cumsum('x', skipna=False)",
        "cumprod('x', skipna=False)",
        "quantile(0.3, 'x')",
        "differentiate('x')",
        "dot(table)",
    ],
)
def test_xarray(call):
    make = "table = xr.DataArray(M, dims=('x', 'y'), coords={'x': [0, 2]})"
    assert_same_outcome(f"{make}; table.{call}.values", xr=pytest.importorskip("xarray"))


@pytest.mark.parametrize("call", ["barh(a, a)", "hist(M)", "scatter(a, a, c=a)", "errorbar(a, a, a)", "imshow(M)"])
def test_matplotlib_draws_the_same_picture(call):
    agg = pytest.importorskip("matplotlib.backends.backend_agg")
    figure = pytest.importorskip("matplotlib.figure")
    draw = f"canvas = Canvas(Figure((2, 2), 40)); canvas.figure.subplots().{call}; canvas.draw()"
    names = {"Canvas": agg.FigureCanvasAgg, "Figure": figure.Figure, "sha256": hashlib.sha256}
    assert_same_outcome(f"{draw}; sha256(canvas.buffer_rgba()).digest()", **names)
