"""Running a routine as one node with stages, on the host's workers."""

from __future__ import annotations

import functools
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextvars import copy_context
from typing import Any

import numpy as np

from .._array.apply import are_computed
from .._array.data_errors import errstate_errors
from .._array.inline import cost_of, run_inline
from .._base.numpy_warnings import current_errstate
from .._base.op_def import NO_ATTRS, OpDef
from .._base.thread_modes import swap_float_mode
from .._base.thresholds import CHEAP, MOST_INLINE
from .._placement.scope import Scope, current_scope, enter_scope
from .._runtime.call_lock import CALL_LOCK
from .._runtime.copies import copy_of
from .._runtime.enqueue import enqueue
from .._runtime.kernel_call import Outcome, failure_of
from .._runtime.plan import ArrayType, Plan
from .._runtime.pool import WorkerPool
from .._runtime.runtime import Runtime
from .._scheduler import stages
from .._scheduler.node import ENDED, Cell, Node, Value, next_node_id
from .._scheduler.node import Stages as NodeStages
from .._scheduler.scheduler import Scheduler
from .program import PlannedCall, Program, Routine, Stages

# How long a loop of cheap ops keeps its worker and the interpreter, before others get a turn.
_SLICE_SECONDS = 0.0005
_BOOL = np.dtype(bool)


def routine_plan(runtime: Runtime, name: str, routine: Routine, types: Sequence[ArrayType]) -> Plan:
    """Its node has one output more than ``types``, which settles when all its work has ended."""
    host = runtime.host
    op = _routine_op(name, len(types) + 1, False not in [program.pure for program in routine.programs])
    plan = Plan(op, NO_ATTRS, host, host.pool, routine.run, (*types, host.plain_type((), _BOOL)))
    plan.claim, plan.is_opaque = _Stage, True
    return plan


@functools.lru_cache(maxsize=256)
def _routine_op(name: str, outputs: int, pure: bool) -> OpDef:
    """The plan has the kernel and the types."""
    return OpDef(name, object, object, outputs, pure=pure)


def enqueue_routine(plan: Plan, operands: list[Any], scope: Scope, **options: Any) -> list[Value]:
    return enqueue(plan, operands, scope, stages=NodeStages(_Driver(operands)), **options)


class Replay:
    """Enqueues the steps of one call as the children of its node. One worker at a time uses it."""

    def __init__(self, runtime: Runtime, node: Node) -> None:
        self._runtime = runtime
        self._node = node
        self._environment = node.environment
        self._scope = Scope(kernel=node)
        self._depth = 1  # this node, and those that wait for it as their child
        while parent := node.parent:
            self._depth, node = self._depth + 1, parent

    def begin_stage(self) -> None:
        budget = self._runtime.scheduler.budget
        self.effects: list[Value] = []  # a result of each child that has an effect
        self.ends_turn = False
        self._room = max(1, budget.max_nodes - budget.nodes)
        self._deadline = time.perf_counter() + _SLICE_SECONDS

    def run(self, program: Program, values: list[Value]) -> Stages:
        """Enqueue the steps. It waits only where the executor's node limit leaves no room for them."""
        known = _inputs_of(program, values)
        for step, spent in zip(program.steps, program.spent, strict=True):
            if self._room <= 0:
                yield from _wait_for_all(known)
            self._start(step, spent, known)
        return [known[symbol] for symbol in program.results]

    def run_checked(self, program: Program, values: list[Value], count: int, checks_results: bool) -> Stages:
        """For a call that raises the failure of an effect, or with ``checks_results`` that of any result.

        As in eager code, no impure step follows one that has raised. If the call raises, its results after the first
        ``count`` fail.
        """
        known = _inputs_of(program, values)
        may_all_raise = checks_results and bool(errstate_errors(current_errstate()) or self._environment.may_raise)
        unchecked: list[Value] = []
        effects: list[Value] = []  # kept from the stages, each of which would wait for them
        failed: list[Value] = []
        for step, spent in zip(program.steps, program.spent, strict=True):
            if self._room <= 0:
                self.effects += effects
                yield from _wait_for_all(known)
            if unchecked and not step.plan.pure:
                failed += yield from _failed_among(unchecked)
            if failed and not step.plan.pure:
                known.update({symbol: _failed_like(symbol, failed[0]) for symbol in step.outputs})
                continue
            may_raise = bool(step.plan.raises) or (step.plan.pure and (may_all_raise or step.routine is not None))
            if step.expects_error() or (checks_results and may_raise):
                self._start(step, [symbol for symbol in spent if symbol is not step.outputs[-1]], known)
                unchecked.append(known.pop(step.outputs[-1]) if step.outputs[-1] in spent else known[step.outputs[-1]])
            else:
                self._start(step, spent, known)
            effects += self.effects
            self.effects.clear()
        results = [known[symbol] for symbol in program.results]
        known.clear()
        failed += yield from _failed_among([*unchecked, *effects, *(results if checks_results else ())])
        if failed:
            self.effects.append(failed[0])
            results[count:] = [_failed_like(result, failed[0]) for result in results[count:]]
        return results

    def end_turn(self, values: list[Value]) -> Stages:
        """Wait for ``values`` and for every impure step, so that a loop never has more than one turn pending."""
        if not self.effects and all(value.data is not None for value in values):
            if time.perf_counter() < self._deadline:
                return values
            time.sleep(0)  # or an event loop would wait a whole switch interval for the interpreter
        self.ends_turn = True
        return (yield values)

    def _start(self, step: PlannedCall, spent: Sequence[Value], known: dict[Value, Value]) -> None:
        if step.origin.context or step.plan.op.custom is not None:
            copy_context().run(self._take_in_context, step, spent, known)
        else:
            self._take(step, spent, known)

    def _take_in_context(self, step: PlannedCall, spent: Sequence[Value], known: dict[Value, Value]) -> None:
        for variable, value in step.origin.context:
            variable.set(value)
        traced, scope = step.origin.scope, current_scope()
        if (traced.request, traced.policy) != (scope.request, scope.policy):
            enter_scope(request=traced.request, policy=traced.policy)
        self._take(step, spent, known)

    def _take(self, step: PlannedCall, spent: Sequence[Value], known: dict[Value, Value]) -> None:
        plan = step.plan
        operands = [known[operand] if type(operand) is Value else operand for operand in step.operands]
        # Until the step is taken these stand for the arrays being written, whose references run_inline counts.
        written = operands[: plan.op.mutates]
        for symbol in spent:
            known.pop(symbol, None)
        outcome: list[Value] | Plan = plan
        if self._runs_here(plan, operands):
            outcome = run_inline(plan, operands, step.origin.site_in(self._environment))
        del written
        results = self._enqueue(outcome, step, operands) if isinstance(outcome, Plan) else outcome
        for symbol, value in zip(step.outputs, results, strict=True):
            if symbol not in spent:
                known[symbol] = value

    def _runs_here(self, plan: Plan, operands: list[Any]) -> bool:
        """An op that is not quite cheap runs within the stage only while nobody else needs the executor."""
        if not (plan.may_inline and self._runtime.runs_inline and are_computed(operands)):
            return False
        cost, scheduler = cost_of(plan, operands), self._runtime.scheduler
        if cost <= CHEAP:
            return True
        is_alone = self._node.state != ENDED and not scheduler.inbox and scheduler.budget.nodes <= self._depth
        return is_alone and cost <= MOST_INLINE and plan.claim is None

    def _enqueue(self, plan: Plan, step: PlannedCall, operands: list[Any]) -> list[Value]:
        scope, site = self._scope, step.origin.site_in(self._environment)
        start = enqueue if step.routine is None else enqueue_routine
        with CALL_LOCK:
            for position, target in plan.copies:
                operands[position] = copy_of(operands[position], target, scope, site)
            results = start(plan, operands, scope, limited=False, site=site, parent=self._node)
        self._room -= 1 + len(plan.copies)
        if step.has_effect():
            self.effects.append(results[-1])
        return results


def _inputs_of(program: Program, values: list[Value]) -> dict[Value, Value]:
    known = dict(zip(program.inputs, values, strict=True))
    values.clear()
    for symbol in program.unused:
        del known[symbol]
    return known


def _wait_for_all(known: dict[Value, Value]) -> Generator[list[Value], list[Value], None]:
    symbols, values = list(known), list(known.values())
    known.clear()
    values = yield values
    known.update(zip(symbols, values, strict=True))
    values.clear()


def _failed_among(values: list[Value]) -> Stages:
    """Waits for them, and empties the list."""
    if not are_computed(values):
        values = yield values
    failed = [value for value in values if value.failure is not None]
    values.clear()
    return failed


def _failed_like(model: Value, cause: Value) -> Value:
    value = Value(next_node_id(), model.type)
    value.failure = cause.failure
    return value


class _Driver:
    """Takes a call from stage to stage. Apart from Replay, so that a cancelled call leaves no cycle behind."""

    def __init__(self, operands: list[Value]) -> None:
        # The scheduler counts an array as pending only once its value has died. These bring the values back.
        self._remains: list[tuple[int, ArrayType, Any]] = [(value.node_id, value.type, None) for value in operands]
        self._running: tuple[Replay, Stages] | None = None

    def revive(self, cells: list[Cell]) -> list[Value]:
        found: dict[Cell, Value] = {}
        for cell, (node_id, array_type, copies) in zip(cells, self._remains, strict=True):
            if cell not in found:
                value = cell()
                if value is None:
                    value = Value(node_id, array_type, cell.data)
                    value.failure, value.copies = cell.failure, copies
                found[cell] = value
        self._remains = []
        return [found[cell] for cell in cells]

    def advance(self, node: Node, plan: Plan, values: list[Value]) -> Callable[[], None]:
        """Run one stage, and give the command that tells the scheduler what comes next."""
        runtime = plan.pool.runtime
        is_first = self._running is None
        if self._running is None:
            replay = Replay(runtime, node)
            self._running = replay, plan.kernel(replay, values)
        replay, routine = self._running
        replay.begin_stage()
        try:
            values = next(routine) if is_first else routine.send(values)
        except StopIteration as stop:
            return functools.partial(stages.last_stage, runtime.scheduler, node, stop.value, replay.effects)
        except Exception as error:
            return functools.partial(_fail, runtime.scheduler, node, error.with_traceback(None))
        # Kept copies stay too, so that a loop copies what it only reads once.
        self._remains = [(value.node_id, value.type, value.copies) for value in values]
        return functools.partial(stages.next_stage, runtime.scheduler, node, values, replay.effects, replay.ends_turn)


class _Stage:
    """What a worker gets for taking such a node. It ends no node: its last command to the scheduler does that."""

    def __init__(self, scheduler: Scheduler, node: Node) -> None:
        assert node.stages is not None
        self.nodes: list[Node] = []
        # Read under the lock, since a cancellation may empty the node while its stage runs.
        self._node, self._plan, self._context = node, node.plan, node.context
        self._driver: _Driver = node.stages.driver
        self._values = self._driver.revive(node.arguments)
        stages.begin_stage(scheduler, node)

    def lead(self, pool: WorkerPool) -> list[Outcome]:
        start = time.perf_counter()
        mode = swap_float_mode(self._node.environment.float_mode)
        try:
            command = self._context.run(self._driver.advance, self._node, self._plan, self._values)
        finally:
            swap_float_mode(mode)
        trace = self._node.record
        if trace is not None and not trace.worker:
            trace.ran(threading.current_thread().name.removeprefix("asyncexec "), start, time.perf_counter())
        pool.runtime.scheduler.inbox.append(command)  # after its children; this worker absorbs it next
        return []


def _fail(scheduler: Scheduler, node: Node, error: Exception) -> None:
    if node.state != ENDED:  # else it was cancelled, and the closed executor has refused its children
        scheduler.abort(node, failure_of(node, node.plan, error))
