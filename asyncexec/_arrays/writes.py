"""Writes: each is a node that makes an array's next value, in the same buffer if nothing else holds that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._core.node import Value
from .._dispatch.apply import apply, in_order
from .._dispatch.planner import spec_of
from .._placement.scope import current_scope
from .._vocabulary.array_spec import Spec
from .._vocabulary.op_def import CHEAP, NO_ATTRS, Attrs, OpDef
from .array import Array, operand
from .handle import Handle
from .paths import Path, roots_of, route_along
from .routes import Route
from .views import path_of
from .watches import note_write


def spec_for(obj: Any) -> Any:
    """The Spec of an array or of an operand, without deriving an outdated view."""
    if isinstance(obj, Array):
        kind = obj._kind()
        return Spec(kind.shape, kind.dtype, None, kind.scalar)  # type: ignore[arg-type]
    return spec_of(obj)


def write_operands(target: Handle, *objects: Any) -> list[Any]:
    """Like ``operands``, but handles are left for ``write``, which may not need their values."""
    return [obj if isinstance(obj, Handle) else operand(obj, (target,)) for obj in objects]


class Write:
    """An op that changes an array: ``action(target, *operands, **attrs)`` is NumPy code that writes to ``target``."""

    def __init__(self, name: str, action: Callable[..., Any]) -> None:
        self.name = name
        self.action = action
        self._ops: dict[int, OpDef] = {}

    def __call__(self, target: Handle, arguments: Sequence[Any], attrs: Attrs = NO_ATTRS, *, cost: float) -> None:
        """``arguments`` come from ``write_operands``, and are already checked as far as their specs allow."""
        path = path_of(target)
        if not path.writable:
            raise ValueError("assignment destination is read-only")
        if (tracer := current_scope().tracer) is not None:
            tracer.check_write(path)
        lineage = path.lineage()
        roots = roots_of(lineage)
        given: list[Any] = [None] * len(roots)
        # A view of the target goes as a route. As a value it would hold the buffer, and force a copy of it.
        for argument in arguments:
            if isinstance(argument, Handle):
                argument = argument._path if _shares_roots(argument, roots) else argument._current()
            given.append(argument)
        for position in range(len(roots), len(given)):
            if type(given[position]) is Path:
                given[position] = route_along(given[position].lineage(), given)
        given.append(route_along(lineage, given))
        attrs = {"arguments": len(arguments), "cheap": cost <= CHEAP, **attrs}
        op = self._op(len(roots))

        def replace_roots() -> Sequence[Value]:
            path.family.outdate()
            given[: len(roots)] = [root.root_value for root in roots]
            results = apply(op, given, attrs)
            for root, value in zip(roots, results, strict=True):
                if root.kind.scalar:
                    kind = value.kind
                    value.kind = kind.place.kind(
                        kind.shape, kind.dtype, memory=kind.memory, pinned=kind.pinned, scalar=True
                    )
                note_write(root.root_value)
                root.root_value = value
            return results

        in_order(path.kind.engine, replace_roots)

    def _op(self, roots: int) -> OpDef:
        if roots not in self._ops:
            self._ops[roots] = _write_op(self.name, self.action, roots)
        return self._ops[roots]


def _shares_roots(handle: Handle, roots: list[Path]) -> bool:
    path = handle._path
    if path is None or path.family is not roots[0].family:
        return False
    own = roots_of(path.lineage())
    return own == roots[: len(own)]


def _write_op(name: str, action: Callable[..., Any], roots: int) -> OpDef:
    """Its operands: the roots, the action's arguments, the values that routes need, and the target's route."""

    def kernel(*given: Any, arguments: int, cheap: bool, **attrs: Any) -> Sequence[Any]:
        own = given[roots : roots + arguments]
        action(given[-1].follow(given), *(item.follow(given) if type(item) is Route else item for item in own), **attrs)
        return given[:roots]

    def infer(*specs: Any, **attrs: Any) -> list[Any]:
        return [spec[:2] for spec in specs[:roots]]

    def cost(*specs: Any, cheap: bool, **attrs: Any) -> float:
        return 0 if cheap else CHEAP + 1

    anchors = tuple(range(roots))
    return OpDef(name, kernel, infer, roots, infer, cost=cost, scalar_result=False, anchors=anchors, mutates=roots)
