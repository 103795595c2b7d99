import numpy as np
import pytest

from asyncexec._fusion.buffers import BufferPool

MIB = 2**20
pytestmark = pytest.mark.usefixtures("native")


def test_memory_is_reused_once_the_last_view_is_dead():
    pool = BufferPool(8 * MIB)
    array = pool.empty(MIB, np.uint8)
    address, view = array.ctypes.data, array[5:]
    assert array.flags.owndata
    del array
    assert pool.nbytes == 0
    del view
    assert pool.nbytes == MIB
    assert pool.empty((256, 1024), np.float32).ctypes.data == address


def test_it_stays_within_its_limit_and_empties():
    pool = BufferPool(3 * MIB)
    arrays = [pool.empty(MIB, np.uint8) for _ in range(6)]
    del arrays[1:]
    assert pool.nbytes == 3 * MIB
    pool.limit = MIB
    assert pool.nbytes == MIB
    pool.clear()
    arrays.clear()
    assert pool.nbytes == 0


def test_giving_back_spares_the_neighbours_of_idle_buffers():
    pool = BufferPool(8 * MIB)
    arrays = [pool.call(np.full, 2**16 + 24 * number, number + 1, np.uint8) for number in range(40)]
    del arrays[::2]
    assert pool.nbytes > MIB
    pool.give_back()
    assert [np.unique(array).tolist() for array in arrays] == [[number + 1] for number in range(1, 40, 2)]
    arrays.clear()
    assert pool.nbytes == 0


def test_numpys_own_allocations_behave_as_usual():
    pool = BufferPool(8 * MIB)
    pool.call(np.ones, MIB // 8)
    assert pool.nbytes == MIB
    assert not pool.call(np.zeros, MIB // 8).any()
    grown = pool.call(np.fromiter, iter(range(100_000)), np.int64)
    del pool
    grown.resize(10, refcheck=False)
    assert grown.tolist() == list(range(10))


def test_a_failed_allocation_restores_numpys_allocator():
    pool = BufferPool(8 * MIB)
    pool.empty(MIB, np.uint8)
    with pytest.raises(MemoryError):
        pool.empty(2**60, np.uint8)
    assert np._core.multiarray.get_handler_name() == "default_allocator"
    assert pool.nbytes == 0
