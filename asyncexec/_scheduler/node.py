"""Values, which users hold, and the nodes and cells that stand for them in the scheduler."""

from __future__ import annotations

import itertools
import math
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any
from weakref import ReferenceType

from .._base.errors import NodeCancelledError
from .failure import Failure
from .group import Group
from .signal import NOBODY, Signal, Waiters

if TYPE_CHECKING:
    import cython
else:
    from .._base import directives as cython

_node_ids = itertools.count(1)
_last_node_id = 0
_NOBODY_YET: Waiters = {}

# Node states, in order. A node is unstarted while its state is below RUNNING.
NEW, WAITING, READY, RUNNING, SET_ASIDE, ENDED = range(6)
# The priority of work that was set aside, and is computed only because there was too much of that.
BACKGROUND = -math.inf


def next_node_id() -> int:
    global _last_node_id
    if not cython.compiled:
        return next(_node_ids)
    _last_node_id += 1  # as atomic, where nothing lets another thread run
    return _last_node_id


@cython.freelist(32)
@cython.cclass
class Value:
    """One version of an array, computed or not.

    Only users hold values (through handles, variables and waits), never nodes. So a value's death tells the
    scheduler that nobody but its consumers can reach the result.
    """

    __slots__ = ("__weakref__", "accessor", "base", "cell", "copies", "data", "failure", "node_id", "type")

    def __init__(self, node_id: int, array_type: Any, data: Any = None) -> None:
        self.node_id = node_id
        self.type = array_type
        self.data = data
        self.failure: Failure | None = None
        # Set while the value is pending, or is an input of a pending node.
        self.cell: Cell | None = None
        # For a view: the value whose memory it uses.
        self.base: Value | None = None
        # For a view of a pending base that serves only as an operand: ``accessor.follow([base's data])`` gives it.
        self.accessor: Any = None
        # Kept copies, by the device that holds them.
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


class Cell(ReferenceType):  # type: ignore[type-arg]
    """The scheduler's record of a value, which it refers to weakly. It is a signal, and fires when that is settled."""

    __slots__ = (
        "aside_consumers",
        "blockers",
        "consumer",
        "consumer_count",
        "counted",
        "data",
        "failure",
        "held",
        "is_counted_aside",
        "is_view",
        "node",
        "other_consumers",
        "owner",
        "waiters",
        "writer",
    )

    # The unfinished nodes that read it, in order of admission. Most cells have one, and a dict is large.
    consumer: Node | None
    other_consumers: dict[Node, None] | None
    consumer_count: int
    aside_consumers: int  # how many of those are set aside
    counted: int  # its size, while only its consumers keep it alive
    is_counted_aside: bool  # that size is in the bytes that are set aside, and not in the pending ones
    data: Any
    failure: Failure | None
    held: bool  # the value is alive, as far as the scheduler has heard
    is_view: bool
    node: Node | None  # its producer, until that ends
    owner: Any  # the scheduler
    waiters: Waiters | None
    writer: Node | None  # a consumer that overwrites it, and waits for earlier ones
    blockers: int  # how many of those are left

    @property
    def consumers(self) -> list[Node]:
        return self.first_consumers(self.consumer_count)

    def expect_waiters(self) -> None:
        # Few cells get any. Only compiled code can add the dict later without a lock.
        self.waiters = _NOBODY_YET if cython.compiled else {}

    def first_consumers(self, limit: int) -> list[Node]:
        nodes = [] if self.consumer is None else [self.consumer]
        if self.other_consumers is not None:
            nodes.extend(itertools.islice(self.other_consumers, limit))
        return nodes

    def add_consumer(self, node: Node) -> bool:
        """False if it is one already."""
        if not self.consumer_count:
            self.consumer, self.other_consumers = node, None
        elif self.consumer is node:
            return False
        elif self.other_consumers is None:
            self.other_consumers = {node: None}
        elif node in self.other_consumers:
            return False
        else:
            self.other_consumers[node] = None
        self.consumer_count += 1
        return True

    def remove_consumer(self, node: Node) -> None:
        if self.consumer is node:
            self.consumer = None
        elif self.other_consumers is not None:
            del self.other_consumers[node]
        self.consumer_count -= 1

    def subscribe(self, wake: Callable[[], object], waiter: object = NOBODY) -> None:
        """Unless ``waiter`` is NOBODY, this resumes work that is set aside, and setting it aside calls ``wake``."""
        own: Waiters = {}
        if self.waiters is _NOBODY_YET:
            self.waiters = own
        Signal.subscribe(self, wake, waiter)  # type: ignore[arg-type]
        # Only now: the scheduler changes the state and then looks for waiters, so one of the two sees the other.
        if waiter is not NOBODY:
            self.ask_for(waiter)

    def ask_for(self, waiter: object) -> None:
        """Have its node run, for a task or thread that needs the value, if a cancellation has put that off."""
        node = self.node
        if node is not None and (node.state == SET_ASIDE or node.priority == BACKGROUND):
            self.owner.ask_for(self, waiter)

    def unsubscribe(self, wake: Callable[[], object]) -> None:
        Signal.unsubscribe(self, wake)  # type: ignore[arg-type]

    def fire(self, woken: list[Waiters]) -> None:
        waiters, self.waiters = self.waiters, None
        if waiters:
            woken.append(waiters)

    def __hash__(self) -> int:
        return id(self) >> 4


# Cells compare by identity. A compiled class with a hash of its own does so already, and Cython could not compile this.
if not cython.compiled:
    Cell.__eq__, Cell.__ne__ = object.__eq__, object.__ne__  # type: ignore[method-assign]


class ViewArgument:
    """An argument that is a view of a cell's array."""

    __slots__ = ("accessor", "cell", "view_id")

    def __init__(self, cell: Cell, accessor: Any, view_id: int) -> None:
        self.cell = cell
        self.accessor = accessor
        self.view_id = view_id


class Stages:
    """The state of a node that runs in stages: see stages.py."""

    __slots__ = ("children", "driver", "failure", "forwards", "is_over")

    def __init__(self, driver: Any) -> None:
        self.driver = driver  # what runs the stages
        self.children: OrderedDict[Node, None] = OrderedDict()  # those that are pending
        # The inputs that no stage will read, and so are let go as they settle. Each lists the outputs that it feeds.
        self.forwards: dict[Cell, list[Cell]] | None = None
        self.failure: Failure | None = None  # the first among those inputs
        self.is_over = False  # the last stage has run


@cython.trashcan(True)
@cython.cclass
class Node:
    """One pending call. ``plan``, ``context``, ``record``, ``run`` and the parts of ``site`` are the runtime's."""

    __slots__ = (
        "arguments",
        "caller",
        "code",
        "context",
        "demanded",
        "environment",
        "fallback",
        "group",
        "id",
        "inputs",
        "may_hold_up",
        "missing",
        "module",
        "newer",
        "offset",
        "older",
        "opaque",
        "order",
        "outputs",
        "overwrites",
        "parent",
        "plan",
        "priority",
        "pure",
        "queue",
        "rank",
        "record",
        "run",
        "runs_alone",
        "skipped_for",
        "stages",
        "state",
        "tolerant",
    )

    arguments: Any  # values and literals; admission turns the values into cells
    caller: object  # the task or thread whose turn it takes
    code: Any  # with ``offset``, the user's line
    context: Any
    demanded: bool  # a running kernel waits for it
    environment: Any  # what was in force at that line
    fallback: Value | None  # of a write that replaces all of its target: that target, which is left set aside
    group: Group | None
    id: int
    inputs: Any  # distinct cells: a tuple, or a list if it has stages
    may_hold_up: bool  # it counts among the scheduler's ``opaque_nodes``
    missing: int  # inputs that are not settled, or that it may not overwrite yet
    newer: Node | None
    module: Any  # the globals of the user's code
    offset: int
    older: Node | None
    opaque: bool  # it is, or waits for, work that may itself wait for anything, such as a user's kernel
    order: int  # position in the order of admission
    outputs: tuple[Cell, ...]
    overwrites: int  # it writes into its first so many arguments, and has yet to look for their readers
    parent: Node | None  # the node whose stage enqueued it
    plan: Any
    priority: float
    pure: bool
    queue: Any
    rank: int  # its place among its caller's calls: its order, or its parent's rank
    record: Any
    run: Any  # while it runs with others, and that can be cut short
    runs_alone: bool  # a run has handed it back, or it is skipped
    skipped_for: Failure | None  # a write that will not be made, and only waits to pass on its target as that was
    stages: Stages | None
    state: int
    tolerant: bool

    @property
    def site(self) -> tuple[Any, int, Any, Any]:
        return self.code, self.offset, self.module, self.environment

    def can_stop(self) -> bool:
        """Whether a node can still be cancelled or dropped."""
        return self.state < RUNNING or self.state == SET_ASIDE or self.stages is not None or self.run is not None

    def operands(self) -> list[Any]:
        """The arguments as a kernel takes them."""
        operands = []
        for argument in self.arguments:
            if type(argument) is Cell:
                cell = argument
                operands.append(cell.data)
            elif type(argument) is ViewArgument:
                viewed = argument
                operands.append(viewed.accessor.follow((viewed.cell.data,)))
            else:
                operands.append(argument)
        return operands

    def predecessors(self) -> list[Node]:
        """The pending nodes that it waits for."""
        nodes = []
        for cell in self.inputs:
            if cell.node is not None:
                nodes.append(cell.node)
            elif cell.writer is self:
                for reader in cell.first_consumers(cell.consumer_count):
                    if reader.order < self.order:
                        nodes.append(reader)
        return nodes


class PendingNodes:
    """Nodes that have not ended, oldest first. They link to one another, which costs less than a dict."""

    __slots__ = ("count", "newest", "oldest")

    def __init__(self) -> None:
        self.oldest: Node | None = None
        self.newest: Node | None = None
        self.count = 0

    def add(self, node: Node) -> None:
        node.older, node.newer = self.newest, None
        if self.newest is None:
            self.oldest = node
        else:
            self.newest.newer = node
        self.newest = node
        self.count += 1

    def remove(self, node: Node) -> None:
        if node.older is None:
            self.oldest = node.newer
        else:
            node.older.newer = node.newer
        if node.newer is None:
            self.newest = node.older
        else:
            node.newer.older = node.older
        node.older = node.newer = None
        self.count -= 1

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Node]:
        node = self.oldest
        while node is not None:
            yield node
            node = node.newer
