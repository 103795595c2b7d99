"""``cond`` and ``while_loop``: tracing their callables, and checking that those agree."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._array.array import Array
from .._array.transfers import move
from .._base import trees
from .._base.array_spec import describe
from .._base.device_spec import as_device_spec
from .._handle.handle import Handle, wrap
from .._placement.scope import current_scope
from .._runtime.plan import ArrayType
from .._scheduler.node import Value, next_node_id
from .._state.variable import Variable
from . import branches, loops
from .executable import store_all
from .placer import Body, check_predicate
from .program import symbol
from .recording import call_recorded
from .repetition import trace_repeatable
from .tracer import ARRAYS, Tracer, holds_no_handle, open_tracer, value_of

_NUMBERS = (int, float, complex, np.number, np.bool_, np.datetime64)


def cond(pred: Any, true_fn: Callable[..., Any], false_fn: Callable[..., Any], *operands: Any) -> Any:
    """``true_fn(*operands)`` if ``pred`` is true, else ``false_fn(*operands)``, without waiting for ``pred``.

    Both callables are traced, and only the ops of the branch that is taken run.

    Args:
        pred: A boolean scalar, which may be pending.
        true_fn: Gives arrays and numbers, in nested tuples, lists, dicts and dataclasses.
        false_fn: Gives the same containers, shapes and dtypes.
        operands: The arguments of both.

    Returns:
        The containers that the branches give, with a new handle for each array or number.

    Raises:
        TypeError: ``pred`` is no boolean scalar, the branches disagree, or one waits or writes to an outer array.
    """
    _check_callables(cond, true_fn=true_fn, false_fn=false_fn)
    outer = open_tracer()
    if outer is None:
        return call_recorded("cond", cond, (pred, true_fn, false_fn, *operands), {})
    predicate = _predicate(outer, pred, branches.PREDICATE)
    operands = _as_arguments(outer, operands)  # one snapshot for both branches

    def run(name: str, branch: Callable[..., Any]) -> tuple[Tracer, _Arrays]:
        tracer, what = Tracer(outer.runtime, f"the {name} of cond", outer), f"{name}()"
        return tracer, tracer.run(lambda: _Arrays.of(tracer, branch(*_as_arguments(tracer, operands)), what))

    (first, true), (second, false) = run("true_fn", true_fn), run("false_fn", false_fn)
    false = false.like(true, "the branches of cond must agree")
    shared = _Shared([first, second])
    bodies = [shared.body(first, true.values), shared.body(second, false.values)]
    results = outer.add(branches.Cond(bodies, [true.literals, false.literals]), [*shared.operands(), predicate])
    store_all(shared.assigned, results[len(true.values) :])
    return true.with_handles([wrap(result) for result in results])


def while_loop(cond_fn: Callable[[Any], Any], body_fn: Callable[[Any], Any], state: Any) -> Any:
    """``while cond_fn(state): state = body_fn(state)``, without waiting.

    The callables are traced before the loop starts, so every turn runs the same ops. To check that, each is called at
    least twice.

    Args:
        cond_fn: Gives a boolean scalar for a state.
        body_fn: Gives the next state, with the same containers, shapes and dtypes.
        state: Arrays and numbers, in nested tuples, lists, dicts and dataclasses.

    Returns:
        The last state, with a new handle for each array or number.

    Raises:
        TypeError: The state changes its form; or a callable waits, writes to an outer array, draws random numbers
            from a generator other than those of ``asyncexec.numpy``, or does not make the same calls each time.
    """
    _check_callables(while_loop, cond_fn=cond_fn, body_fn=body_fn)
    outer = open_tracer()
    if outer is None:
        return call_recorded("while_loop", while_loop, (cond_fn, body_fn, state), {})
    first = _Arrays.of(outer, state, "state").with_scalars_beside_arrays()

    def given_state(tracer: Tracer) -> Any:
        return first.with_handles([tracer.parameter(value) for value in first.values])

    def test_once(tracer: Tracer) -> tuple[None, list[Value]]:
        return None, [_predicate(tracer, cond_fn(given_state(tracer)), loops.PREDICATE)]

    def turn_once(tracer: Tracer) -> tuple[_Arrays, list[Value]]:
        arrays = _Arrays.of(tracer, body_fn(given_state(tracer)), "body_fn()")
        return arrays, arrays.values

    tester, _, [predicate] = trace_repeatable(outer, "the cond_fn of while_loop", cond_fn, test_once)
    turner, following, _ = trace_repeatable(outer, "the body_fn of while_loop", body_fn, turn_once)
    following = following.like(first, "the state of while_loop must keep its form", is_next=True)

    shared = _Shared([tester, turner])
    count, carried = len(first.values), len(first.values) + len(shared.assigned)
    test, body = shared.body(tester, tester.parameters), shared.body(turner, following.values)
    test = test._replace(results=[*test.results, *test.inputs[carried:], tester.symbol_for(predicate)])
    body = body._replace(results=[*body.results, *body.inputs[carried:]])
    loop = loops.WhileLoop(test, body, count, carried, first.literals, following.literals)
    results = outer.add(loop, [*first.values, *shared.operands()])
    store_all(shared.assigned, results[count:])
    return first.with_handles([wrap(result) for result in results])


def _check_callables(caller: Callable[..., Any], **callables: Any) -> None:
    for name, given in callables.items():
        if not callable(given):
            raise TypeError(f"the {name} of {caller.__name__} must be a function, not {type(given).__name__}")


def _as_arguments(tracer: Tracer, operands: Any) -> Any:
    """With a handle that the traced code may not write in place of each array."""
    return trees.replace(operands, ARRAYS, lambda array: tracer.argument(value_of(array)), holds_no_handle)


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


class _Blank:
    def __repr__(self) -> str:
        return "*"


_BLANK = _Blank()


def _structure(outline: Any) -> Any:
    """Equal for the same containers, in whatever order dicts list their keys. A dataclass's own ``==`` has no say."""

    def combine(container: Any, steps: list[Any], entries: list[Any]) -> Any:
        return dict if isinstance(container, dict) else type(container), dict(zip(steps, entries, strict=True))

    return trees.fold(lambda path, leaf: leaf, combine, outline)


class _Arrays(NamedTuple):
    """A tree of arrays, flattened into the symbols of a tracer."""

    name: str
    outline: Any  # the containers alone, as in (*, {'x': *}). None counts as an empty container.
    paths: list[trees.Path]
    values: list[Value]
    literals: frozenset[int]  # those that were Python or NumPy scalars, whose copies no policy refuses

    @classmethod
    def of(cls, tracer: Tracer, tree: Any, name: str) -> _Arrays:
        found = {path: leaf for path, leaf in trees.leaves_by_path(tree).items() if leaf is not None}
        values = [tracer.symbol_for(_value(tracer, leaf, trees.label(name, path))) for path, leaf in found.items()]
        literals = frozenset(index for index, leaf in enumerate(found.values()) if issubclass(type(leaf), _NUMBERS))
        outline = trees.map_with_paths(lambda path, leaf: None if leaf is None else _BLANK, tree)
        return cls(name, outline, list(found), values, literals)

    def with_handles(self, handles: Sequence[Handle]) -> Any:
        return trees.map_with_paths(dict(zip(self.paths, handles, strict=False)).get, self.outline)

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
        if _structure(self.outline) != _structure(model.outline):
            raise TypeError(f"{rule}, but {model.name} is {model.outline!r} and {self.name} is {self.outline!r}")
        positions = {path: position for position, path in enumerate(self.paths)}
        order = [positions[path] for path in model.paths]
        for index, (path, position) in enumerate(zip(model.paths, order, strict=True)):
            old, new = model.values[index].type, self.values[position].type
            if _differ(old.shape, new.shape, is_next) or _differ(old.dtype, new.dtype, is_next):
                is_literal = index in model.literals or position in self.literals
                raise TypeError(
                    f"{rule}, but {trees.label(model.name, path)} is {describe(old.shape, old.dtype)} and "
                    f"{trees.label(self.name, path)} is {describe(new.shape, new.dtype)}"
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
