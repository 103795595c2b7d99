import numpy as np
import pytest
from scipy import ndimage

import asyncexec as ae
from tests.support.checks import assert_same_bits

IMAGE = np.arange(20.0).reshape(4, 5) ** 2


@pytest.mark.parametrize("key", [..., np.s_[1:, ::2], np.s_[::-1]])
def test_a_routine_writes_into_a_handle_or_a_view(any_mode, key):
    array, handle = np.zeros((4, 5)), ae.asarray(np.zeros((4, 5)))
    before = handle.resolve()
    ndimage.gaussian_filter(IMAGE[key], 1, output=array[key])
    with ae.borrow(handle[key]) as lent:
        ndimage.gaussian_filter(IMAGE[key], 1, output=lent)
    assert_same_bits(handle, array)
    assert not before.any()


async def test_it_waits_for_a_pending_handle_off_the_loop(executor, stall):
    handle = stall(np.ones(3)) + 1
    stall.release()
    with ae.no_blocking():
        async with ae.borrow(handle) as lent:
            lent[0] += 5
    assert (await handle).tolist() == [7, 2, 2]


def test_the_handle_and_its_views_cannot_be_used_meanwhile(any_mode):
    handle = ae.asarray(np.zeros(3))
    view = handle[1:]
    with ae.borrow(handle):
        for use in (lambda: handle + 1, view.sum, view.resolve, lambda: view.__setitem__(0, 1)):
            with pytest.raises(RuntimeError, match="borrow"):
                use()
    assert view.tolist() == [0, 0]


def test_what_was_written_before_an_exception_stays(any_mode):
    handle = ae.asarray(np.zeros(2))
    with pytest.raises(KeyError), ae.borrow(handle) as lent:
        lent[0] = 1
        raise KeyError
    assert handle.tolist() == [1, 0]


def test_what_cannot_be_written_is_refused(executor):
    for thing, error in [(np.ones(2), TypeError), (np.broadcast_to(ae.asarray([1]), (3,)), ValueError)]:
        with pytest.raises(error, match="borrow"), ae.borrow(thing):
            pass
