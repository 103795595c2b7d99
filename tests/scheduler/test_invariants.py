"""The validator that the stress tests rely on does notice a broken scheduler."""

import pytest

from asyncexec._scheduler.invariants import validate
from asyncexec.devices import Cpu


@pytest.mark.parametrize(
    "field",
    [
        lambda scheduler, node: (scheduler.budget, "nodes"),
        lambda scheduler, node: (scheduler.budget, "bytes"),
        lambda scheduler, node: (scheduler, "submitted"),
        lambda scheduler, node: (node, "missing"),
        lambda scheduler, node: (node, "priority"),
        lambda scheduler, node: (node.queue, "size"),
    ],
)
def test_a_count_that_is_off_by_one_is_found(use_executor, stall, field):
    runtime = use_executor([Cpu(1)])._runtime
    waiting = stall() + 1

    def corrupt_and_validate():
        validate(runtime.scheduler)
        owner, name = field(runtime.scheduler, waiting._current().cell.node)
        setattr(owner, name, getattr(owner, name) + 1)
        try:
            validate(runtime.scheduler)
        except AssertionError:
            return "found"
        finally:
            setattr(owner, name, getattr(owner, name) - 1)

    assert runtime.call(corrupt_and_validate) == "found"
