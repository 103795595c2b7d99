"""Values, which users hold, and the nodes and cells that stand for them in the scheduler."""

from __future__ import annotations

import itertools
import weakref
from typing import TYPE_CHECKING, Any

from .._base.errors import NodeCancelledError
from .failure import Failure
from .signal import Signal

if TYPE_CHECKING:
    from .._runtime.plan import ArrayType
    from .group import Group
    from .ready_queue import ReadyQueue
    from .stages import Stages

next_node_id = itertools.count(1).__next__

# Node states, in order. A node is unstarted while its state is below RUNNING.
NEW, WAITING, READY, RUNNING, ENDED = range(5)


class Value:
    """An array that never changes, computed or not.

    Only users hold values (through handles, variables and waits), never nodes. So a value's death tells the
    scheduler that nobody but its consumers can reach the result.
    """

    __slots__ = ("__weakref__", "base", "cell", "copies", "data", "failure", "node_id", "type")

    def __init__(self, node_id: int, array_type: ArrayType, data: Any = None) -> None:
        self.node_id = node_id
        self.type = array_type
        self.data = data
        self.failure: Failure | None = None
        # Set while the value is pending, or is an input of a pending node.
        self.cell: Cell | None = None
        # For a view: the value whose memory it uses.
        self.base: Value | None = None
        # Kept copies, by the place that holds them.
        self.copies: dict[Any, Value] | None = None

    def pending_cell(self) -> Cell | None:
        """The cell to wait on, or None once ``data`` or ``failure`` is set."""
        cell = self.cell
        if cell is None or self.data is not None or self.failure is not None:
            return None
        if cell.waiters is not None:
            return cell
        if self.data is None and self.failure is None:
            # The collector cleared the cell's weak reference, and then a finaliser brought this value back.
            self.data, self.failure = cell.data, cell.failure
            if self.data is None and self.failure is None:
                self.failure = Failure(NodeCancelledError("the result was dropped, since nothing could reach it"))
        return None


class Cell(weakref.ref[Value], Signal):
    """The scheduler's record of a value. It fires when the value is settled."""

    __slots__ = ("consumers", "counted", "data", "failure", "held", "is_view", "node", "owner", "waiters")

    consumers: dict[Node, None]  # unfinished nodes, in order of admission
    counted: int  # its share of pending_bytes
    data: Any
    failure: Failure | None
    held: bool  # the value is alive, as far as the scheduler has heard
    is_view: bool
    node: Node | None  # its producer, until that ends
    owner: object  # the scheduler

    __hash__ = object.__hash__
    __eq__ = object.__eq__
    __ne__ = object.__ne__


class Node:
    """One pending call. ``plan``, ``context``, ``site`` and ``record`` are the runtime's."""

    __slots__ = (
        "arguments",
        "caller",
        "context",
        "demanded",
        "group",
        "id",
        "inputs",
        "missing",
        "order",
        "outputs",
        "parent",
        "plan",
        "priority",
        "pure",
        "queue",
        "rank",
        "record",
        "site",
        "stages",
        "state",
        "tolerant",
    )

    arguments: list[Any]  # values and literals; admission turns the values into cells
    caller: object  # the task or thread whose turn it takes
    context: Any
    demanded: bool  # a running kernel waits for it
    group: Group | None
    id: int
    inputs: list[Cell]  # distinct
    missing: int  # inputs that are not settled
    order: int  # position in the order of admission
    outputs: list[Cell]
    parent: Node | None  # the node whose stage enqueued it
    plan: Any
    priority: float
    pure: bool
    queue: ReadyQueue
    rank: int  # its place among its caller's calls: its order, or its parent's rank
    site: Any
    stages: Stages | None
    state: int
    tolerant: bool
    record: Any

    def can_stop(self) -> bool:
        """Whether a pending node can still be cancelled or dropped."""
        return self.state < RUNNING or self.stages is not None
