"""``cond`` and ``while_loop``: tracing their callables, and checking that those agree."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._array.apply import runtime_for
from .._array.array import Array
from .._array.transfers import move
from .._base.array_spec import describe
from .._base.device_spec import as_device_spec
from .._base.op_def import OpDef
from .._handle.handle import Handle, wrap
from .._placement.scope import current_scope
from .._runtime.plan import ArrayType
from .._scheduler.node import Value, next_node_id
from .._state.variable import Variable
from . import branches, loops
from .placer import Body, check_predicate
from .program import symbol
from .surroundings import Surroundings
from .tracer import Tracer, open_tracer, value_of
from .traces import store_all, trace
from .trees import TreePath, argument_members, comparable, filled, label, leaves, outline

_NUMBERS = (int, float, complex, np.number, np.bool_, np.datetime64)


def cond(pred: Any, true_fn: Callable[..., Any], false_fn: Callable[..., Any], *operands: Any) -> Any:
    """``true_fn(*operands)`` if the boolean scalar ``pred`` is true, else ``false_fn(*operands)``, without waiting.

    Both are traced, and must give the same shapes and dtypes. Only the branch that is taken runs.
    """
    _check_callables(cond, true_fn=true_fn, false_fn=false_fn)
    outer = open_tracer()
    if outer is None:
        return _as_one_call(cond, pred, true_fn, false_fn, *operands)
    predicate = _predicate(outer, pred, branches.PREDICATE)
    operands = outer.arguments(operands)  # one snapshot for both branches

    def run(name: str, branch: Callable[..., Any]) -> tuple[Tracer, _Arrays]:
        tracer, what = Tracer(outer.runtime, f"the {name} of cond", outer), f"{name}()"
        return tracer, tracer.run(lambda: _Arrays.of(tracer, branch(*tracer.arguments(operands)), what).symbols(tracer))

    (first, true), (second, false) = run("true_fn", true_fn), run("false_fn", false_fn)
    false = false.like(true, "the branches of cond must agree")
    shared = _Shared([first, second])
    bodies = [shared.body(first, true.values), shared.body(second, false.values)]
    results = outer.add(branches.Cond(bodies, [true.literals, false.literals]), [*shared.operands(), predicate])
    store_all(shared.assigned, results[len(true.values) :])
    return true.with_handles([wrap(result) for result in results])


def while_loop(cond_fn: Callable[[Any], Any], body_fn: Callable[[Any], Any], state: Any) -> Any:
    """``while cond_fn(state): state = body_fn(state)``, without waiting. Gives the last state.

    Both are traced once. The state may be nested tuples, lists, dicts and dataclasses, and keeps its shapes and
    dtypes.
    """
    _check_callables(while_loop, cond_fn=cond_fn, body_fn=body_fn)
    outer = open_tracer()
    if outer is None:
        surroundings = Surroundings(cond_fn, body_fn)
        last = _as_one_call(while_loop, cond_fn, body_fn, state)
        surroundings.warn_of_draws("while_loop", "turn")
        return last
    first = _Arrays.of(outer, state, "state").symbols(outer).with_scalars_beside_arrays()

    def given_state(tracer: Tracer) -> Any:
        return first.with_handles([tracer.parameter(value) for value in first.values])

    tester = Tracer(outer.runtime, "the cond_fn of while_loop", outer)
    predicate = tester.run(lambda: _predicate(tester, cond_fn(given_state(tester)), loops.PREDICATE))
    turner = Tracer(outer.runtime, "the body_fn of while_loop", outer)
    following = turner.run(lambda: _Arrays.of(turner, body_fn(given_state(turner)), "body_fn()").symbols(turner))
    following = following.like(first, "the state of while_loop must keep its form", is_next=True)

    shared = _Shared([tester, turner])
    count, carried = len(first.values), len(first.values) + len(shared.assigned)
    test, body = shared.body(tester, tester.parameters), shared.body(turner, following.values)
    test = test._replace(results=[*test.results, *test.inputs[carried:], predicate])
    body = body._replace(results=[*body.results, *body.inputs[carried:]])
    loop = loops.WhileLoop(test, body, count, carried, first.literals, following.literals)
    results = outer.add(loop, [*first.values, *shared.operands()])
    store_all(shared.assigned, results[count:])
    return first.with_handles([wrap(result) for result in results])


def _check_callables(caller: Callable[..., Any], **callables: Any) -> None:
    for name, given in callables.items():
        if not callable(given):
            raise TypeError(f"the {name} of {caller.__name__} must be a function, not {type(given).__name__}")


def _as_one_call(caller: Callable[..., Any], *args: Any) -> Any:
    """Outside a function, control flow is a trace of its own."""
    given = [leaf._current() for leaf in leaves(args, argument_members).values() if isinstance(leaf, Handle)]
    runtime = runtime_for(OpDef(caller.__name__, caller, caller), given, current_scope())
    return trace(runtime, caller.__name__, lambda tracer: caller(*args), is_kept=False)(())


def _value(tracer: Tracer, leaf: Any, what: str) -> Value:
    if isinstance(leaf, Array | np.ndarray):
        return value_of(leaf)
    if not isinstance(leaf, _NUMBERS) or (array := np.array(leaf)).dtype.hasobject:
        raise TypeError(f"{what} must be an array or a number that NumPy can hold, not {type(leaf).__name__}")
    return Value(next_node_id(), tracer.runtime.host.array_type((), array.dtype, scalar=True), array[()])


def _predicate(tracer: Tracer, pred: Any, what: str) -> Value:
    if not isinstance(pred, (Array, np.ndarray, *_NUMBERS)):
        raise TypeError(f"{what} must be a boolean scalar, not {type(pred).__name__}")
    value = tracer.symbol_for(_value(tracer, pred, what))
    check_predicate(what, value.type.shape, value.type.dtype)
    return value


class _Arrays(NamedTuple):
    """A tree of arrays, flattened."""

    name: str
    outline: Any
    paths: list[TreePath]
    values: list[Value]
    literals: frozenset[int]  # those that were Python or NumPy scalars, whose copies no policy refuses

    @classmethod
    def of(cls, tracer: Tracer, tree: Any, name: str) -> _Arrays:
        found = {path: leaf for path, leaf in leaves(tree).items() if leaf is not None}
        values = [_value(tracer, leaf, label(name, path)) for path, leaf in found.items()]
        literals = frozenset(index for index, leaf in enumerate(found.values()) if isinstance(leaf, _NUMBERS))
        return cls(name, outline(tree), list(found), values, literals)

    def symbols(self, tracer: Tracer) -> _Arrays:
        return self._replace(values=[tracer.symbol_for(value) for value in self.values])

    def with_handles(self, handles: Sequence[Handle]) -> Any:
        return filled(self.outline, dict(zip(self.paths, handles, strict=False)))

    def with_scalars_beside_arrays(self) -> _Arrays:
        """A counter goes to the state's device, so that using it there needs no copy."""
        pinned = (as_device_spec(value.type.home.device) for value in self.values if value.type.pinned)
        request = current_scope().request or next(pinned, None)
        if request is None:
            return self
        values = [
            move(value, request, "while_loop") if index in self.literals and _is_numeric(value.type) else value
            for index, value in enumerate(self.values)
        ]
        return self._replace(values=values)

    def like(self, model: _Arrays, rule: str, is_next: bool = False) -> _Arrays:
        """In the order of ``model``, whose dicts may list their keys otherwise. Raises if the two differ."""
        if comparable(self.outline) != comparable(model.outline):
            raise TypeError(f"{rule}, but {model.name} is {model.outline!r} and {self.name} is {self.outline!r}")
        positions = {path: position for position, path in enumerate(self.paths)}
        order = [positions[path] for path in model.paths]
        for index, (path, position) in enumerate(zip(model.paths, order, strict=True)):
            old, new = model.values[index].type, self.values[position].type
            if _differ(old.shape, new.shape, is_next) or _differ(old.dtype, new.dtype, is_next):
                is_literal = index in model.literals or position in self.literals
                raise TypeError(
                    f"{rule}, but {label(model.name, path)} is {describe(old.shape, old.dtype)} and "
                    f"{label(self.name, path)} is {describe(new.shape, new.dtype)}"
                    + (". Give a scalar its dtype, as in np.float32(0)." if is_literal and not new.shape else "")
                )
        literals = frozenset(index for index, position in enumerate(order) if position in self.literals)
        return model._replace(name=self.name, values=[self.values[position] for position in order], literals=literals)


def _is_numeric(array_type: ArrayType) -> bool:
    return array_type.dtype is not None and array_type.dtype.kind in "biufc"


def _differ(old: object, new: object, is_next: bool) -> bool:
    """What the data decide agrees with anything, unless a loop's body was traced for one known fact."""
    if old is None:
        return False
    return is_next if new is None else old != new


class _Shared:
    """The variables and captured values of a branch's or a loop's two callables, which both bodies take."""

    def __init__(self, tracers: Sequence[Tracer]) -> None:
        assigned = {variable: None for tracer in tracers for variable in tracer.stored}
        self.assigned: list[Variable] = list(assigned)
        self._variables = list(assigned | {variable: None for tracer in tracers for variable in tracer.loaded})
        self._captured = {value: own.type for tracer in tracers for value, own in tracer.captured.items()}

    def operands(self) -> list[Value]:
        return [*(variable._current() for variable in self._variables), *self._captured]

    def body(self, tracer: Tracer, results: Sequence[Value]) -> Body:
        """It takes its parameters and then the operands, and gives ``results`` and then the assigned variables."""
        loaded = {variable: tracer.loaded.get(variable) or symbol(variable._type()) for variable in self._variables}
        captured = [tracer.captured.get(value) or symbol(array_type) for value, array_type in self._captured.items()]
        finals = [tracer.stored.get(variable) or loaded[variable] for variable in self.assigned]
        return tracer.body([*tracer.parameters, *loaded.values(), *captured], [*results, *finals])
