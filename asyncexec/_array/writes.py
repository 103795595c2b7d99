"""Writes that are nodes. Each makes its storage's next version, in the same buffer if nothing else holds that.

A node that fails leaves its error in the array. So a write that NumPy may refuse is a node only where it must not wait.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from .._base.array_spec import Result, Spec
from .._base.numpy_warnings import current_errstate
from .._base.op_def import NO_ATTRS, Attrs, Blockwise, Errors, OpDef
from .._base.thresholds import CHEAP
from .._placement.scope import current_scope
from .._runtime.call_lock import CALL_LOCK
from .._runtime.enqueue import make_room
from .._scheduler.node import Value
from .accessors import ACCESSOR_TYPES, write_through
from .apply import after_call, apply
from .array import Array, operand
from .data_errors import errstate_errors, operand_errors, warning_errors
from .direct_writes import check_sources, is_at_hand, waits_for_refusal, write_directly
from .failed_writes import clear_failure, restore_if_refused
from .lazy_views import LazyView, accessor_along, storages_of
from .planner import spec_of
from .sharing import is_in_host_memory
from .state import HandleState

# From the Specs of a write's target and of its arguments: how to compute what it assigns.
Fusion = Callable[[Any, Sequence[Any], Attrs], Blockwise | None]


def spec_for(obj: Any) -> Any:
    """The Spec of an array or of an operand, without deriving an outdated view."""
    if isinstance(obj, Array):
        array = obj
        return array._type().spec
    return spec_of(obj)


def write_operands(target: HandleState, *objects: Any) -> list[Any]:
    """Like ``operand``, but handles are left for ``write``, which may not need their values."""
    return [obj if isinstance(obj, HandleState) else operand(obj, (target,)) for obj in objects]


class Write:
    """An op that changes an array: ``action(target, *operands, **attrs)`` is NumPy code that writes to ``target``."""

    def __init__(
        self,
        name: str,
        action: Callable[..., Any],
        fusion: Fusion | None = None,
        raises: Errors = (),
        is_elementwise: bool = False,
    ) -> None:
        self.name = name
        self.action = action
        self.fusion = fusion
        self.raises = raises  # as an OpDef's
        self.is_elementwise = is_elementwise or fusion is not None
        self._ops: dict[tuple[int, int, float, bool], OpDef] = {}

    def __call__(
        self,
        target: HandleState,
        arguments: Sequence[Any],
        attrs: Attrs = NO_ATTRS,
        *,
        cost: float,
        raises: Errors = (),
        fills: bool = False,
    ) -> None:
        """``arguments`` come from ``write_operands``, and are already checked as far as their specs allow.

        ``raises`` has the errors that are particular to this call. It ``fills`` if it assigns every element of the
        target, and reads none but through its arguments.
        """
        scope = current_scope()
        if scope.before_op is not None:
            scope.before_op()
        check_sources(target, arguments)
        runtime = target._type().runtime
        errors = self._errors(target, arguments, raises + self.raises)
        may_fail = bool(errors or errstate_errors(current_errstate()))
        waits = (may_fail or bool(warning_errors())) and waits_for_refusal(errors, runtime)
        shows_refusal = waits or (bool(errors) and all(map(is_at_hand, (target, *arguments))))
        make_room(runtime, scope)
        with CALL_LOCK:
            is_direct = (shows_refusal and is_in_host_memory(target)) or target._is_exported()
            is_direct = is_direct and not scope.is_traced() and target._as_path().writable
            if not is_direct:
                before = [storage.current() for storage in target._as_path().storages] if waits else None
                results = self._apply(target, arguments, attrs, cost, fills, scope.tracer)
                if may_fail:
                    target._storages()[0].may_fail = True
        if is_direct:
            write_directly(self.action, target, arguments, attrs)
        elif before is not None:
            restore_if_refused(target, before, results)
        else:
            after_call(results)

    def _errors(self, target: HandleState, arguments: Sequence[Any], listed: Errors) -> Errors:
        spec = target._type().spec
        if _is_plain(spec, arguments):
            return listed
        specs = [spec, *[spec_for(argument) for argument in arguments if argument is not target]]
        found = operand_errors(specs, spec.dtype, self.is_elementwise)
        return listed + found if listed else found

    def _apply(
        self, target: HandleState, arguments: Any, attrs: Attrs, cost: float, fills: bool, tracer: Any
    ) -> list[Value]:
        path = target._as_path()
        lineage = path.lineage()
        storages = storages_of(lineage)
        if tracer is not None:
            tracer.check_write(storages[0])
        if not path.writable:
            raise ValueError("assignment destination is read-only")
        given: list[Any] = [None] * len(storages)
        given += arguments
        accessor = accessor_along(
            lineage, given
        )  # first: looking at a source may settle these paths, which drops their steps
        for position in range(len(storages), len(storages) + len(arguments)):
            if isinstance(given[position], HandleState):
                given[position] = _source(given[position], storages, given)
        replaces = fills and _covers_storage(path) and set(map(type, given)).isdisjoint(ACCESSOR_TYPES)
        if replaces and tracer is None:
            clear_failure(storages[0], [source for source in given if type(source) is Value])
        given.append(accessor)
        for position in range(len(storages)):
            storage = storages[position]
            storage.outdate()
            given[position] = storage.current()
        try:
            for storage in storages:
                storage.begin_change()
            results = apply(self._op(len(storages), len(arguments), cost, replaces), given, attrs)
            for position in range(len(storages)):
                storage = storages[position]
                storage.replace(_as_scalar(results[position]) if storage.type().scalar else results[position])
        finally:
            for storage in storages:
                storage.end_change()
        return results

    def _op(self, roots: int, arguments: int, cost: float, replaces: bool) -> OpDef:
        if cost <= CHEAP:
            cost = 0
        elif cost != math.inf:
            cost = 2.0 ** math.ceil(math.log2(cost))  # so that a few ops serve all sizes
        key = (roots, arguments, cost, replaces)
        op = self._ops.get(key)
        if op is None:
            op = self._ops[key] = _write_op(self, roots, arguments, cost, replaces)
        return op


def _is_plain(spec: Spec, arguments: Sequence[Any]) -> bool:
    """Whether all are numbers of known shapes, as for most writes."""
    for argument in arguments:
        if type(argument) is not float and type(argument) is not int and not _is_of_numbers(spec_for(argument)):
            return False
    return _is_of_numbers(spec)


def _is_of_numbers(spec: Any) -> bool:
    return spec is None or (spec.shape is not None and spec.dtype is not None and spec.dtype.kind in "biufc")


def _covers_storage(path: LazyView) -> bool:
    strided = path.strided
    if path.parent is not None or not path.type.known:
        return False
    return strided is None or (strided.view.nbytes == strided.root.nbytes and strided.view.flags.forc)


def _source(handle: HandleState, storages: list[Any], given: list[Any]) -> Any:
    """A view of the target goes as an accessor. As a value it would hold the buffer, and force a copy of it."""
    if handle._path is not None or handle._storage is storages[0]:
        lineage = handle._as_path().lineage()
        own = storages_of(lineage)
        if own == storages[: len(own)]:
            return accessor_along(lineage, given)
    return handle._operand()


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


def _write_op(write: Write, roots: int, arguments: int, cost: float, replaces: bool) -> OpDef:
    """Its operands: the roots, the action's arguments, the values that accessors need, and the target's accessor."""
    fusion = write.fusion

    def infer(*specs: Any, **attrs: Any) -> list[Any]:
        return [spec[:2] for spec in specs[:roots]]

    def fuse(specs: Sequence[Spec], result: Result, attrs: Attrs) -> Blockwise | None:
        if fusion is None or len(specs) != 2 + arguments or roots != 1:
            return None
        return fusion(specs[-1], specs[1:-1], attrs)

    return OpDef(
        write.name,
        functools.partial(write_through, write.action, roots, arguments),
        infer,
        roots,
        infer,
        cost=lambda *specs, **attrs: cost,
        picks_in_place=True,
        scalar_result=False,
        anchors=tuple(range(roots)),
        mutates=roots,
        fusion=fuse,
        replaces_target=replaces,
    )
