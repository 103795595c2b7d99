"""A random generator whose draws are nodes, in call order."""

from __future__ import annotations

import copy
import functools
import inspect
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.random

from .._array.apply import apply, in_order, runtime_for
from .._array.array import Array, values
from .._array.keys import NUMBER_TYPES
from .._base.array_spec import holds_objects
from .._base.device_spec import HOST
from .._base.exception_handlers import is_caught
from .._base.op_def import NO_ATTRS, Attrs, OpDef
from .._base.thresholds import CHEAP
from .._handle.creation import adopt
from .._handle.fallback import call_numpy
from .._handle.handle import Handle, asarray, wrap
from .._ops.definitions import settled
from .._ops.one_node import can_defer, shape_of, without_handles
from .._placement.policy import DevicePolicy
from .._placement.scope import changed_scope, current_scope
from .._runtime.call_lock import CALL_LOCK
from .._runtime.runtime import Runtime
from .._runtime.waits import is_done
from .._scheduler.node import Value
from .._state.ops import STORE
from .._state.variable import Variable
from .._tracing.tracer import open_tracer
from ._draws import (
    DELIVER,
    DELIVER_OR_RAISE,
    DRAW_COST,
    REWIND,
    TURN,
    cost_of,
    draw_op,
    is_elementwise,
    result_of,
    written_by,
)
from ._lifting import Function, as_handles, is_small

_SETTINGS = ("axis", "dtype", "endpoint", "method", "replace", "shuffle", "size")


def _holders(generator: np.random.Generator) -> int:
    return sys.getrefcount(generator.bit_generator)


_OWN_HOLDERS = _holders(np.random.default_rng(0))


class Generator:
    """As NumPy's ``Generator``, with handles for arguments and results.

    NumPy's own generator holds the state. A variable orders the draws: each takes its value, and makes the next. So a
    traced function, which reads and assigns that variable, takes its place in the order at every call.
    """

    __module__ = "asyncexec.numpy.random"

    def __init__(self, bit_generator: np.random.BitGenerator) -> None:
        self._numpy = np.random.Generator(bit_generator)
        self._turns: tuple[Variable, ...] = ()  # one for each executor that it has drawn on

    @property
    def bit_generator(self) -> np.random.BitGenerator:
        """Waits for the draws so far."""
        self._wait()
        return self._numpy.bit_generator

    _bit_generator = bit_generator  # SciPy reads this

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """For SciPy's and pandas' ``isinstance``. A subclass would let compiled code draw out of turn."""
        return np.random.Generator

    def bytes(self, length: int) -> Any:
        self._wait()
        return self._numpy.bytes(length)

    def spawn(self, n_children: int) -> list[Generator]:
        return [Generator(child) for child in self._numpy.bit_generator.spawn(n_children)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (copy.deepcopy(self.bit_generator),)

    def __repr__(self) -> str:
        return str(self._numpy)

    def _is_idle(self) -> bool:
        for turn in self._turns:
            if not is_done(turn._state):
                return False
        return open_tracer() is None

    def _wait(self, besides: Runtime | None = None) -> None:
        if besides is None and open_tracer() is not None:
            raise TypeError("traced code can draw only arrays of numbers, text or dates from a generator, as handles")
        for turn in self._turns:
            if turn._type().runtime is not besides and not is_done(turn._state):
                wrap(turn._state).resolve()

    def _draw(self, name: str, arguments: dict[str, Any]) -> Any:
        arguments = {key: settled(item) if key in _SETTINGS else item for key, item in arguments.items()}
        written = written_by(name, arguments)
        target = arguments[written] if written else None
        if (written and not isinstance(target, Handle)) or not can_defer(arguments):
            return self._draw_now(name, arguments)
        handles: list[Array] = []
        template = {key: without_handles(item, handles) for key, item in arguments.items()}
        if not handles:
            dtype = result_of(name, arguments)[1]
            if (dtype is not None and holds_objects(dtype)) or (self._is_idle() and cost_of(name, arguments) <= CHEAP):
                return self._draw_now(name, arguments)
            _check(name, arguments)
        # Whoever else holds the bit generator may use it next, and must find the draw done.
        if _holders(self._numpy) > _OWN_HOLDERS and open_tracer() is None:
            return self._draw_now(name, arguments)
        inputs = values(*handles)
        is_expected = handles and not written and is_caught([ValueError])
        with changed_scope(policy=DevicePolicy.SILENT):
            drawn = self._in_turn(draw_op(name), inputs, {"arguments": template})
            result = wrap(apply(DELIVER_OR_RAISE if is_expected else DELIVER, [*inputs, drawn])[0])
        if target is None:
            return asarray(result)
        target[...] = result
        return None if name == "shuffle" else target

    def _draw_now(self, name: str, arguments: dict[str, Any]) -> Any:
        self._wait()
        method = getattr(self._numpy, name)
        if name == "shuffle":
            return method(**arguments) if type(arguments["x"]) is list else call_numpy(method, (), arguments, True)
        return _as_result(call_numpy(method, (), arguments), [*arguments.values()])

    def _in_turn(self, op: OpDef, inputs: Sequence[Any], attrs: Attrs = NO_ATTRS) -> Value:
        tracer = open_tracer()
        runtime = runtime_for(op, list(inputs), current_scope()) if tracer is None else tracer.runtime
        self._wait(besides=runtime)
        turn = self._turn_on(runtime)

        def step(before: Value) -> tuple[Value, Value]:
            after, drawn = apply(op, [before, self._numpy, *inputs], attrs)
            return apply(STORE, [before, after])[0], drawn

        return in_order(runtime, lambda: [turn._advance(step)])[0]

    def _turn_on(self, runtime: Runtime) -> Variable:
        def find() -> Variable | None:
            return next((turn for turn in self._turns if turn._type().runtime is runtime), None)

        if (turn := find()) is None:
            with changed_scope(runtime=runtime, tracer=None):
                made = Variable(TURN, device=HOST)
            with CALL_LOCK:
                if (turn := find()) is None:
                    self._turns = (*(old for old in self._turns if not old._type().runtime.stopped), turn := made)
        return turn


def _as_result(result: Any, given: Any = ()) -> Any:
    if type(result) in (bool, int, float):
        result = np.asarray(result)[()]
    return asarray(result)[()] if isinstance(result, np.character) else as_handles(result, given)


def _check(name: str, arguments: dict[str, Any]) -> None:
    """Raise now what NumPy would for these parameters, if that is cheap."""
    if is_elementwise(name) and not any(shape_of(item) for key, item in arguments.items() if key != "size"):
        getattr(np.random.default_rng(0), name)(**arguments | {"size": 1})


def _method(name: str) -> Function:
    original = getattr(np.random.Generator, name)
    signature = inspect.signature(original)
    names = list(signature.parameters)[1:]
    size_at = names.index("size") if is_elementwise(name) else None

    def draw(self: Generator, /, *args: Any, **kwargs: Any) -> Any:
        if size_at is not None and kwargs.keys() <= {"size"} and NUMBER_TYPES.issuperset(map(type, args[:size_at])):
            size = args[size_at] if len(args) == size_at + 1 else kwargs.get("size")
            if len(args) <= size_at + 1 and is_small(() if size is None else size, DRAW_COST) and self._is_idle():
                result = original(self._numpy, *args, **kwargs)
                return adopt(result) if type(result) is np.ndarray else _as_result(result)
        arguments = signature.bind(self, *args, **kwargs).arguments
        del arguments["self"]
        return self._draw(name, arguments)

    return functools.wraps(original, assigned=("__name__", "__qualname__", "__doc__"))(draw)


for _name in dir(np.random.Generator):
    if not _name.startswith("_") and not hasattr(Generator, _name):
        setattr(Generator, _name, _method(_name))


def default_rng(seed: Any = None) -> Generator:
    """As NumPy's, and the generator's methods take and give handles."""
    if isinstance(seed, Generator):
        return seed
    made = Generator(np.random.default_rng(settled(seed)).bit_generator)
    is_seeded = seed is not None and not isinstance(seed, np.random.Generator | np.random.BitGenerator)
    if is_seeded and open_tracer() is not None:  # each call of the function would make it anew
        made._in_turn(REWIND, [made._numpy.bit_generator.state])
    return made
