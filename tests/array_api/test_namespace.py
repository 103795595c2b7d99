import inspect
import pickle
import subprocess
import sys

import array_api_compat
import array_api_strict
import numpy as np
import pytest

import asyncexec as ae
import asyncexec.array_api as xp
from asyncexec.devices import Cpu
from tests.support.checks import assert_same_bits
from tests.support.sweeps import arrays

# The standard's names, as the reference implementation lists them.
REFERENCE = {xp: array_api_strict, xp.linalg: array_api_strict.linalg, xp.fft: array_api_strict.fft}
BEYOND = {
    xp: ["cross", "cumprod", "cumsum", "diag", "einsum", "gradient", "lib", "median", "pad", "quantile", "transpose"]
}
ELEMENTWISE = [name for name in array_api_strict.__all__ if isinstance(getattr(np, name, None), np.ufunc)]


def public_names(module):
    return {name for name in vars(module) if not name.startswith("_")}


@pytest.mark.parametrize("module", REFERENCE, ids=lambda module: module.__name__)
def test_it_has_the_standards_names_and_hides_its_own(module):
    standard = {name for name in REFERENCE[module].__all__ if not name.startswith("_")}
    standard = {name for name in standard if "strict" not in name.lower() and name != "Device"}
    assert standard <= public_names(module)
    beyond = sorted(name for name in public_names(module) if not hasattr(REFERENCE[module], name))
    assert beyond == BEYOND.get(module, [])


@pytest.mark.parametrize("module", REFERENCE, ids=lambda module: module.__name__)
def test_functions_take_the_standards_keywords(module):
    for name in public_names(module):
        if inspect.isfunction(reference := getattr(REFERENCE[module], name, None)):
            wanted = [p.name for p in inspect.signature(reference).parameters.values() if p.kind is p.KEYWORD_ONLY]
            if wanted:
                assert set(wanted) <= set(inspect.signature(getattr(module, name)).parameters), name


def test_functions_can_be_pickled():
    for function in (xp.abs, xp.concat, xp.vecdot, xp.sort, xp.linalg.solve, xp.fft.rfftfreq):
        assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize(
    "call",
    [
        lambda x: xp.eye(3000),
        lambda x: xp.arange(10**7),
        lambda x: xp.linspace(x[0, 0], 1, 10**7),
        lambda x: xp.broadcast_to(x, (10**6, 3, 3)) + 1,
        lambda x: xp.repeat(x, 10**6),
        lambda x: xp.repeat(x, xp.asarray(10**6)),
        lambda x: xp.tile(x, (1000, 1000)),
        lambda x: xp.tril(np.ones(3000)),
        lambda x: xp.fft.rfft(x, n=10**6),
        lambda x: xp.tensordot(np.ones(3000), np.ones(3000), axes=0),
        lambda x: xp.linalg.qr(np.ones((300, 1)), mode="complete").Q,
        lambda x: xp.linalg.solve(np.ones((200, 1, 3, 3)), np.ones((200, 3, 1))),
        lambda x: xp.linalg.eigh(np.eye(64)).eigenvalues,
        lambda x: xp.linalg.matrix_norm(np.eye(64), ord=2),
    ],
)
def test_costly_calls_on_small_inputs_are_left_to_workers(use_executor, stall, call):
    use_executor([Cpu(1)])
    stall()
    with ae.no_blocking():  # as on an event loop
        result = call(ae.asarray(np.eye(3)))
    assert not result.done()
    assert result.cancel()


def test_handles_lead_to_it(executor):
    x = ae.asarray([1.0])
    assert x.__array_namespace__() is x.__array_namespace__(api_version="2023.12") is xp
    assert array_api_compat.array_namespace(x, 2.0) is xp
    with pytest.raises(ValueError, match=r"2025\.12"):
        x.__array_namespace__(api_version="2019.01")


def test_it_is_loaded_on_first_use():
    code = "import sys, asyncexec; assert 'asyncexec.array_api' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)


def test_dtypes_are_numpys(executor):
    assert ae.asarray([1.0]).dtype == xp.float64 is np.float64
    assert None not in (xp.float32, xp.float64)


@pytest.mark.parametrize("name", ELEMENTWISE)
def test_ufuncs_give_numpys_bits_for_arrays_of_either_kind(executor, name):
    ufunc = getattr(np, name)
    dtype = "f4" if any(loop.startswith("f") for loop in ufunc.types) else "i1"
    inputs = arrays([(3, 3)], [dtype] * ufunc.nin)
    with np.errstate(all="ignore"):
        for given in (inputs, list(map(ae.asarray, inputs))):
            result = getattr(xp, name)(*given)
            assert isinstance(result, ae.Handle)
            assert_same_bits(result, ufunc(*inputs))


def test_python_scalars_promote_weakly(executor):
    array = np.ones(2, np.float32)
    results = xp.add(2.0, array), xp.add(array, 2.0), xp.where(array > 0, array, 0.0), xp.maximum(ae.asarray(array), 0)
    assert [result.dtype for result in results] == [xp.float32] * 4


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: [row + 1 for row in x][1],
        lambda xp, x: x[1],
        lambda xp, x: xp.full((2, 3), x[0]),
        lambda xp, x: xp.full_like(x, xp.max(x)),
        lambda xp, x: xp.diff(x, 1, 0),
        lambda xp, x: xp.diff(x, 1, 1, 0, x),
        lambda xp, x: xp.divide(x, 2),
        lambda xp, x: xp.sum(x, 0),
        lambda xp, x: xp.sum(x, where=x > 1),
        lambda xp, x: xp.mean(x),
        lambda xp, x: xp.asarray([x[0, 0], 2], xp.float32),
        lambda xp, x: xp.zeros(x[0, 2], xp.int8),
        lambda xp, x: xp.arange(x[1, 0], stop=7.5),
        lambda xp, x: xp.concat((x, [[7, 8, 9]])),
        lambda xp, x: xp.stack([np.ones(3), np.zeros(3)]),
        lambda xp, x: xp.reshape([1, 2, 3, 4], (2, -1)),
        lambda xp, x: xp.take(x, [0, 4]),
        lambda xp, x: xp.squeeze(x[:1]),
        lambda xp, x: xp.sort(x, 0),
        lambda xp, x: xp.clip(x, 0.5, 3),
        lambda xp, x: xp.isin(2, x),
        lambda xp, x: xp.diag(x[0]),
        lambda xp, x: xp.linalg.solve(np.eye(2), x),
        lambda xp, x: xp.fft.rfft(x, 4),
    ],
)
def test_it_is_as_lenient_as_numpy(any_mode, call):
    array = np.arange(6).reshape(2, 3)
    result = call(xp, ae.asarray(array))
    assert isinstance(result, ae.Handle)
    assert_same_bits(result, call(np, array))
