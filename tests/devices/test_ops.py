"""Every backend against NumPy."""

import operator
import warnings

import numpy as np
import pytest

import asyncexec as ae
from asyncexec._devices.foreign.probes import awkward_operands
from tests.devices.calls import COMMON, OTHERS, make_arrays, split
from tests.support.backends import assert_close
from tests.support.view_programs import random_view_program, run_steps

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::numpy.exceptions.ComplexWarning")

DTYPES = ["?", "i1", "u1", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "c8", "c16"]
UFUNCS = sorted({x for x in vars(np).values() if isinstance(x, np.ufunc) and not x.signature}, key=repr)


def share(rig, items):
    """Dask runs NumPy's own kernels and each task takes milliseconds, so it gets a sample. So do the other two."""
    return items[:: {"dask": 6, "cpu": 4, "emulated": 4}.get(rig.name, 1)]


def skip_unless_sampled(rig, dtype):
    if rig.name in ("dask", "cpu", "emulated") and dtype not in ("f4", "i8"):
        pytest.skip("this backend runs NumPy's own kernels, whatever the dtype")


def compare_all(rig, cases):
    """Each case is a label, a function, and its arrays by name. Gives the labels of those that took a detour."""
    wrong, detoured = [], []
    handles = {}
    for label, function, arrays in cases:
        try:
            with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
                expected = function(**arrays)
        except (TypeError, ValueError, OverflowError):
            continue
        before = rig.detours
        if id(arrays) not in handles:
            handles[id(arrays)] = {name: rig.put(array) for name, array in arrays.items()}
        try:
            with ae.device(rig.device), np.errstate(all="ignore"):
                assert_close(function(**handles[id(arrays)]), expected)
        except Exception as error:
            wrong.append(f"{label}: {' '.join(str(error).split())[:400] or repr(error)}")
        detoured += [label] * (rig.detours > before)
    assert not wrong, "\n".join(wrong)
    return detoured


def evaluated(call):
    return lambda **arrays: eval(call, {"np": np}, arrays)


@pytest.mark.parametrize("dtype", DTYPES)
def test_ufuncs_on_awkward_values(rig, dtype):
    skip_unless_sampled(rig, dtype)
    cases = [
        (ufunc.__name__, lambda ufunc=ufunc, **x: ufunc(*x.values()), dict(zip("xy", operands, strict=False)))
        for ufunc in share(rig, UFUNCS)
        for operands in [awkward_operands(ufunc, np.dtype(dtype))]
    ]
    assert compare_all(rig, cases) == []


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8", "u8"])
def test_division_and_shifts_of_large_numbers(rig, dtype):
    values = np.array([3, 7, 63, 2**32, 2**32 + 1, 10**15 + 1, 2**62 + 5]).astype(dtype)
    if values.dtype.kind == "f":
        values = np.array([1, 0.1, -0.1, 7, -3, 1e15], dtype)
    arrays = {"a": values[:, None], "b": values}
    calls = split("a // b; a % b; np.fmod(a, b); a << b; a >> b; a % 3; 7 // b")
    compare_all(rig, [(call, evaluated(call), arrays) for call in calls])


@pytest.mark.parametrize("dtype", [*DTYPES, "f4 with NaN", "f8 with NaN"])
def test_functions(rig, dtype):
    skip_unless_sampled(rig, dtype)
    arrays = make_arrays(dtype.split()[0], nan="NaN" in dtype)
    calls = share(rig, split(COMMON + OTHERS))
    detoured = compare_all(rig, [(call, evaluated(call), arrays) for call in calls])
    if dtype == "f4":
        assert set(detoured) <= {"a[:0].sum(0)", "a[:0] + 1"}


def test_the_common_calls_run_on_the_device(make_rig, rig):
    rig = make_rig(rig.name, soft_placement=False, policy="explicit")
    handles = {name: rig.put(array) for name, array in make_arrays("f4").items()}
    refused = []
    for call in split(COMMON):
        try:
            with ae.device(rig.device):
                result = evaluated(call)(**handles)
            assert (result[0] if isinstance(result, tuple) else result).device == rig.device
        except ae.PlacementError:
            refused.append(call)
    assert refused == []


def test_mixed_dtypes_promote_as_in_numpy(rig):
    pairs = [("i1", "u1"), ("i8", "u8"), ("i4", "f4"), ("f2", "f4"), ("?", "i1"), ("f8", "c8"), ("u1", "f2")]
    cases = [
        ((call, one, other), evaluated(call), {"a": make_arrays(one)["a"], "b": make_arrays(other)["b"]})
        for one, other in pairs
        for call in ["a + b", "a < b", "a @ b", "np.where(a > 0, a, b)", "np.concatenate([a, b])", "a * 2.5"]
    ]
    compare_all(rig, share(rig, cases))


def test_large_reductions_keep_nan_and_precision(rig):
    numbers = np.random.default_rng(0).random((300, 1000), np.float32)
    holed = numbers.copy()
    holed[7, 500] = holed[200, 3] = np.nan
    calls = "a.sum(); a.mean(0); a.var(1); a.max(); a.min(1); a.argmax(); a.argmin(1); np.sort(a, None); a @ a.T"
    arrays = [{"a": numbers}, {"a": holed}]
    compare_all(rig, share(rig, [(call, evaluated(call), each) for each in arrays for call in split(calls)]))


def test_arrays_made_from_nothing(rig):
    from asyncexec import array_api as xp

    for make in [lambda m: m.zeros((2, 3)), lambda m: m.ones(3, dtype="i4"), lambda m: m.arange(5), lambda m: m.eye(2)]:
        with ae.device(rig.device):
            made = make(xp)
        assert made.device == rig.device
        assert_close(made, make(np))


@pytest.mark.parametrize("part", range(4))
def test_views_and_writes(rig, part):
    for seed in range(part * 100, part * 100 + {"dask": 1, "cpu": 2, "emulated": 2}.get(rig.name, 8)):
        inputs, steps, expected = random_view_program(seed)
        assert_close(run_steps(steps, [rig.put(array) for array in inputs]), expected, seed)


WRITES = """
a[1] = v; a[1:, ::2] = 7; a[...] = b.T; a[:, 0] = a[0]; a[1:] = a[:-1]; a[0, 0] = np.float64(2); a.T[i[2]] = v
a[i] = b[[0, 1, 2, 3, 0]]; a[i, i] = i; a[:, i] = 0; a[a > 1] = 0; a[a > 1] = -a[a > 1]; a[v > 1, 1:] = v[1:]
a += b; a += a.T; a[1:] *= a[:-1]; a[::-1] -= v; a @= b; a **= 2; np.multiply(b, 2, out=a); a.sort(0)
a.reshape(-1)[3] = 9; (a.T + 1).reshape(-1)[3] = 9; c = a.T + 1\\nc.reshape(-1)[3] = 9\\na = c
"""


def test_common_writes_stay_on_the_device(rig):
    for statement in share(rig, split(WRITES)):
        arrays = make_arrays("f4")
        handles = {name: rig.put(arrays[name]) for name in "abvi"}
        before, original = handles["a"] * 1, arrays["a"].copy()
        for names in (arrays, handles):
            exec(statement.replace("\\n", "\n"), {"np": np}, names)
        assert_close([handles["a"], before], [arrays["a"], original], statement)
        assert rig.detours == 0, statement


def test_writes_show_through_the_parts_of_complex_numbers(rig):
    array = make_arrays("c8")["a"]
    handle = rig.put(array)
    for each in (array, handle):
        each.imag[1] = 5
        operator.iadd(each.real, 1)
    assert_close([handle, handle.imag], [array, array.imag])
