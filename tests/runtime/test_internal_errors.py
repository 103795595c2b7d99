"""A fault of the library's own around one node fails that node, and the executor goes on."""

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.support.checks import assert_same_bits, check_invariants
from tests.support.marks import needs_block_loop

ARRAY = np.linspace(0, 1, 300_000)


class InternalError(Exception):
    pass


@pytest.fixture(autouse=True)
def goes_on(use_executor):
    executor = use_executor([Cpu(1)])
    yield
    assert ae.submit(int, 3).resolve(30) == 3
    ae.sync.drain()
    check_invariants(executor)


def break_claim(handle, after_claiming=False):
    plan = handle._current().cell.node.plan
    claim = plan.claim

    def broken(scheduler, node):
        plan.claim = claim
        if after_claiming:
            claim(scheduler, node)
        raise InternalError

    plan.claim = broken


@needs_block_loop
@pytest.mark.parametrize("after_claiming", [False, True])
def test_ops_that_cannot_be_fused_run_one_by_one(stall, caplog, after_claiming):
    first = stall(ARRAY) + 1
    break_claim(first, after_claiming)
    last = np.sqrt(first * 2)
    stall.release()
    assert_same_bits(last, np.sqrt((ARRAY + 1) * 2))
    assert [record.exc_info[0] for record in caplog.records] == [InternalError]


def test_a_traced_call_that_cannot_begin_fails(stall):
    result = ae.function(lambda x: x + 1)(stall())
    break_claim(result)
    stall.release()
    with pytest.raises(InternalError):
        result.resolve(30)


@pytest.mark.parametrize(
    "call",
    [pytest.param(lambda x: x * 2 + 1, marks=needs_block_loop), ae.function(lambda x: x + 1)],
    ids=["run", "stage"],
)
def test_nodes_whose_run_raises_fail(stall, call):
    class BrokenRun:
        def __init__(self, run):
            self.nodes = run.nodes

        def lead(self, pool):
            raise InternalError

    source = stall(ARRAY)
    result = call(source)
    ae.current_executor().stats()
    [plan] = [node.plan for node in source._current().cell.consumers]
    claim, plan.claim = plan.claim, lambda scheduler, node: BrokenRun(claim(scheduler, node))
    stall.release()
    with pytest.raises(InternalError):
        result.resolve(30)


def test_an_argument_that_cannot_be_read_fails_its_node(stall):
    class BrokenAccessor:
        def follow(self, operands):
            raise InternalError

    result = stall()[1:] + 1
    ae.current_executor().stats()
    result._current().cell.node.arguments[0].accessor = BrokenAccessor()
    stall.release()
    with pytest.raises(InternalError):
        result.resolve(30)


@pytest.mark.parametrize("is_async", [False, True])
def test_an_error_with_odd_notes_fails_only_its_node(is_async):
    def kernel():
        error = InternalError()
        error.__notes__ = 5
        raise error

    async def async_kernel():
        kernel()

    with pytest.raises(InternalError):
        ae.submit(async_kernel if is_async else kernel).resolve(30)
