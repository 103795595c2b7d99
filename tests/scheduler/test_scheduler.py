"""Admission, dependencies, writes, dropping and the byte limit."""

from asyncexec._scheduler.group import Group
from asyncexec._scheduler.scheduler import COMPLETED, DROPPED, FAILED
from asyncexec._scheduler.signal import Event
from tests.support.driven import Driven, compute


def test_a_node_starts_once_all_its_inputs_have_ended(driven):
    first, second = driven.add("first"), driven.add("second")
    both = driven.add("both", first, second, first)
    running = [driven.start(), driven.start()]
    driven.finish(running.pop())
    assert driven.start() is None
    driven.finish(running.pop())
    assert driven.run() == ["both"]
    assert both.data.content == compute("pure", "both", [value.data.content for value in (first, second, first)])


def test_a_value_is_published_before_its_waiters_wake(driven):
    value, seen = driven.add("a"), []
    value.cell.subscribe(lambda: seen.append(value.data))
    driven.run()
    assert seen == [value.data] != [None]


def test_a_failure_reaches_dependents_now_and_later_but_no_tolerant_one(driven):
    old, failing = driven.constant(7), driven.add("failing")
    dependent = driven.add("second", driven.add("first", failing))
    stored = driven.add("store", old, dependent, kind="store")
    driven.finish(driven.start(), KeyError())
    later = driven.add("later", failing)
    assert driven.run() == ["store"]
    assert dependent.failure is later.failure is failing.failure and stored.data.content == 7
    assert driven.scheduler.ended[FAILED] == 4


def test_pure_work_that_nobody_can_reach_is_dropped_with_what_only_it_needs(driven):
    shared = driven.add("shared")
    driven.add("impure", shared, kind="impure")
    unwanted = driven.add("last", driven.add("middle", shared))
    driven.settle()
    del shared, unwanted
    assert driven.run() == ["shared", "impure"]
    assert (driven.scheduler.ended[COMPLETED], driven.scheduler.ended[DROPPED]) == (2, 2)


def test_a_priority_is_lent_to_all_that_a_node_depends_on(driven):
    held = [driven.add("other"), driven.add("urgent", driven.add("b", driven.add("a")), group=Group(None, 1))]
    assert driven.run() == ["a", "b", "urgent", "other"] and held


def test_a_write_waits_for_earlier_readers_even_if_they_fail(driven):
    array = driven.constant()
    held = [driven.add("reader", array), driven.add("write", array, kind="write", group=Group(None, 1))]
    reader = driven.start()
    assert reader.plan.op.name == "reader" and driven.start() is None
    driven.finish(reader, KeyError())
    assert driven.run() == ["write"] and held[1].failure is None


def test_a_write_does_not_wait_for_a_reader_that_might_never_end(driven):
    array = driven.constant()
    held = [driven.add("reader", array, driven.add("users", kind="impure")), driven.add("write", array, kind="write")]
    assert [driven.start().plan.op.name for _ in range(2)] == ["users", "write"] and held


def test_bytes_count_while_only_pending_nodes_hold_a_value_and_count_once(driven):
    array = driven.constant()
    held = [driven.add("a", array, array), driven.add("b", array)]
    driven.settle()
    assert driven.scheduler.budget.bytes == 0
    del array
    driven.finish(driven.start())
    assert driven.scheduler.budget.bytes == 100
    driven.run()
    assert driven.scheduler.budget.bytes == 0 and held


def test_over_the_byte_limit_only_the_oldest_node_and_what_a_kernel_waits_for_may_start():
    driven = Driven(max_bytes=150)
    values = [driven.add(name, driven.constant()) for name in "abc"]
    assert driven.start().plan.op.name == "a" and driven.start() is None
    driven.scheduler.demand(values[2].cell)
    assert driven.start().plan.op.name == "c" and driven.start() is None


def test_a_barrier_waits_for_earlier_nodes_only(driven):
    barrier, held = Event(), [driven.add("earlier")]
    driven.settle()
    driven.scheduler.add_barrier(barrier)
    held.append(driven.add("later"))
    earlier = driven.start()
    assert barrier.waiters is not None
    driven.finish(earlier)
    assert barrier.waiters is None and driven.scheduler.pending
