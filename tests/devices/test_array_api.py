"""What is particular to ``ArrayApi``: a device has only the kernels and dtypes that its library really has."""

import types

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import ArrayApi, Cpu
from tests.support.backends import assert_close
from tests.support.checks import assert_same_bits

xp = pytest.importorskip("array_api_strict")

DEVICE = xp.Device("device1")
THIRDS = np.arange(1, 5) / 3  # float32 cannot hold them


def altered(**members):
    """array-api-strict with other members. None removes one."""
    merged = {name: getattr(xp, name) for name in [*xp.__all__, "linalg", "fft"]} | members
    return types.SimpleNamespace(**{name: member for name, member in merged.items() if member is not None})


def narrowing(values, /, *, dtype=None, **options):
    """As JAX does by default."""
    array = xp.asarray(values, dtype=dtype, **options)
    return xp.astype(array, xp.float32) if array.dtype == xp.float64 else array


@pytest.mark.parametrize("members", [{"asarray": narrowing}, {"float64": None}], ids=["narrowed", "missing"])
def test_float64_never_becomes_float32(use_executor, members):
    host, device = use_executor([Cpu(1), ArrayApi(altered(**members), DEVICE)]).devices
    single, double = ae.asarray(THIRDS, dtype="f4", device=device), ae.asarray(THIRDS)
    assert (single + 1).device == device
    for result, expected in [(double + 1, THIRDS + 1), (single * double, THIRDS.astype("f4") * THIRDS)]:
        assert result.device == host
        assert_same_bits(result, expected)
    assert single.astype("f8").device == host
    for insist in (lambda: double.to_device(device), lambda: ae.asarray(THIRDS, device=device)):
        with pytest.raises(ae.PlacementError, match="float64"):
            insist()


@pytest.mark.parametrize("tanh", [None, xp.sin], ids=["missing", "wrong"])
def test_an_op_that_the_library_lacks_is_placed_on_the_host(use_executor, tanh):
    host, device = use_executor([Cpu(1), ArrayApi(altered(tanh=tanh), DEVICE)]).devices
    x = ae.asarray(THIRDS, device=device)
    assert (np.sin(x).device, np.tanh(x).device) == (device, host)
    assert_same_bits(np.tanh(x), np.tanh(THIRDS))
    with ae.device(device), pytest.raises(ae.PlacementError, match="tanh"):
        np.tanh(x)


@pytest.mark.parametrize("name", ["cholesky", "eigvalsh"])
def test_only_the_lower_triangle_counts_in_a_library_that_averages_both(use_executor, name):
    linalg = types.SimpleNamespace(**{name: lambda x: getattr(xp.linalg, name)((x + xp.conj(x.mT)) / 2)})
    _, device = use_executor([Cpu(1), ArrayApi(altered(linalg=linalg), DEVICE)]).devices
    matrix = np.array([[4, 9], [1 + 1j, 3]])
    result = getattr(np.linalg, name)(ae.asarray(matrix, device=device))
    assert result.device == device
    assert_close(result, getattr(np.linalg, name)(matrix))


@pytest.mark.parametrize("options", [{}, {"axis": 0}, {"axis": 1, "keepdims": True}])
def test_max_keeps_nan_in_a_library_that_skips_it(use_executor, options):
    library = altered(max=lambda x, **options: xp.max(xp.where(xp.isnan(x), -np.inf, x), **options))
    _, device = use_executor([Cpu(1), ArrayApi(library, DEVICE)]).devices
    array = np.array([[1, np.nan, 2], [3, 4, 5]])
    result = ae.asarray(array, device=device).max(**options)
    assert result.device == device
    assert_same_bits(result, array.max(**options))


def test_dates_and_records_are_placed_on_the_host(use_executor):
    host, _ = use_executor([Cpu(1), ArrayApi(xp, DEVICE)]).devices
    for array in (np.array(["2024-02-28"], "M8[D]"), np.array([(1, 2.5)], "i4,f8")):
        joined = np.concatenate([ae.asarray(array)] * 2)
        assert joined.device == host
        assert_same_bits(joined, np.concatenate([array] * 2))


def test_each_device_keeps_its_arrays_apart(make_rig):
    rig = make_rig("strict", soft_placement=False)
    seen = []
    look = ae.op(lambda x: x, name="look", infer=lambda x: x)
    look.kernel("GPU")(lambda x: seen.append(x.device) or x)
    x = rig.put(THIRDS)
    with ae.device(rig.other):
        y = look(x)
    assert_close(y + 1, THIRDS + 1)
    assert_close(look(x), THIRDS)
    assert seen == [xp.Device("device2"), DEVICE]


def test_a_wrong_namespace_or_device_is_refused():
    with pytest.raises(TypeError, match="no namespace of the Array API standard"):
        ArrayApi(types)
    with pytest.raises(ae.DeviceError, match="cannot use the device 'nowhere'"):
        ArrayApi(xp, "nowhere")
