"""From what a tracer has recorded to the one node that runs it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._array.apply import after_call, apply
from .._array.data_errors import REASON, REMEDY, errstate_errors, may_block, warning_errors
from .._base.call_site import warn_at
from .._base.environment import current_environment
from .._base.errors import PlacementWarning
from .._base.exception_handlers import is_caught
from .._base.numpy_warnings import current_errstate
from .._base.op_def import NO_ATTRS, OpDef
from .._placement.scope import Scope, changed_scope, current_scope
from .._runtime.call_lock import CALL_LOCK
from .._runtime.enqueue import enqueue, make_room
from .._runtime.plan import Plan
from .._runtime.suspend import block_on
from .._runtime.waits import all_computed
from .._scheduler.node import Value
from .._state.ops import STORE
from .._state.variable import Variable
from .drawing import Drawing
from .graph import Graph
from .program import Canvas, PlannedCall, Program, Routine, Runner, Stages
from .replay import enqueue_routine, routine_plan
from .tracer import Tracer

# What a call waits for, and so which failures it raises.
_NOTHING, _EFFECTS, _EVERYTHING = range(3)


class _Function(Routine):
    def __init__(self, program: Program, constants: Sequence[Value]) -> None:
        self.programs = [program]
        self._constants = constants

    def run(self, replay: Runner, values: list[Value]) -> Stages:
        values += self._constants
        return replay.run(self.programs[0], values)

    def draw(self, drawing: Canvas, inputs: list[str], step: PlannedCall) -> list[str]:
        return drawing.program(self.programs[0], inputs)


class _CheckedFunction(_Function):
    """For a call that raises if it fails. The variables' next values then fail too, so that none changes."""

    def __init__(self, program: Program, constants: Sequence[Value], result_count: int, checks_results: bool) -> None:
        super().__init__(program, constants)
        self._result_count, self._checks_results = result_count, checks_results

    def run(self, replay: Runner, values: list[Value]) -> Stages:
        values += self._constants
        return replay.run_checked(self.programs[0], values, self._result_count, self._checks_results)


class Executable:
    """A finished trace that computes ``results``, and assigns the variables that the code assigned.

    With ``is_kept``, what it has captured and is computed becomes part of it, and costs a call nothing.
    """

    def __init__(self, tracer: Tracer, name: str, results: Sequence[Value], is_kept: bool = False) -> None:
        self.runtime = tracer.runtime
        self._variables, self._assigned = list(tracer.loaded), list(tracer.stored)
        self._parameters = tracer.parameters
        self._result_count = len(results)
        inputs = [*tracer.parameters, *tracer.loaded.values(), *tracer.captured.values()]
        body = tracer.body(inputs, [*results, *tracer.stored.values()])
        self._program = program = Program(inputs, body.steps, body.results)

        # The call waits only for what it uses.
        unused = program.unused
        self._used = [position for position, symbol in enumerate(tracer.parameters) if symbol not in unused]
        self.captured = [value for value, symbol in tracer.captured.items() if symbol not in unused]
        constants = [value for value in self.captured if value.data is not None] if is_kept else []
        self._operands = [value for value in self.captured if value not in constants] if constants else self.captured
        if constants or unused:
            inputs = [*[tracer.parameters[position] for position in self._used], *tracer.loaded.values()]
            program.set_inputs(inputs + [tracer.captured[value] for value in self._operands + constants])
        self._constants = constants
        self._checked_plans: dict[int, Any] = {}
        routine = _Function(program, constants)
        self._plan = routine_plan(self.runtime, name, routine, [result.type for result in body.results])

    def __call__(self, arguments: Sequence[Value] = ()) -> list[Value]:
        """Enqueue a call, and give its results."""
        make_room(self.runtime, current_scope())
        self.warn()
        wait = self.wait_at_call()
        results = self.enqueue(arguments, wait)
        self.conclude(results, wait)
        return results[: self._result_count]

    def wait_at_call(self) -> int:
        """What a call that is made now must wait for, because of the execution mode or an expected error.

        A handler inside the traced code cannot catch an op's error, so the call raises it, rather than give the result
        of the wrong branch.
        """
        errors = (*self._program.errors, *errstate_errors(current_errstate()), *warning_errors())
        is_blocking = self.runtime.is_blocking
        if not (errors or self._program.expects_error or is_blocking) or not may_block(self.runtime, current_scope()):
            return _NOTHING
        if is_blocking or (errors and is_caught(errors)):
            return _EVERYTHING
        return _EFFECTS if self._program.expects_error else _NOTHING

    def conclude(self, results: list[Value], wait: int) -> None:
        """Do that wait, for a call that was just enqueued."""
        after_call(results)
        if wait != _NOTHING and not self.runtime.is_blocking:
            block_on(all_computed(results if wait == _EVERYTHING else results[-1:]), None, REASON, REMEDY)

    def warn(self) -> None:
        for origin, text in self._program.warnings:
            warn_at(origin.site_in(current_environment()), text, PlacementWarning)

    def enqueue(self, arguments: Sequence[Value], wait: int, into: list[Value] | None = None) -> list[Value]:
        """Never waits. Gives the results, the variables' next values, and a value that settles when all has ended."""
        scope = current_scope()
        if scope.tracer is not None:  # one that has finished, or that this code has interrupted
            with changed_scope(tracer=None):
                return self.enqueue(arguments, wait, into)
        operands = [arguments[position] for position in self._used]
        plan = self._plan if wait == _NOTHING or self._program.pure else self._checked_plan(wait)
        with CALL_LOCK:
            states = {variable: variable._current() for variable in self._variables}
            operands += [*states.values(), *self._operands]
            results = enqueue_routine(plan, operands, scope, limited=False, into=into)
            if self._assigned:
                olds = [states.get(variable) or variable._current() for variable in self._assigned]
                finals = _all_or_none(results[self._result_count : -1], scope)
                _commit(self._assigned, olds, [apply(STORE, [*pair])[0] for pair in zip(olds, finals, strict=True)])
        return results

    def _checked_plan(self, wait: int) -> Any:
        if wait not in self._checked_plans:
            routine = _CheckedFunction(self._program, self._constants, self._result_count, wait == _EVERYTHING)
            types = [result.type for result in self._program.results]
            self._checked_plans[wait] = routine_plan(self.runtime, self._plan.op.name, routine, types)
        return self._checked_plans[wait]

    def graph(self, parameter_names: Sequence[str]) -> Graph:
        drawing = Drawing()
        arguments = [
            drawing.source("Placeholder", symbol.type, name)
            for symbol, name in zip(self._parameters, parameter_names, strict=True)
        ]
        inputs = [arguments[position] for position in self._used]
        inputs += (drawing.source("Variable", variable._type()) for variable in self._variables)
        inputs += (drawing.source("Const", symbol.type) for symbol in self._program.inputs[len(inputs) :])
        names = drawing.program(self._program, inputs)[: self._result_count]
        for name, symbol in zip(names, self._program.results, strict=False):
            drawing.add("_Retval", [name], symbol.type.home, name="result")
        return drawing.graph


def _together(*finals: Any) -> Any:
    return finals


# Like a report, it is no work of its own: closing must not cancel it once the call has ended.
_TOGETHER = OpDef("join_assignments", _together, _together, outputs=1, pure=False, reports=True)


def _all_or_none(finals: list[Value], scope: Scope) -> list[Value]:
    """The same values, each of which fails if any does. They stay where they are, since no kernel reads them."""
    if len(finals) == 1:
        return finals
    host = finals[0].type.runtime.host
    plan = Plan(_TOGETHER, NO_ATTRS, host, host.pool, _together, tuple([final.type for final in finals]))
    plan.cost, plan.is_short = 0, True
    return enqueue(plan, finals, scope, False)


def _commit(variables: list[Variable], olds: list[Value], news: list[Value]) -> None:
    """The call lock lets in finalisers and signal handlers. Compiled, none can run between these two loops."""
    for position in range(len(variables)):
        if variables[position]._state is not olds[position]:
            raise RuntimeError(
                "a finaliser or a signal handler assigned a variable just as a traced call that assigns it was being "
                "enqueued. That update is kept, and the call has changed no variable: make the call again."
            )
    for position in range(len(variables)):
        variables[position]._state = news[position]


def store_all(variables: Sequence[Variable], finals: Sequence[Value]) -> None:
    """Inside a trace, give variables the values that a branch or a loop leaves."""
    for variable, final in zip(variables, finals, strict=True):
        variable._store(apply(STORE, [variable._current(), final])[0])
