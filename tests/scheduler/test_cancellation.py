"""What a cancellation ends, what it sets aside, and which writes it skips."""

import pytest

from asyncexec._scheduler.cancellation import abandon_pure, cancel_unstarted, cancel_value
from asyncexec._scheduler.failure import WriteFailure
from asyncexec._scheduler.group import Group
from asyncexec._scheduler.signal import UNGROUPED
from tests.support.driven import Driven, compute


@pytest.fixture
def group():
    return Group(None, 0)


def test_only_what_cannot_be_computed_later_is_cancelled(driven, group):
    kinds = ["pure", "write", "assign_add", "impure"]
    values = [driven.add(kind, driven.constant(), kind=kind, group=group) for kind in kinds]
    driven.cancel(group)
    assert driven.set_aside() == kinds[:3] and values[3].failure.cancelled
    assert (driven.scheduler.budget.bytes, driven.scheduler.aside.bytes) == (0, 300)
    del values
    assert driven.set_aside() == driven.run() == [] and driven.scheduler.aside.bytes == 0


def test_a_node_or_a_waiter_outside_spares_what_it_needs(driven, group):
    needed, awaited, unneeded = (driven.add(name, kind="impure", group=group) for name in "abc")
    consumer = driven.add("consumer", needed)
    awaited.cell.subscribe(lambda: None, UNGROUPED)
    unneeded.cell.subscribe(lambda: None, group)
    driven.cancel(group)
    assert driven.run() == ["a", "b", "consumer"] and consumer.data


def test_a_waiter_inside_is_woken_and_a_mere_callback_is_not(driven, group):
    value, calls = driven.add("a", group=group), []
    value.cell.subscribe(lambda: calls.append("waiter"), group)
    value.cell.subscribe(lambda: calls.append("callback"))
    driven.cancel(group)
    assert (calls, driven.set_aside()) == (["waiter"], ["a"])
    value.cell.subscribe(lambda: calls.append("late"), UNGROUPED)
    assert driven.run() == ["a"] and calls == ["waiter", "callback", "late"]


def test_a_write_stops_waiting_for_a_reader_that_is_set_aside(driven, group):
    array = driven.constant()
    held = driven.add("reader", array, group=group), driven.add("write", array, kind="write")
    driven.cancel(group)
    assert driven.run() == ["write"] and driven.set_aside() == ["reader"] and held


def test_replacing_a_whole_target_drops_the_writes_that_are_set_aside(driven, group):
    array = driven.constant()
    for name in "ab":
        array = driven.add(name, array, kind="write", group=group)
    driven.cancel(group)
    array = driven.add("overwrite", array, driven.constant(), kind="overwrite")
    assert driven.run() == ["overwrite"] and driven.set_aside() == []


def test_those_writes_run_after_all_if_the_replacement_is_skipped(driven, group):
    array = driven.add("write", driven.constant(1), kind="write", group=group)
    driven.cancel(group)
    later = Group(None, 0)
    array = driven.add(
        "overwrite", array, driven.add("source", kind="impure", group=later), kind="overwrite", group=later
    )
    driven.cancel(later)
    array.cell.ask_for(UNGROUPED)
    assert driven.run() == ["write"] and driven.skipped == ["overwrite"]
    assert array.data.content == compute("write", "write", [1])


@pytest.mark.parametrize("fails", ["write", "source"])
def test_a_write_that_runs_out_of_memory_keeps_the_old_data_through_later_writes(driven, fails):
    source = driven.add("source") if fails == "source" else driven.constant()
    array = driven.add("write", driven.constant(7), source, kind="write")
    reader = driven.add("reader", array)
    array = driven.add("later", array, kind="write")
    driven.finish(driven.start(), MemoryError())
    assert type(array.failure) is WriteFailure and array.failure.data.content == 7
    assert type(reader.failure) is not WriteFailure and not array.failure.has_been_raised()
    assert type(reader.failure.retrieve()) is MemoryError and array.failure.has_been_raised()


def test_past_the_budget_the_oldest_is_computed_after_all_else(group):
    driven = Driven(max_nodes=2)
    held = [driven.add(name, group=group) for name in "abc"]
    driven.cancel(group)
    held.append(driven.add("other", group=Group(None, -100)))
    assert driven.run() == ["other", "a"] and driven.set_aside() == ["b", "c"]


@pytest.mark.parametrize("end", [cancel_value, cancel_unstarted, abandon_pure])
def test_what_is_set_aside_can_be_ended_for_good(driven, group, end):
    first = driven.add("first", group=group)
    second = driven.add("second", first, group=group)
    driven.cancel(group)
    end(driven.scheduler, *[first.cell] * (end is cancel_value))
    assert driven.set_aside() == driven.run() == [] and second.failure.cancelled


def test_a_long_chain_needs_no_recursion(driven, group):
    driven.scheduler.budget.max_nodes = 10**6
    source = driven.add("source", kind="impure", group=group)
    array = driven.add("first", driven.constant(1), kind="write", group=group)
    for _ in range(5000):
        array = driven.add("skipped", array, source, kind="write", group=group)
    driven.cancel(group)
    array.cell.ask_for(UNGROUPED)
    assert driven.run() == ["first"] and array.data.content == compute("write", "first", [1])
