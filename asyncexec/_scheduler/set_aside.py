"""The work that a cancellation has stopped, and that someone may still need.

A node that is set aside stays linked to its inputs and outputs, but is in no queue, group or limit of the pending work.
All its consumers are set aside too. This module keeps the books, and ``Scheduler`` makes the transitions.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from contextvars import Context
from operator import attrgetter
from typing import Any

from .node import SET_ASIDE, Cell, Node, PendingNodes

_ID = attrgetter("id")
# The names of the context variables that a built-in kernel reads begin so: ``np.errstate`` and the warning filters.
_KERNEL_VARIABLES = ("numpy", "_warnings")


class SetAside:
    """The nodes that are set aside, oldest first, and the memory that only they keep alive."""

    def __init__(self, on_release: Callable[[Any], object]) -> None:
        self.nodes = PendingNodes()
        self.bytes = 0
        self._on_release = on_release
        # An idle executor would not hear that a handle has gone, so these references call ``on_release``.
        self._watches: dict[Cell, weakref.ref[Any]] = {}
        self._run_bytes: dict[Node, int] = {}  # the results that paused runs have begun to write
        self._parked: dict[Any, list[Any]] = {}

    def add(self, node: Node) -> None:
        self.nodes.add(node)
        for cell in node.outputs:
            if cell.held and (value := cell()) is not None:
                self._watches[cell] = weakref.ref(value, self._on_release)
        if node.run is not None and (node.outputs[0].held or node is node.run.nodes[-1]):
            self._run_bytes[node] = nbytes = node.plan.types[0].nbytes
            self.bytes += nbytes
        if not node.plan.runs_users_code:
            node.context = _for_kernels(node.context)

    def remove(self, node: Node) -> None:
        self.nodes.remove(node)
        for cell in node.outputs:
            self._watches.pop(cell, None)
        self.bytes -= self._run_bytes.pop(node, 0)

    def run_bytes(self) -> int:
        return sum(self._run_bytes.values())

    def park(self, run: Any, paused: list[Any]) -> bool:
        """Keep a paused run if its nodes are set aside. It goes back to ``paused`` once they no longer are."""
        is_aside = _is_set_aside(run)
        if is_aside:
            self._parked[run] = paused
        return is_aside

    def unpark(self, run: Any) -> None:
        """One of the run's nodes has been resumed, or has ended."""
        if run in self._parked and not _is_set_aside(run):
            self._parked.pop(run).append(run)


def _is_set_aside(run: Any) -> bool:
    return any(node.state == SET_ASIDE for node in run.nodes)


def _for_kernels(context: Context) -> Context:
    """Without the caller's other variables, which may hold a whole request, and through it the node's own handle."""
    slim = Context()
    for variable in context:
        if variable.name.startswith(_KERNEL_VARIABLES):
            slim.run(variable.set, context[variable])
    return slim


def needed_for(node: Node) -> list[Node]:
    """A node that is set aside, and those that must be resumed with it, each after its inputs."""
    found, runs, nodes = {node}, set(), [node]
    while nodes:
        node = nodes.pop()
        others = [cell.node for cell in node.inputs]
        if node.run is not None and node.run not in runs:
            runs.add(node.run)
            others += node.run.nodes
        for other in others:
            if other is not None and other.state == SET_ASIDE and other not in found:
                found.add(other)
                nodes.append(other)
    return sorted(found, key=_ID)


def before_writes(cell: Cell) -> Cell:
    """The version of an array or a variable from before the writes that are set aside. It has the same layout."""
    while (node := cell.node) is not None and node.state == SET_ASIDE and node.run is None and node.plan.targets == 1:
        if cell is not node.outputs[0]:
            break
        cell = node.arguments[0]
    return cell
