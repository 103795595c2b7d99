"""A handle passes for the array or scalar that NumPy would have in its place."""

import asyncio
import collections.abc
import json

import numpy as np
import pytest

import asyncexec as ae
from tests.support.harness import call

TABLE = np.arange(24.0).reshape(4, 6)
VIEWS = [lambda x: x, lambda x: x.T, lambda x: x[::2, 1], lambda x: x[1], lambda x: np.broadcast_to(x, (2, 4, 6))]
ARRAYS = [
    np.array([2, 0]).astype(dtype) for dtype in ("?", "u1", "i8", "f4", "f8", "c16", "M8[D]", "U3", "S3", "T", "i4,f8")
]


@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: str(array.dtype))
def test_isinstance_answers_as_for_numpy_without_waiting(executor, stall, array):
    kinds = (np.ndarray, np.generic, np.integer, np.floating, float, complex, int, bool, str, bytes, np.void)
    for handle in (ae.asarray(array), stall(array)):
        for pick in (lambda x: x, lambda x: x[0], lambda x: x[0, ...], lambda x: x[np.array([True, False])]):
            with ae.no_blocking(strict=True):
                picked = pick(handle)
                assert [isinstance(picked, kind) for kind in kinds] == [isinstance(pick(array), kind) for kind in kinds]
            assert isinstance(picked, ae.Handle)


def test_a_handle_of_unknown_rank_is_only_a_handle_until_it_is_computed(executor, stall):
    x = stall()
    first = x[x > 0][0]
    assert not isinstance(first, np.ndarray | np.generic)
    stall.release()
    ae.sync.wait(first)
    assert isinstance(first, np.float64)


@pytest.mark.parametrize("array", ARRAYS, ids=lambda array: str(array.dtype))
async def test_every_wait_gives_a_scalar_where_numpy_has_one(any_mode, array):
    handle = ae.asarray(array).copy()
    for key in (0, (0, ...)):
        picked = handle[key]
        found = [await picked, picked.resolve(), picked.future().result(), *ae.sync.gather(picked)]
        found += [*await ae.gather(picked), await ae.to_thread(handle.__getitem__, key)]
        assert [(type(each), each) for each in found] == [(type(array[key]), array[key])] * 6


def test_a_scalar_from_a_call_is_json_serialisable():
    assert json.dumps(call(lambda x: {"mean": x.mean()}, np.arange(4.0))) == '{"mean": 1.5}'


def test_an_element_is_found_in_a_set_inside_a_call():
    def unseen(scores):
        return [int(i) for i in np.argsort(-scores) if i not in {5, 3}]

    scores = np.array([3.0, 1, 2, 5, 4, 7])
    assert call(unseen, scores) == unseen(scores)


def test_a_nan_and_an_array_keep_one_hash(any_mode):
    x = ae.asarray([np.nan, 1.0])
    for handle in (x, x[0], x[1, ...]):
        assert {handle: 1}[handle] == 1


async def test_asyncio_waits_for_scalars_without_hashing_their_values(executor, stall):
    x = stall(np.array([1, 9, 1]))
    first, second, equal = x.min(), x.max(), x[0]
    with ae.no_blocking():
        gathered, each = asyncio.gather(first, second, equal), asyncio.as_completed([first, second, equal])
        steps = [next(each) for _ in range(3)]
        with pytest.raises(ae.WouldBlockError):
            hash(first)
    stall.release()
    assert await gathered == [1, 9, 1]
    assert sorted([await step for step in steps]) == [1, 1, 9]


@pytest.mark.parametrize("dtype", ["f8", "M8[s]"])
@pytest.mark.parametrize("view", VIEWS)
def test_strides_and_flags_are_numpys(any_mode, view, dtype):
    array = np.asfortranarray(TABLE.astype(dtype))
    handle, expected = view(ae.asarray(array).copy("K")), view(array)
    assert handle.strides == expected.strides
    for name in (
        "c_contiguous",
        "f_contiguous",
        "contiguous",
        "forc",
        "fnc",
        "writeable",
        "aligned",
        "owndata",
        "carray",
    ):
        assert getattr(handle.flags, name) == getattr(expected.flags, name), name
    for name in ("C", "F_CONTIGUOUS", "W", "WRITEABLE"):
        assert handle.flags[name] == expected.flags[name], name


def test_no_flag_can_be_set_and_there_is_no_base(executor):
    handle = ae.asarray(TABLE)
    with pytest.raises(AttributeError):
        handle.flags.writeable = False
    assert not hasattr(handle[1], "base")


def test_asking_for_an_attribute_that_it_lacks_does_not_wait(executor, stall):
    with ae.no_blocking():
        for handle in (stall(), stall().sum()):
            assert not any(hasattr(handle, name) for name in ("upper", "values", "_mask", "__array_interface__"))


def test_it_matches_the_patterns_that_numpys_own_do(executor):
    def matched(item):
        match item:
            case [first, second]:
                return "pair", float(first), float(second)
            case float(number):
                return "float", float(number)
            case np.ndarray(shape=shape):
                return "array", shape

    array = np.array([1.0, 2.0, 3.0])
    handle = ae.asarray(array)
    for key in (0, slice(2), slice(None)):
        assert matched(handle[key]) == matched(array[key])
    assert not isinstance(handle, collections.abc.Sequence)


def test_the_array_api_helpers_of_scipy_take_a_scalar_for_an_array(executor):
    extra = pytest.importorskip("scipy._lib.array_api_extra")
    x = ae.asarray([1.0, 2.0])
    assert extra.isclose(x, x.min()).tolist() == [True, False]
