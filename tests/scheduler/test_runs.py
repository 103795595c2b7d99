"""Which nodes are taken together with a running one."""

from asyncexec._scheduler.group import Group
from asyncexec._scheduler.runs import claim_run, claimed_with


def claimed(driven, limit=10):
    first = driven.start()
    run = claim_run(driven.scheduler, first, lambda node: node.plan.op.name != "refused", limit)
    driven.settle()
    assert claimed_with(driven.scheduler, first) == run
    return [node.plan.op.name for node in run]


def test_a_consumer_joins_with_its_other_ancestors(driven):
    held = driven.add("sum", driven.add("a"), driven.add("b")), driven.add("apart")
    assert claimed(driven) == ["a", "b", "sum"] and held


def test_a_consumer_stays_out_if_one_of_its_ancestors_must(driven):
    first = driven.add("first")
    held = driven.add("sum", first, driven.add("refused")), driven.add("other group", first, group=Group(None, 0))
    assert claimed(driven) == ["first"] and held


def test_what_is_set_aside_stays_out(driven):
    first, group = driven.add("first"), Group(None, 0)
    held = driven.add("aside", first, group=group)
    driven.cancel(group)
    assert claimed(driven) == ["first"] and held


def test_a_run_ends_at_its_limit(driven):
    value = driven.add("0")
    for number in range(1, 9):
        value = driven.add(str(number), value)
    assert claimed(driven, 3) == ["0", "1", "2"]
