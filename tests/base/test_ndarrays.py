import numpy as np
import pytest

from asyncexec._base.ndarrays import item_at, set_at

ENTRIES = [0, 2, -1, -3, 3, -4, 2**70, True, None, ..., np.int64(1), *np.s_[:, 1:, :-1, ::-1, 2:1, 9:, -9:2:2, ::0]]


def outcome(function, *args):
    try:
        return function(*args)
    except (IndexError, ValueError, OverflowError):
        return "refused"


@pytest.mark.parametrize("dtype", ["f8", "f4", "?", "c16", ">f8"])
def test_items_are_numpys(dtype):
    rng = np.random.default_rng(0)
    whole = np.arange(72).astype(dtype).reshape(3, 4, 6)
    read_only = np.broadcast_to(whole[0], (3, 4, 6))
    for _ in range(3000):
        array = [whole, whole.T, whole[1, ::-1], whole[0, 0], read_only][rng.integers(5)]
        key = tuple(ENTRIES[position] for position in rng.integers(len(ENTRIES), size=rng.integers(5)))
        key = key[0] if len(key) == 1 and rng.random() < 0.5 else key
        actual, expected = outcome(item_at, array, key), outcome(array.__getitem__, key)
        assert type(actual) is type(expected), key
        if (
            type(expected) is np.ndarray
            and expected.base is not None
            and True not in np.atleast_1d(np.array(key, object)).tolist()
        ):
            assert (actual.strides, actual.flags) == (expected.strides, expected.flags), key
            assert not expected.size or actual.ctypes.data == expected.ctypes.data
        assert np.array_equal(actual, expected), key


@pytest.mark.parametrize("dtype", ["f8", "f4", "i4", ">f8"])
@pytest.mark.parametrize("value", [1.5, np.float64(2.5), 3, np.float32(0.1)])
def test_assignments_are_numpys(dtype, value):
    for key in [(1, 2), (-1, -3), 1, (1, slice(1, None)), (2, 0), (0, 0, 0)]:
        actual, expected = np.zeros((2, 2, 3), dtype)
        assert outcome(set_at, actual[:, ::-1], key, value) in (
            0,
            None,
            outcome(expected[:, ::-1].__setitem__, key, value),
        )
        assert np.array_equal(actual, expected)
    with pytest.raises(ValueError, match="read-only"):
        set_at(np.broadcast_to(np.zeros(1, dtype), (3,)), 0, value)
