"""The order in which ready nodes run."""

from asyncexec._scheduler.group import Account, Group
from asyncexec._scheduler.signal import UNGROUPED


def test_the_highest_priority_goes_first(driven):
    held = [driven.add(str(priority), group=Group(None, priority)) for priority in (0, 2, -1, 0.5)]
    assert driven.run() == ["2", "0.5", "0", "-1"] and held


def test_callers_take_turns_each_in_the_order_of_its_calls(driven):
    held = [driven.add(name, caller=name[0]) for name in ("a1", "a2", "a3", "b1", "b2")]
    assert driven.run() == ["a1", "b1", "a2", "b2", "a3"] and held


def test_requests_take_no_turns_with_each_other(driven):
    older, younger = (Group(None, 0, Account(None)) for _ in range(2))
    held = [driven.add(name, group=group) for name, group in (("y1", younger), ("o1", older), ("o2", older))]
    assert driven.run() == ["o1", "o2", "y1"] and held


def test_a_request_that_has_had_little_time_goes_ahead_of_an_older_one(driven):
    older, younger = (Group(None, 0, Account(None)) for _ in range(2))
    older.charge(0.1)
    held = [driven.add("older", group=older), driven.add("younger", group=younger)]
    assert driven.run() == ["younger", "older"] and held


def test_a_resumed_node_does_not_keep_its_old_place(driven):
    urgent = Group(None, 5)
    held = [driven.add("other"), driven.add("resumed", group=urgent)]
    driven.cancel(urgent)
    held[1].cell.ask_for(UNGROUPED)
    assert driven.run() == ["other", "resumed"]


def test_find_gives_the_oldest_accepted_node_that_is_next_for_its_caller(driven):
    held = [driven.add(name, caller=name[0], is_short="s" in name) for name in ("a", "as", "bs", "cs")]
    driven.settle()
    node = driven.queue.find(lambda node: node.plan.is_short)
    driven.queue.take(node)
    driven.scheduler.start(node)
    assert node.plan.op.name == "bs"
    driven.finish(node)
    assert driven.run() == ["a", "cs", "as"] and held
