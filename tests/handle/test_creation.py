import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.support.checks import assert_same_bits


def test_asarray_and_ops_take_snapshots(use_executor, stall):
    use_executor([Cpu(1)])
    pending = stall(np.zeros(3))
    array, index, listed = np.ones(3), np.array([0, 1]), [1.0, 1.0, 1.0]
    results = [ae.asarray(array), pending + array, pending + listed, np.dot(array, pending + 1) / 3 + pending]
    picked = (pending + np.arange(3))[index]
    pending[...] = array
    array[...], index[...], listed[0] = 7, 2, 7
    stall.release()
    for result in (*results, pending):
        assert_same_bits(result, np.ones(3))
    assert_same_bits(picked, np.arange(2.0))


def test_asarray_gives_the_handle_itself_if_nothing_changes(executor):
    x = ae.asarray([1.0, 2.0])
    assert ae.asarray(x) is ae.asarray(x, dtype=float, device="CPU:0", copy=False) is x
    for other in (ae.asarray(x, copy=True), ae.asarray(x, dtype="f4")):
        other[0] = 5
    assert_same_bits(x, np.array([1.0, 2.0]))
    with pytest.raises(ValueError, match="copy is False"):
        ae.asarray(x, dtype="f4", copy=False)


def test_without_a_snapshot_the_memory_is_shared_until_the_handle_is_written(any_mode):
    array = np.zeros(3)
    x = ae.asarray(array, copy=False)
    assert np.shares_memory(x.resolve(), array)
    x += 1
    assert_same_bits(x, np.ones(3))
    assert not array.any()


def test_a_list_of_pending_handles_does_not_wait(executor, stall):
    x = stall(np.array([1, 2], "i1"))
    with ae.no_blocking():
        nested = ae.asarray([[x[0], 2.5], x, (3, 4)])
        assert (nested.shape, nested.dtype) == ((3, 2), "f8")
        with pytest.raises(ValueError, match="ragged"):
            ae.asarray([x, x[0]])
    stall.release()
    assert_same_bits(nested, np.array([[1, 2.5], [1, 2], [3, 4]]))


@pytest.mark.parametrize(
    ("obj", "error", "cause"),
    [
        ([[1, 2], [3]], ValueError, "ragged"),
        ([1, None], TypeError, "Python objects"),
        (np.array([{}]), TypeError, "Python objects"),
        ([2**70], TypeError, "Python objects"),
        (np.zeros(1, "i4,O"), TypeError, "Python objects"),
        (np.ma.array([1, 2], mask=[0, 1]), TypeError, "masked"),
    ],
)
def test_what_is_no_array_is_refused_with_its_cause(executor, obj, error, cause):
    with pytest.raises(error, match=cause):
        ae.asarray(obj)
    with pytest.raises(error, match=cause):
        np.concatenate([ae.asarray([1]), obj])


def test_no_op_gives_python_objects(executor):
    with pytest.raises(TypeError, match="object dtype"):
        ae.asarray([1]).astype(object)
