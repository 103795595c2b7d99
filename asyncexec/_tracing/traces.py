"""A traced function for one set of inputs, and its calls."""

from __future__ import annotations

import enum
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._array.apply import after_call, apply, in_order
from .._array.watches import Watch
from .._base.device_spec import Device, DeviceSpec
from .._handle.handle import wrap
from .._placement.scope import changed_scope, current_scope
from .._runtime.runtime import Runtime
from .._scheduler.node import Value
from .._state.ops import STORE
from .._state.variable import Variable
from .drawing import Drawing
from .graph import Graph
from .program import Canvas, PlannedCall, Program, Routine, Runner, Stages
from .replay import enqueue_routine, routine_plan
from .tracer import OtherRuntime, Tracer, is_array, is_bound_elsewhere, value_of
from .trees import TreePath, label, map_tree

# What a function may return besides arrays. Any other object could hide a traced value, or change between calls.
_CONSTANTS = (type(None), numbers.Number, str, bytes, np.generic, np.dtype, type, enum.Enum, range, slice)
_PASSED_ON = (*_CONSTANTS, Device, DeviceSpec, Variable)


class _Function(Routine):
    def __init__(self, program: Program, constants: Sequence[Value]) -> None:
        self.programs = [program]
        self._constants = constants

    def run(self, replay: Runner, values: list[Value]) -> Stages:
        values += self._constants
        return replay.run(self.programs[0], values)

    def draw(self, drawing: Canvas, inputs: list[str], step: PlannedCall) -> list[str]:
        return drawing.program(self.programs[0], inputs)


class _Output:
    """Stands in a function's result for one of its arrays."""

    __slots__ = ("position",)

    def __init__(self, position: int) -> None:
        self.position = position


class Trace:
    """``code(tracer)`` makes its parameters and runs the function. Without ``is_kept`` the trace is called once."""

    def __init__(self, runtime: Runtime, name: str, code: Callable[[Tracer], Any], is_kept: bool) -> None:
        self.runtime = runtime
        self.last_use = 0
        self.watch = Watch()
        tracer = Tracer(runtime, name, watch=self.watch if is_kept else None)
        results: list[Value] = []
        self._template = tracer.run(lambda: _template_of(name, code(tracer), tracer, results))
        self.sets_context = tracer.sets_context
        self._result_count = len(results)
        self._variables, self._assigned = list(tracer.loaded), list(tracer.stored)
        results += tracer.stored.values()
        steps = tracer.body((), ()).steps

        # The call waits only for what it uses, and what is captured and computed costs it nothing.
        unused = Program.of([*tracer.parameters, *tracer.captured.values()], steps, results).unused
        self._parameters = tracer.parameters
        self._used = [position for position, symbol in enumerate(tracer.parameters) if symbol not in unused]
        captured = [value for value, symbol in tracer.captured.items() if symbol not in unused]
        constants = dict.fromkeys(value for value in captured if is_kept and value.data is not None)
        self._captured = [value for value in captured if value not in constants]
        inputs = [
            *(tracer.parameters[position] for position in self._used),
            *tracer.loaded.values(),
            *(tracer.captured[value] for value in (*self._captured, *constants)),
        ]
        self._program = Program.of(inputs, steps, results)
        self._warnings = list(self._program.warnings())
        routine = _Function(self._program, list(constants))
        self._plan = routine_plan(runtime, name, routine, [result.type for result in results])
        if is_kept:
            self.watch.add(captured)

    def accepts(self, arguments: Sequence[Value]) -> bool:
        """Whether it can run with these, which have the types that it was traced for."""
        return not (self.watch.written or self.runtime.closed) and not any(
            is_bound_elsewhere(value, self.runtime) for value in arguments
        )

    def __call__(self, arguments: Sequence[Value]) -> Any:
        for origin, text in self._warnings:
            origin.warn(text)
        operands = [arguments[position] for position in self._used]
        if current_scope().tracer is None:
            results = self._launch(operands)
        else:
            with changed_scope(tracer=None):  # a finished one
                results = self._launch(operands)
        handles = [wrap(value) for value in results[: self._result_count]]
        return map_tree(lambda path, leaf: handles[leaf.position] if type(leaf) is _Output else leaf, self._template)

    def _launch(self, operands: list[Value]) -> Sequence[Value]:
        def steps() -> list[Value]:
            operands.extend(variable._current() for variable in self._variables)
            operands.extend(self._captured)
            results = enqueue_routine(self._plan, operands, current_scope())
            store_all(self._assigned, results[self._result_count : -1])
            return results

        if self._variables:
            return in_order(self.runtime, steps)
        results = steps()
        after_call(results)
        return results

    def graph(self, parameter_names: Sequence[str]) -> Graph:
        drawing = Drawing()
        arguments = [
            drawing.source("Placeholder", symbol.type, name)
            for symbol, name in zip(self._parameters, parameter_names, strict=True)
        ]
        inputs = [arguments[position] for position in self._used]
        inputs += (drawing.source("Variable", variable._type()) for variable in self._variables)
        inputs += (drawing.source("Const", symbol.type) for symbol in self._program.inputs[len(inputs) :])
        for name, symbol in zip(drawing.program(self._program, inputs)[: self._result_count], self._program.results):  # noqa: B905
            drawing.add("_Retval", [name], symbol.type.home, name="result")
        return drawing.graph


def trace(runtime: Runtime, name: str, code: Callable[[Tracer], Any], is_kept: bool) -> Trace:
    """Trace on ``runtime``, or on the executor of a variable or pending handle that the code turns out to use."""
    for _ in range(2):
        if runtime.closed and not current_scope().in_kernel():
            raise runtime.closed_error()
        try:
            return Trace(runtime, name, code, is_kept)
        except OtherRuntime as other:
            runtime = other.runtime
    raise ValueError(
        f"{name} uses arrays of two executors that are pending, off the host or variables. "
        "Wait for those of one executor, and bring them to the host, first."
    )


def store_all(variables: Sequence[Variable], finals: Sequence[Value]) -> None:
    """Give variables the values that a routine leaves. If it is cancelled they stay as they were."""
    for variable, final in zip(variables, finals, strict=True):
        variable._store(apply(STORE, [variable._current(), final])[0])


def _template_of(name: str, result: Any, tracer: Tracer, symbols: list[Value]) -> Any:
    outputs: dict[int, _Output] = {}

    def take(path: TreePath, leaf: Any) -> Any:
        if isinstance(leaf, _PASSED_ON):
            return leaf
        if not is_array(leaf):
            raise TypeError(
                f"{name} returns an object of type {type(leaf).__name__} as {label('result', path)}. A traced "
                "function returns arrays, numbers, strings and None, in nested tuples, lists, dicts and dataclasses."
            )
        if id(leaf) not in outputs:
            outputs[id(leaf)] = _Output(len(symbols))
            symbols.append(tracer.symbol_for(value_of(leaf)))
        return outputs[id(leaf)]

    return map_tree(take, result)
