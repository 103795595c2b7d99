"""The limits on pending work, and the line of callers who wait for room."""

import pytest

from asyncexec._scheduler.budget import Budget, Turn
from asyncexec._scheduler.signal import Event


@pytest.mark.parametrize(
    ("nodes", "nbytes", "is_under_half", "is_full"),
    [(4, 49, True, False), (5, 0, False, False), (0, 50, False, False), (10, 0, False, True), (0, 100, False, True)],
)
def test_either_limit_counts(nodes, nbytes, is_under_half, is_full):
    budget = Budget(10, 100)
    budget.nodes, budget.bytes = nodes, nbytes
    assert (budget.is_under_half(), budget.is_full()) == (is_under_half, is_full)


def test_callers_who_want_room_wake_once_there_is_any():
    budget, room = Budget(10, 100), Event()
    budget.nodes = 10
    budget.wanting_room.append(room)
    budget.wake_waiters([])
    assert room.waiters is not None
    budget.nodes = 9
    budget.wake_waiters([])
    assert room.waiters is None and not budget.wanting_room


def test_the_line_passes_one_at_a_time_by_priority_and_skips_those_who_left():
    budget, turns = Budget(10, 100), [Turn(priority) for priority in (0, 0, 1, 0)]
    for turn in turns:
        budget.join_line(turn)
    budget.end_turn(turns[1])
    passed = []
    while budget.line:
        budget.wake_waiters([])
        budget.wake_waiters([])
        passed.append(turns.index(budget.admitted))
        budget.end_turn(budget.admitted)
    assert passed == [2, 0, 3]
