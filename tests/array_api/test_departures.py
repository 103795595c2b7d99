import array_api_strict
import numpy as np
import pytest

import asyncexec as ae
import asyncexec.array_api as xp
from tests.support.checks import assert_same_bits

TIES = np.random.default_rng(0).choice([-0.0, 0.0, 1.0, 2.0], (3, 40))


@pytest.mark.parametrize("name", ["sort", "argsort"])
@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize("array", [TIES, np.empty((2, 0))], ids=["ties", "empty"])
def test_sorting_is_stable_in_both_directions(executor, name, descending, axis, array):
    order = np.argsort(-array if descending else array, axis, stable=True)
    expected = order if name == "argsort" else np.take_along_axis(array, order, axis)
    for x in (ae.asarray(array), ae.submit(np.copy, array)):
        with ae.no_blocking():
            result = getattr(xp, name)(x, axis=axis, descending=descending)
        assert_same_bits(result, expected)


def test_descending_argsort_of_the_flattened_array(executor):
    assert xp.argsort([[1, 3], [3, 2]], axis=None, descending=True).tolist() == [1, 2, 3, 0]


def test_unique_values_are_sorted_and_nans_are_distinct(executor):
    assert xp.unique_values(np.array([900, -3, 17, 900, 4])).tolist() == [-3, 4, 17, 900]
    assert_same_bits(xp.unique_values([np.nan, 1.0, np.nan]), [1.0, np.nan, np.nan])


def test_clip_keeps_a_float_dtype_and_never_wraps_an_integer(executor):
    assert_same_bits(xp.clip(np.float32([0, 5]), np.float64([1, 1]), 2), np.float32([1, 2]))
    assert_same_bits(xp.clip(np.int8([-100, 100]), min=np.int64([-3, 1000])), np.int64([-3, 1000]))


def test_diff_takes_none_for_no_end(executor):
    assert xp.diff([1, 4], prepend=None, append=ae.asarray([9])).tolist() == [3, 5]


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_finfo_gives_python_numbers(executor, stall, dtype):
    reference = array_api_strict.finfo(getattr(array_api_strict, dtype))
    with ae.no_blocking():
        infos = xp.finfo(getattr(xp, dtype)), xp.finfo(stall(np.ones(1, dtype), wait=False))
    for info in infos:
        for name in ("bits", "eps", "max", "min", "smallest_normal"):
            assert repr(getattr(info, name)) == repr(getattr(reference, name))
        assert (info.dtype, info.tiny) == (np.finfo(dtype).dtype, np.finfo(dtype).tiny)


def test_iinfo_takes_an_array(executor):
    assert xp.iinfo(xp.zeros(1, dtype=xp.int8)).max == xp.iinfo(xp.int8).max == 127


@pytest.mark.parametrize(("dtype", "wanted"), [("f4", "c8"), ("f8", "c16"), ("i4", "c16"), ("c8", "c8")])
def test_eigenvalues_are_complex_and_known_to_be_at_once(executor, stall, dtype, wanted):
    matrix = np.array([[2, 1], [0, 3]], dtype)
    x = stall(matrix)
    with ae.no_blocking():
        both, values = xp.linalg.eig(x), xp.linalg.eigvals(x)
        assert both.eigenvalues.dtype == both.eigenvectors.dtype == values.dtype == wanted
    stall.release()
    assert_same_bits(both.eigenvectors, np.linalg.eig(matrix).eigenvectors.astype(wanted))
    assert_same_bits(values, np.linalg.eigvals(matrix).astype(wanted))


def test_pinv_has_the_standards_tolerance(executor):
    matrix = np.diag(np.float32([1, 1e-8]))
    assert xp.linalg.pinv(matrix).tolist() == [[1, 0], [0, 0]]
    assert_same_bits(xp.linalg.pinv(matrix, rcond=1e-15), np.linalg.pinv(matrix))
