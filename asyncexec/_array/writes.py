"""Writes: each is a node that makes an array's next value, in the same buffer if nothing else holds that."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._base.array_spec import Spec
from .._base.op_def import CHEAP, NO_ATTRS, Attrs, OpDef
from .._placement.scope import current_scope
from .._scheduler.node import Value
from .apply import apply, in_order
from .array import Array, operand
from .handle import Handle
from .paths import Path, roots_of, route_along
from .planner import spec_of
from .routes import Route
from .views import path_of
from .watches import note_write


def spec_for(obj: Any) -> Any:
    """The Spec of an array or of an operand, without deriving an outdated view."""
    if isinstance(obj, Array):
        array_type = obj._type()
        return Spec(array_type.shape, array_type.dtype, None, array_type.scalar)  # type: ignore[arg-type]
    return spec_of(obj)


def write_operands(target: Handle, *objects: Any) -> list[Any]:
    """Like ``operands``, but handles are left for ``write``, which may not need their values."""
    return [obj if isinstance(obj, Handle) else operand(obj, (target,)) for obj in objects]


class Write:
    """An op that changes an array: ``action(target, *operands, **attrs)`` is NumPy code that writes to ``target``."""

    def __init__(self, name: str, action: Callable[..., Any]) -> None:
        self.name = name
        self.action = action

    def __call__(
        self,
        target: Handle,
        arguments: Sequence[Any],
        attrs: Attrs = NO_ATTRS,
        *,
        cost: float,
        stays_open: bool = False,
    ) -> None:
        """``arguments`` come from ``write_operands``, and are already checked as far as their specs allow.

        With ``stays_open``, the first of them becomes the family's ``open_write``.
        """
        path = target._path or path_of(target)
        if not path.writable:
            raise ValueError("assignment destination is read-only")
        if (tracer := current_scope().tracer) is not None:
            tracer.check_write(path)
        if path.parent is None:
            lineage = roots = [path]
        else:
            roots = roots_of(lineage := path.lineage())
        count = len(roots)
        given: list[Any] = [None] * count
        given += arguments
        for position, argument in enumerate(arguments, count):
            if type(argument) is Handle:
                # A view of the target goes as a route. As a value it would hold the buffer, and force a copy of it.
                if (own := argument._path) is not None and own.family is path.family and _shares_roots(own, roots):
                    given[position] = route_along(own.lineage(), given)
                else:
                    given[position] = argument._value or argument._current()
        given.append(route_along(lineage, given))
        op = _write_op(self, count, len(arguments), cost <= CHEAP)

        def replace_roots() -> Sequence[Value]:
            path.family.outdate()
            for position, root in enumerate(roots):
                given[position] = root.root_value
            results = apply(op, given, attrs)
            for position, root in enumerate(roots):
                note_write(root.root_value)
                root.root_value = _as_scalar(results[position]) if root.type.scalar else results[position]
            if stays_open:
                path.family.open_write = arguments[0]
            return results

        in_order(path.type.runtime, replace_roots)


def _as_scalar(value: Value) -> Value:
    array_type = value.type
    value.type = array_type.home.array_type(
        array_type.shape,
        array_type.dtype,
        memory=array_type.memory,
        pinned=array_type.pinned,
        scalar=not array_type.shape,
    )
    return value


def _shares_roots(path: Path, roots: list[Path]) -> bool:
    own = roots_of(path.lineage())
    return own == roots[: len(own)]


@functools.lru_cache(maxsize=4096)
def _write_op(write: Write, roots: int, arguments: int, cheap: bool) -> OpDef:
    """Its operands: the roots, the action's arguments, the values that routes need, and the target's route."""
    action = write.action

    def kernel(*given: Any, **attrs: Any) -> Sequence[Any]:
        own = [item.follow(given) if type(item) is Route else item for item in given[roots : roots + arguments]]
        action(given[-1].follow(given), *own, **attrs)
        return given[:roots]

    def infer(*specs: Any, **attrs: Any) -> list[Any]:
        return [spec[:2] for spec in specs[:roots]]

    def cost(*specs: Any, **attrs: Any) -> float:
        return 0 if cheap else CHEAP + 1

    anchors = tuple(range(roots))
    return OpDef(
        write.name, kernel, infer, roots, infer, cost=cost, scalar_result=False, anchors=anchors, mutates=roots
    )
