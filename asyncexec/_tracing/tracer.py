"""Recording the calls that Python code makes on stand-ins."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import Any
from weakref import ref

import numpy as np

from .._array.apply import apply
from .._array.array import Array, values
from .._array.data_errors import errstate_errors, warning_errors
from .._array.storage import Storage
from .._array.transfers import move
from .._array.watches import Watch
from .._base import trees
from .._base.call_site import user_site
from .._base.device_spec import DeviceSpec
from .._base.environment import Environment, current_environment
from .._base.exception_handlers import is_caught, is_discarded
from .._base.numpy_warnings import current_errstate
from .._base.op_def import Attrs, OpDef
from .._handle.handle import Handle, wrap
from .._placement.scope import Scope, current_scope, enter_scope, leave_scope
from .._runtime.call_lock import CALL_LOCK
from .._runtime.plan import ArrayType
from .._runtime.runtime import Runtime
from .._scheduler.node import Value, next_node_id
from .._state.variable import Variable
from .interruptions import Interruptions
from .placer import Action, Body, Move, Placer, UnplannedCall
from .program import Origin, PlannedCall, is_symbol, stand_in, symbol

# A variable is not among them: it is passed on as itself.
ARRAYS = (Handle, np.ndarray)


class Tracer:
    """Takes the place of the runtime while one callable runs. ``outer`` traces the code around a branch or a loop.

    Its methods take stand-ins, symbols and real values alike.
    """

    def __init__(self, runtime: Runtime, what: str, outer: Tracer | None = None, watch: Watch | None = None) -> None:
        self.runtime = runtime
        self.sets_context = False
        self.parameters: list[Value] = []
        self.captured: dict[Value, Value] = {}  # for each value from outside, its symbol
        self.loaded: dict[Variable, Value] = {}  # the symbols of variables' values on entry
        self.stored: dict[Variable, Value] = {}  # and now
        self.arguments: set[Storage | None] = set()  # the code may not write them
        self._what = what
        self._outer = outer
        self._watch = watch
        self._start = next_node_id()
        self._interruptions: Interruptions | None = None  # set while the code runs
        self._placer = Placer(runtime)
        self._calls: list[UnplannedCall | PlannedCall] = []
        self._symbols: dict[int, Value] = {}  # by the id that each shares with its stand-ins
        self._stand_ins: list[ref[Value]] = []
        self._sources: list[Value] = []  # the real values behind its inputs
        self._context = dict(copy_context().items())
        self._environment: Environment = current_environment() if self._outer is None else self._outer._environment
        self._rules: dict[str, Scope] = {}

    @property
    def is_open(self) -> bool:
        """Whether the code that asks is being traced."""
        return self._is_open()

    def _is_open(self) -> bool:
        return self._interruptions is not None and not self._interruptions.is_inside_one()

    def run(self, function: Callable[[], Any]) -> Any:
        outer = self._outer
        token = enter_scope(tracer=self)
        try:
            self._interruptions = Interruptions(sys._getframe()) if outer is None else outer._interruptions
            return function()
        finally:
            self._interruptions = None
            self.arguments.clear()
            leave_scope(token)

    def parameter(self, value: Value) -> Handle:
        """A handle that stands for ``value``, and for each that later takes its place."""
        self.parameters.append(self._new_input(value))
        return self.argument(self._stand_in(self.parameters[-1]))

    def argument(self, value: Value) -> Handle:
        """A handle that the traced code may not write."""
        handle = wrap(value)
        with CALL_LOCK:
            self.arguments.add(handle._as_path().storages[0])
        return handle

    def symbol_for(self, value: Value) -> Value:
        found = self._symbols.get(value.node_id) if is_symbol(value) else None
        if found is not None:
            found.type = value.type  # a write may have made a scalar of it
            return found
        found = self.captured.get(value)
        if found is None:
            outer = self._outer
            found = self.captured[value] = self._new_input(value if outer is None else outer.symbol_for(value))
            if self._watch is not None and value.node_id < self._start:
                self._watch.add([value])
        return found

    def live_stand_ins(self) -> list[Value]:
        """Those that the code has returned, or stored anywhere, and that have no node yet."""
        live = []
        for reference in self._stand_ins:
            value = reference()
            if value is not None and is_symbol(value):
                live.append(value)
        return live

    def forget_effects(self) -> list[Value]:
        """Drop the impure steps, all that depends on them, and the assignments. Gives the stand-ins that remain."""
        lost: set[Value] = set()
        steps = []
        for step in self._placer.steps:
            if not step.has_effect() and lost.isdisjoint([item for item in step.operands if type(item) is Value]):
                steps.append(step)
            else:
                lost.update(step.outputs)
        self._placer.steps, self.stored = steps, {}
        return [value for value in self.live_stand_ins() if self._symbols[value.node_id] not in lost]

    def add(self, action: Action, operands: Sequence[Any]) -> list[Value]:
        given = self._symbols_for(operands)
        origin = self._origin(current_scope())
        results = action.place(self._placer, given, origin)
        if results != given:
            self._calls.append(UnplannedCall(action, given, results, origin))
        return [self._stand_in(result) for result in results]

    def body(self, inputs: Sequence[Value], results: Sequence[Value]) -> Body:
        latest = [self._symbols.get(result.node_id, result) for result in results]
        return Body(self.runtime, inputs, self._calls, self._placer.steps, latest)

    def _symbols_for(self, operands: Sequence[Any]) -> list[Any]:
        return [self.symbol_for(operand) if type(operand) is Value else operand for operand in operands]

    def _stand_in(self, original: Value) -> Value:
        self._symbols[original.node_id] = original
        value = stand_in(original)
        self._stand_ins.append(ref(value))
        return value

    def _new_input(self, value: Value) -> Value:
        if self._outer is None:
            if is_symbol(value):
                raise value.failure.retrieve()  # type: ignore[union-attr]
            if is_bound_elsewhere(value, self.runtime):
                self._move_to(value.type.runtime)
            self._sources.append(value)
        elif self.runtime is not self._outer.runtime:
            self._move_to(self._outer.runtime)
        return self._new_symbol(value.type)

    def _new_symbol(self, array_type: ArrayType) -> Value:
        made = symbol(self._own_type(array_type))
        self._symbols[made.node_id] = made
        return made

    def _own_type(self, array_type: ArrayType) -> ArrayType:
        if array_type.runtime is self.runtime:
            return array_type
        host = self.runtime.host
        return host.array_type(array_type.shape, array_type.dtype, pinned=array_type.pinned, scalar=array_type.scalar)

    def _move_to(self, runtime: Runtime) -> None:
        """The code uses a variable or a pending value of another executor, so all is planned again for that one.

        Running the code again would be simpler, but would repeat its side effects.
        """
        if self._outer is not None and self._outer.runtime is not runtime:
            self._outer._move_to(runtime)
        if self.loaded or [value for value in self._sources if is_bound_elsewhere(value, runtime)]:
            raise ValueError(
                f"{self._what} uses arrays of two executors that are pending, off the host or variables. "
                "Wait for those of one executor, and bring them to the host, first."
            )
        if runtime.closed and not current_scope().in_kernel():
            raise runtime.closed_error()
        self.runtime, self._placer = runtime, Placer(runtime)
        renamed = {}
        for value in (*self.parameters, *self.captured.values()):
            value.type = self._own_type(value.type)
            renamed[value] = value
        self._calls = self._placer.place_again(self._calls, renamed)
        for key, old in list(self._symbols.items()):
            new = renamed.get(old, old)
            self._symbols[key] = self._symbols[new.node_id] = new
            old.type = new.type
        for value in self.live_stand_ins():
            value.type = self._symbols[value.node_id].type

    def _origin(self, scope: Scope) -> Origin:
        context: tuple[Any, ...] = ()
        for variable, value in copy_context().items():
            if value is not scope and self._context.get(variable, self) is not value:
                context += ((variable, value),)
        tracer: Tracer | None = self
        while context and tracer is not None:
            tracer.sets_context = True
            tracer = tracer._outer
        rules = self._rules.get(scope.rules)
        if rules is None:
            rules = self._rules[scope.rules] = Scope(request=scope.request, policy=scope.policy)
        site = user_site()
        has_own_filters = site[3] is not self._environment and not self._environment.has_warnings_in_force()
        return Origin(rules, site, has_own_filters, context)

    # The hooks. A task that the traced code has started, or code that interrupts it, also finds this tracer.

    def record(self, op: OpDef, operands: list[Any], attrs: Attrs, scope: Scope) -> list[Value]:
        if not self._is_open():
            return _untraced(apply, op, operands, attrs)  # type: ignore[no-any-return]
        given = self._symbols_for(operands)  # first, since it may change the placer
        step = self._placer.apply(op, given, attrs, self._origin(scope))
        if step.plan.raises is not None:
            errors = step.plan.raises + errstate_errors(current_errstate()) + warning_errors()
            if errors and self._interruptions is not None:
                step.origin.expects_error = is_discarded() or is_caught(errors, self._interruptions.entry)
        self._calls.append(step)
        return [self._stand_in(output) for output in step.outputs]

    def record_move(self, value: Value, request: DeviceSpec, name: str, otherwise_to_host: bool, scope: Scope) -> Value:
        if not self._is_open():
            return _untraced(move, value, request, name, otherwise_to_host)  # type: ignore[no-any-return]
        [moved] = self.add(Move(request, name, otherwise_to_host), [value])
        return value if moved.node_id == self.symbol_for(value).node_id else moved

    def note_read(self, storages: Sequence[Storage]) -> None:
        """The code takes their data, as ``item`` does, which then reach the trace as constants."""
        if self._outer is not None:
            self._outer.note_read(storages)
        elif self._watch is not None and self._is_open():
            for storage in storages:
                if storage.value is None or not is_symbol(storage.value):
                    self._watch.note_read(storage)

    def check_write(self, base: Storage) -> None:
        if not self._is_open():
            return
        if base in self.arguments:
            raise TypeError(
                f"{self._what} writes to an argument, which traced code cannot change. Make a new array (x = x + 1), "
                "or write to x.copy(), and return that."
            )
        if base.node_id < self._start:
            raise TypeError(
                f"{self._what} writes to an array that was made outside it, which traced code cannot change. "
                "Write to a copy() and return that, or keep the state in an ae.Variable."
            )

    def load_variable(self, variable: Variable) -> Value:
        if not self._is_open():
            return variable._state
        if variable not in self.loaded:
            if variable._type().runtime is not self.runtime:
                self._move_to(variable._type().runtime)
            self.loaded[variable] = self._new_symbol(variable._type())
        return self._stand_in(self.stored.get(variable) or self.loaded[variable])

    def store_variable(self, variable: Variable, value: Value) -> None:
        if self._is_open():
            self.stored[variable] = self.symbol_for(value)
        else:
            variable._state = value


def base_of(handle: Handle) -> Storage | None:
    """The storage that it is, or is a view of. A scalar has none."""
    return handle._storage if handle._path is None else handle._path.storages[0]


def _untraced(function: Callable[..., Any], *args: Any) -> Any:
    # In a context of its own: Python 3.11 crashes if a finaliser sets a variable in the middle of another such change.
    context = copy_context()
    context.run(enter_scope, tracer=None)
    return context.run(function, *args)


def open_tracer() -> Tracer | None:
    tracer: Tracer | None = current_scope().tracer
    return tracer if tracer is not None and tracer._is_open() else None


def is_bound_elsewhere(value: Value, runtime: Runtime) -> bool:
    array_type = value.type
    return array_type.runtime is not runtime and not (array_type.portable and value.pending_cell() is None)


def holds_no_handle(item: Any) -> bool:
    """Such a dataclass is settings or a model, and reaches the traced code as it is."""
    return trees.is_dataclass(item) and not trees.find(item, Handle)


def value_of(item: Array | np.ndarray[Any, Any]) -> Value:
    return values(item.read() if isinstance(item, Variable) else item)[0]
