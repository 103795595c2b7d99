"""Recording the calls that Python code makes on symbols."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextvars import copy_context
from typing import Any, TypeVar

import numpy as np

from .._array.apply import apply
from .._array.array import Array, values
from .._array.keys import snapshot_attribute
from .._array.storage import Storage
from .._array.transfers import move
from .._array.watches import Watch
from .._base.call_site import user_frame
from .._base.device_spec import DeviceSpec
from .._base.op_def import Attrs, OpDef
from .._handle.handle import Handle, wrap
from .._placement.scope import Scope, changed_scope, current_scope, enter_scope
from .._runtime.call_lock import CALL_LOCK
from .._runtime.plan import ArrayType
from .._runtime.runtime import Runtime
from .._scheduler.node import Value, next_node_id
from .._state.variable import Variable
from .interruptions import Interruptions
from .placer import Action, Apply, Body, Call, Move, Placer
from .program import Origin, is_symbol, symbol
from .trees import argument_members, map_tree

T = TypeVar("T")


class OtherRuntime(BaseException):
    """The code uses a value that belongs to another executor. No ``except Exception`` of the user's may catch this."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime


class Tracer:
    """Takes the place of the runtime while one callable runs. ``outer`` traces the code around a branch or a loop."""

    def __init__(self, runtime: Runtime, what: str, outer: Tracer | None = None, watch: Watch | None = None) -> None:
        self.runtime = runtime
        self._has_ended = False
        self._interruptions: Interruptions | None = None
        self.sets_context = False
        self.parameters: list[Value] = []
        self.captured: dict[Value, Value] = {}  # for each value from outside, its symbol
        self.loaded: dict[Variable, Value] = {}  # the symbols of variables' values on entry
        self.stored: dict[Variable, Value] = {}  # and now
        self._what = what
        self._outer = outer
        self._watch = watch
        self._start = next_node_id()
        self._placer = Placer(runtime)
        self._calls: list[Call] = []
        self._own: set[Value] = set()
        self._arguments: set[Storage] = set()
        self._context = copy_context()
        self._rules: dict[str, Scope] = {}

    @property
    def is_open(self) -> bool:
        """Whether the code that asks is being traced."""
        interruptions = self._interruptions
        return not self._has_ended and not (interruptions is not None and interruptions.is_inside_one())

    def run(self, function: Callable[[], Any]) -> Any:
        try:
            self._interruptions = (self._outer and self._outer._interruptions) or Interruptions(sys._getframe())
            with changed_scope(tracer=self):
                return function()
        finally:
            self._has_ended, self._interruptions = True, None

    def parameter(self, value: Value) -> Handle:
        """A handle that stands for ``value``, and for each that later takes its place."""
        self.parameters.append(self._new_input(value))
        return self._argument(self.parameters[-1])

    def arguments(self, tree: Any) -> Any:
        """``tree`` with a handle that the traced code may not write in place of each array."""
        return map_tree(
            lambda _, leaf: self._argument(value_of(leaf)) if is_array(leaf) else leaf, tree, argument_members
        )

    def _argument(self, value: Value) -> Handle:
        handle = wrap(value)
        with CALL_LOCK:
            self._arguments.add(handle._as_path().storages[0])
        return handle

    def symbol_for(self, value: Value) -> Value:
        if value in self._own:
            return value
        if value not in self.captured:
            if self._outer is not None:
                self.captured[value] = self._new_input(self._outer.symbol_for(value))
            else:
                self.captured[value] = self._new_input(value)
                if self._watch is not None and value.node_id < self._start:
                    self._watch.add([value])
        return self.captured[value]

    def _new_input(self, value: Value) -> Value:
        if self._outer is None and is_symbol(value):
            raise value.failure.retrieve()  # type: ignore[union-attr]
        if is_bound_elsewhere(value, self.runtime):
            raise OtherRuntime(value.type.runtime)
        return self._new_symbol(value.type)

    def _new_symbol(self, array_type: ArrayType) -> Value:
        if array_type.runtime is not self.runtime:
            array_type = self.runtime.host.array_type(
                array_type.shape, array_type.dtype, pinned=array_type.pinned, scalar=array_type.scalar
            )
        self._own.add(made := symbol(array_type))
        return made

    def add(self, action: Action, operands: Sequence[Any]) -> list[Value]:
        given = [self.symbol_for(operand) if type(operand) is Value else operand for operand in operands]
        origin = self._origin()
        results = action.place(self._placer, given, origin)
        self._calls.append(Call(action, given, tuple(results), origin))
        self._own.update(results)
        return results

    def _origin(self) -> Origin:
        scope, frame, entry = current_scope(), user_frame(), self._context
        context = tuple(
            (name, value)
            for name, value in copy_context().items()
            if value is not scope and (name not in entry or entry[name] is not value)
        )
        tracer: Tracer | None = self
        while context and tracer is not None:
            tracer.sets_context, tracer = True, tracer._outer
        if scope.rules not in self._rules:
            self._rules[scope.rules] = Scope(request=scope.request, policy=scope.policy)
        return Origin(self._rules[scope.rules], (frame.f_code, frame.f_lasti), frame.f_globals, context)

    def body(self, inputs: Sequence[Value], results: Sequence[Value]) -> Body:
        return Body(inputs, self._calls, self._placer.steps, results)

    # The hooks. A task that the traced code has started, or code that interrupts it, also finds this tracer.

    def record(self, op: OpDef, operands: list[Any], attrs: Attrs, scope: Scope) -> list[Value]:
        if not self.is_open:
            return _untraced(lambda: apply(op, operands, attrs))
        return self.add(Apply(op, snapshot_attribute(dict(attrs))), operands)

    def record_move(self, value: Value, request: DeviceSpec, name: str, otherwise_to_host: bool, scope: Scope) -> Value:
        if not self.is_open:
            return _untraced(lambda: move(value, request, name, otherwise_to_host))
        source = self.symbol_for(value)
        [moved] = self.add(Move(request, name, otherwise_to_host), [source])
        return value if moved is source else moved

    def check_write(self, base: Storage) -> None:
        if self.is_open and base in self._arguments:
            raise TypeError(
                f"{self._what} writes to an argument, which traced code cannot change. Make a new array (x = x + 1), "
                "or write to x.copy(), and return that."
            )
        if self.is_open and base.node_id < self._start:
            raise TypeError(
                f"{self._what} writes to an array that was made outside it, which traced code cannot change. "
                "Write to a copy() and return that, or keep the state in an ae.Variable."
            )

    def load_variable(self, variable: Variable) -> Value:
        if not self.is_open:
            return variable._state
        if variable not in self.loaded:
            if variable._type().runtime is not self.runtime:
                raise OtherRuntime(variable._type().runtime)
            self.loaded[variable] = self._new_symbol(variable._type())
        return self.stored.get(variable) or self.loaded[variable]

    def store_variable(self, variable: Variable, value: Value) -> None:
        if self.is_open:
            self.stored[variable] = value
        else:
            variable._state = value


def _untraced(call: Callable[[], T]) -> T:
    # In a context of its own: Python 3.11 crashes if a finaliser sets a variable in the middle of another such change.
    context = copy_context()
    context.run(enter_scope, tracer=None)
    return context.run(call)


def open_tracer() -> Tracer | None:
    tracer: Tracer | None = current_scope().tracer
    return tracer if tracer is not None and tracer.is_open else None


def is_bound_elsewhere(value: Value, runtime: Runtime) -> bool:
    array_type = value.type
    return array_type.runtime is not runtime and not (array_type.portable and value.pending_cell() is None)


def is_array(item: Any) -> bool:
    """A variable is not: it is passed on as itself."""
    return isinstance(item, Handle | np.ndarray)


def value_of(item: Array | np.ndarray[Any, Any]) -> Value:
    return values(item.read() if isinstance(item, Variable) else item)[0]
