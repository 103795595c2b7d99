"""Turning connected nodes into one run of a fused program."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base.array_spec import Shape
from .._base.call_site import warn_at
from .._base.ndarrays import is_row_major, lease
from .._base.thread_modes import swap_float_mode
from .._base.thresholds import MIN_FUSED_ELEMENTS, WORTH_LINGERING, WORTH_SHARING
from .._devices.buffers import is_sole_owner
from .._fusion.builder import Builder
from .._fusion.program import Control
from .._scheduler.failure import Failure
from .._scheduler.node import ENDED, RUNNING, Cell, Node, ViewArgument
from .._scheduler.ready_queue import ReadyQueue
from .._scheduler.runs import claim_run
from .._scheduler.scheduler import Scheduler
from .fusable import NOTHING, fits, ignored_by, writes_in_place
from .kernel_call import Outcome, failure_of

MAX_NODES = 64
# Longer than a caller takes between two ops.
LINGER_SECONDS = 0.0002


def is_mid_formula(scheduler: Scheduler, queue: ReadyQueue) -> bool:
    """Whether the newest node is a large one that can be fused, and that nobody waits for yet.

    A run that starts while its caller is still enqueuing has to write out every intermediate that the caller holds.
    """
    newest = scheduler.pending.newest
    if newest is None or newest.queue is not queue or not queue.size or queue.unstarted >= MAX_NODES:
        return False
    fusable = newest.plan.fusable
    if fusable is None or fusable.writes or fusable.elements < WORTH_LINGERING:
        return False
    return not newest.outputs[0].waiters


class _Joins:
    def __init__(self, domain: Shape, float_mode: int) -> None:
        self.domain = domain
        self.float_mode = float_mode

    def __call__(self, node: Node) -> bool:
        return fits(node, self.domain) and not writes_in_place(node) and node.environment.float_mode == self.float_mode


def claim_fused(scheduler: Scheduler, first: Node) -> FusedRun | None:
    """Needs the runtime's lock."""
    domain = first.plan.fusable.domain
    if not fits(first, domain):
        return None
    writer: Node | None
    if writes_in_place(first):
        nodes, writer = [first], first
        if not _is_spent(first.arguments[0], first, None) or not _owns_buffer(first.arguments[0]):
            return None
        first.run = first
    else:
        nodes = claim_run(scheduler, first, _Joins(domain, first.environment.float_mode), MAX_NODES)
        for node in nodes:
            node.run = first  # marks the members
        writer = _last_write(scheduler, nodes, first, domain)
    if len(nodes) == 1 and first.plan.fusable.elements < max(MIN_FUSED_ELEMENTS, WORTH_SHARING):
        first.run = None
        return None
    return FusedRun(nodes, first, writer, domain)


def _is_spent(cell: Cell, first: Node, writer: Node | None) -> bool:
    """Whether nobody can read the cell but ``writer`` and the run that ``first`` marks."""
    if cell.held or cell.consumer_count > MAX_NODES + 1:
        return False
    if cell.consumer_count == 1 and cell.consumer is not None:
        return cell.consumer.run is first or cell.consumer is first or cell.consumer is writer
    for node in cell.first_consumers(cell.consumer_count):
        if node.run is not first and node is not writer:
            return False
    return True


def _owns_buffer(cell: Cell) -> bool:
    return is_sole_owner([cell.data], 0, 1)


def _last_write(scheduler: Scheduler, nodes: list[Node], first: Node, domain: Shape) -> Node | None:
    """Add the write that ends the statement, if every earlier reader of its target has ended or is in the run."""
    writer = nodes[-1].outputs[0].consumer
    if writer is None or writer.state >= RUNNING or writer.queue is not first.queue or writer.group is not first.group:
        return None
    if not fits(writer, domain) or writer.plan.fusable.domain != domain or not writes_in_place(writer):
        return None
    if writer.environment.float_mode != first.environment.float_mode:
        return None
    for cell in writer.inputs:
        if cell.node is not None and cell.node.run is not first:
            return None
    target = writer.arguments[0]
    if target.node is not None or not _is_spent(target, first, writer) or not _owns_buffer(target):
        return None
    scheduler.start(writer)
    writer.run = first
    nodes.append(writer)
    return writer


class FusedRun:
    """It is made under the runtime's lock, and takes there all that it needs: its nodes can be cancelled later."""

    def __init__(self, nodes: list[Node], first: Node, writer: Node | None, domain: Shape) -> None:
        self.nodes = nodes
        self.caller = first.caller
        self.assistants = 0  # that were at work when it ended
        self._domain = domain
        self._float_mode = first.environment.float_mode
        self._plans = [node.plan for node in nodes]
        self._builder = Builder()  # with an op for each node
        self._targets: list[int] = []  # for a write of all of another node's result, the complement of that one's
        self._kept: list[int] = []  # the nodes whose results are written out
        self._outputs: list[Any] = []  # for each of those, where to. None is for a buffer that is yet to be found.
        self._results: list[Any] = [None] * len(nodes)
        self._ignored = -1
        self._live = len(nodes)
        self._control = Control()
        self._run: Any = None
        spare = self._wire(first, writer)
        for position in range(len(nodes)):
            node = nodes[position]
            self._ignored &= ignored_by(node)
            if node is writer:
                self._results[position] = buffer = node.arguments[0].data
                self._kept.append(position)
                self._outputs.append(node.arguments[-1].follow((buffer,)))
            elif not _is_spent(node.outputs[0], first, None):
                self._kept.append(position)
                self._outputs.append(None)
        self._spare = spare
        for node in nodes:
            node.run = self

    def _wire(self, first: Node, writer: Node | None) -> list[Any]:
        """Gives the inputs whose buffers may take results."""
        registers: dict[Cell, int] = {}
        spare: dict[Cell, Any] = {}
        viewed = [] if writer is None else [writer.arguments[0]]
        builder = self._builder
        for position in range(len(self.nodes)):
            node = self.nodes[position]
            fusable = node.plan.fusable
            operands = []
            for index in fusable.operands:
                argument = node.arguments[index]
                if type(argument) is ViewArgument:
                    view = argument
                    viewed.append(view.cell)
                    argument = view.accessor.follow((view.cell.data,))
                elif fusable.writes and type(argument) is not Cell and hasattr(argument, "follow"):
                    # A part of its own target. Only the write in place has any other part than the whole.
                    cell = node.arguments[0]
                    argument = argument.follow((cell.data,)) if node is writer else cell
                if type(argument) is not Cell:
                    operands.append(builder.add_input(argument))
                    continue
                cell = argument
                if cell not in registers:
                    if _is_spent(cell, first, None) and _owns_buffer(cell):
                        spare[cell] = cell.data
                    registers[cell] = builder.add_input(cell.data)
                operands.append(registers[cell])
            target = node.arguments[0] if fusable.writes and node is not writer else None
            if (
                target is not None
                and target not in registers
                and _is_spent(target, first, None)
                and _owns_buffer(target)
            ):
                spare[target] = target.data
            self._targets.append(registers.get(target, 0))  # type: ignore[arg-type]
            registers[node.outputs[0]] = builder.add_op(fusable.form, tuple(operands))
        for cell in viewed:
            spare.pop(cell, None)
        return list(spare.values())

    def priority(self) -> float:
        return max([node.priority for node in self.nodes])

    def pause(self) -> None:
        self._control.pause()

    def has_paused(self) -> bool:
        """Whether ``lead`` has left some of it to do."""
        return self._run is not None

    def note_end(self) -> None:
        """One of its nodes has been cancelled or dropped."""
        self._live -= 1
        if not self._live:
            self._control.stop()

    def lead(self, pool: Any) -> list[Outcome]:
        """Each node's outcome. There are none if it has paused, or has handed its nodes back."""
        if self._run is not None:
            self._control.clear_pause()
            self._run.resume()
        else:
            mode = swap_float_mode(self._float_mode)
            try:
                self._run = self._start(pool)
            except MemoryError:
                pass  # alone, the node at fault gets the error
            finally:
                swap_float_mode(mode)
        if self._run is None:
            self._let_go()
            pool.hand_back(self.nodes)
            return []
        if self._run.paused and not self._run.stopped:
            return []
        self.assistants = pool.team.assistants
        outcomes = self._outcomes()
        self._let_go()
        return outcomes

    def _let_go(self) -> None:
        self._run = None
        self._builder.inputs.clear()
        self._outputs = self._results = self._spare = []

    def _start(self, pool: Any) -> Any:
        runtime = pool.runtime
        models = None if self._outputs[0] is not None or self._is_row_major() else self._miniatures()
        for number in range(len(self._kept)):
            if self._outputs[number] is None:
                position = self._kept[number]
                fusable = self._plans[position].fusable
                model = None if models is None else models[position]
                self._outputs[number] = self._results[position] = self._buffer(fusable, model, runtime.buffers)
        notify = pool.notify if pool.capacity > 1 else None
        program: Any = self._builder.program(self._kept)
        return program.run(
            self._domain,
            self._builder.inputs,
            self._outputs,
            pool.team,
            self._control,
            runtime.settings.jit,
            notify,
            self._ignored,
        )

    def _is_row_major(self) -> bool:
        for data in self._builder.inputs:
            if not is_row_major(data):
                return False
        return True

    def _miniatures(self) -> list[Any]:
        """NumPy lays a result out like its operands. It does the same for their corners, which tell how."""
        inputs = [data[(slice(2),) * data.ndim] if np.ndim(data) else data for data in self._builder.inputs]
        results: list[Any] = []
        for plan, operands, target in zip(self._plans, self._builder.operands, self._targets, strict=True):
            arrays = [inputs[operand] if operand >= 0 else results[~operand] for operand in operands]
            if plan.fusable.writes == NOTHING and not plan.fusable.reduces:  # only row-major operands are reduced
                with np.errstate(all="ignore"):
                    results.append(plan.kernel(*arrays))
            else:
                results.append(_row_major_corner(plan.fusable) if target >= 0 else results[~target])
        return results

    def _buffer(self, fusable: Any, model: Any, buffers: Any) -> Any:
        if model is not None and not model.flags.c_contiguous:
            return lease(np.empty_like(model, fusable.dtype, shape=fusable.shape))
        for position in range(len(self._spare)):
            data = self._spare[position]
            if data.shape == fusable.shape and data.dtype is fusable.dtype and data.flags.c_contiguous:
                return self._spare.pop(position)
        return lease(buffers.empty(fusable.shape, fusable.dtype))

    def _outcomes(self) -> list[Outcome]:
        outcomes: list[Outcome] = [(result,) for result in self._results]
        if self.nodes[0].record is not None or self.nodes[-1].record is not None:
            generated = self._builder.generated(self._run)
            for position, node in enumerate(self.nodes):
                if node.record is not None:
                    node.record.how = "generated" if position in generated else "fused"
                    node.record.first_of_run = self.nodes[0].id
        if self._run.flags and not self._run.stopped:
            self._warn(outcomes)
        return outcomes

    def _warn(self, outcomes: list[Outcome]) -> None:
        for position, node in enumerate(self.nodes):
            sources = [*self._builder.operands[position], self._targets[position]]
            failures = [outcomes[~source] for source in sources if source < 0 and type(outcomes[~source]) is Failure]
            context = node.context
            if failures:
                outcomes[position] = failures[0]
            elif node.state != ENDED and context is not None:
                texts = [text for at, text in self._builder.warnings(self._run, ignored_by(node)) if at == position]
                error = context.copy().run(_warn_of, texts, node)
                if error is not None:
                    outcomes[position] = failure_of(node, self._plans[position], error)


def _row_major_corner(fusable: Any) -> Any:
    return np.ones([min(2, length) for length in fusable.shape], fusable.dtype)


def _warn_of(texts: list[str], node: Node) -> Exception | None:
    try:
        for text in texts:
            warn_at(node.site, text, RuntimeWarning)
    except Exception as error:  # a filter made it an error
        return error
    return None
