"""A write to a traced call's result that was a NumPy array is shared or refused, and never lost."""

import numpy as np
import pytest

import asyncexec as ae

pytestmark = pytest.mark.usefixtures("executor")
either_kind = pytest.mark.parametrize("pure", [False, True])


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, np.ascontiguousarray, np.asanyarray])
def test_an_arguments_own_memory_comes_back_as_the_argument(convert):
    h = ae.asarray(np.zeros(2))
    ae.function(lambda x: convert(x))(h)[0] = 1
    assert h.tolist() == [1, 0]


@either_kind
def test_memory_that_something_else_can_see_is_read_only(pure):
    array, handle, buffer = np.zeros(2), ae.asarray(np.zeros(2)), bytearray(16)

    def twice():
        made = np.zeros(2)
        return made, made[:]

    for fn in (
        lambda: [array],
        lambda: [array[::-1]],
        lambda: [np.asarray(handle)],
        lambda: [np.frombuffer(buffer)],
        lambda: [np.broadcast_to(np.zeros(1), 2)],
        twice,
    ):
        for result in ae.function(fn, pure=pure)():
            with pytest.raises(ValueError, match="read-only"):
                result[0] = 1
            assert (type(result), result.tolist()) == (ae.Handle, [0, 0])


@either_kind
@pytest.mark.parametrize("make", [lambda: np.zeros(2), lambda: {"a": np.zeros((2, 2))[0]}])
def test_an_array_that_was_made_inside_may_be_written(pure, make):
    f = ae.function(make, pure=pure)
    for _ in range(2):
        result = f()
        result = result["a"] if type(result) is dict else result
        result[0] += 1
        assert result.tolist() == [1, 0]
