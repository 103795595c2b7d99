"""A failed allocation is reported, and loses no old value."""

import threading

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import check_invariants
from tests.support.harness import isolated, on_linux, spare_memory

SIZE = 12_000_000


@on_linux
@isolated
def test_a_variable_keeps_its_value():
    table = ae.Variable(np.ones(SIZE))
    earlier = table.read()
    ae.sync.drain()
    for update in (
        lambda: table.assign_at(0, 5),
        lambda: table.assign_add_at([0, 1], 5),
        lambda: table.assign_add(1),
        lambda: table.assign(2),
        ae.function(lambda: table.assign_at(0, 5)),
    ):
        with spare_memory(40), pytest.raises(MemoryError):
            update().resolve()
        assert table.read()[:2].tolist() == earlier[:2].tolist() == [1, 1]
    table.assign_at(0, 5).resolve()
    assert (table[0], earlier[0]) == (5, 1)


WRITES = [
    lambda a: a.__setitem__(0, 5),
    lambda a: a.__setitem__(slice(None), 5),
    lambda a: a.__iadd__(1),
    lambda a: a[1:].__imul__(a[:-1]),
    lambda a: np.negative(a, out=a),
]


@on_linux
@isolated
def test_a_write_that_must_copy_a_ready_array_raises_at_the_call():
    array = ae.asarray(np.ones(SIZE))
    earlier = array.resolve()
    for write in WRITES:
        with spare_memory(40), pytest.raises(MemoryError):
            write(array)
        assert array[:2].tolist() == earlier[:2].tolist() == [1, 1]


@on_linux
@isolated
def test_a_write_that_fails_later_raises_once_on_waiting_and_leaves_the_array_as_it_was():
    ae.set_default_executor(ae.Executor([Cpu(1)]))
    for write in [*WRITES, lambda a: a.__iadd__(np.sort(a))]:
        gate, source = threading.Event(), np.ones(SIZE)
        ae.submit(gate.wait, 10)
        array = ae.asarray(source, copy=False)
        part = array[:2]
        write(array)
        array[1] = 7
        with spare_memory(40):
            gate.set()
            ae.sync.drain()
        with pytest.raises(MemoryError):
            (part + 1).resolve()
        assert part.tolist() == array.resolve()[:2].tolist() == [1, 1]
        array[0] = 3
        assert (part.tolist(), source[0]) == ([3, 1], 1)


@pytest.mark.parametrize("device", ["CPU:0", "GPU:0"])
def test_a_source_that_runs_out_of_memory(use_executor, device):
    def kernel(x):
        raise MemoryError

    executor = use_executor([Cpu(1), Emulated()])
    array, source = ae.asarray(np.ones(4)).to_device(device), ae.op(kernel, infer=lambda x: x)(np.ones(4))
    for _ in range(2):  # the second time, the source's error has been raised before
        with pytest.raises(MemoryError):
            array += source
            array.resolve()
        assert array.tolist() == [1] * 4
    check_invariants(executor)
