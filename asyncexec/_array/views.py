"""Making views."""

from __future__ import annotations

import dataclasses
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base.array_spec import Spec
from .._base.interruptions import raise_if_foreign
from .._base.ndarrays import is_plain
from .._base.op_def import NO_ATTRS, Attrs, OpDef
from .._placement.scope import current_scope
from .._runtime.call_lock import CALL_LOCK
from .._runtime.plan import ArrayType
from .._scheduler.node import Value
from .accessors import ViewStep
from .apply import apply, result_type
from .array import Array, values
from .lazy_views import LazyView, numpy_view
from .state import HandleState, blank_handle, wrap
from .storage import BORROWED, storage_of

_ONE_NUMBER = bytes(32)  # the memory of an array of any shape, whose strides are all zero


def view_op(name: str, kernel: Callable[..., Any], infer: Callable[..., Any], **options: Any) -> OpDef:
    """An op whose result is a view of its first operand."""
    op = OpDef(name, kernel, infer, infer_partly=_same_dtype, cost=0, scalar_result=False, anchors=(0,), is_view=True)
    return dataclasses.replace(op, **options)


def _same_dtype(spec: Spec, *extras: Any, **attrs: Any) -> Any:
    return None, spec.dtype


def view(
    base: Any,
    op: OpDef,
    extras: Sequence[Any] = (),
    attrs: Attrs = NO_ATTRS,
    *,
    writable: bool = True,
    aliases: Callable[..., bool] | None = None,
    keeps_scalar: bool = True,
) -> HandleState:
    """Apply a ``view_op`` to ``base``, so that writes to either show in both. ``attrs`` must not change afterwards.

    Where the layout decides whether NumPy gives a view or a copy, ``aliases(array, *extras, **attrs)`` tells which,
    without copying. It is asked now if the array is here, and else by each kernel that needs to know.
    ``keeps_scalar``: from a NumPy scalar, a result without axes is a scalar again.
    """
    step = ViewStep(op, tuple(extras), attrs, aliases)
    if not isinstance(base, HandleState):
        # A write to a variable's view would not reach the variable.
        return _by_node(values(base)[0], None, step, writable and not isinstance(base, Array), keeps_scalar)
    scope = current_scope()
    if base._is_scalar():
        return _by_node(base._current(), None, step, writable, keeps_scalar)
    if scope.before_op is not None:
        scope.before_op()
    with CALL_LOCK:
        array = base._layout() if scope.is_usual and Value not in map(type, extras) else None
        copies = False
        if array is not None:
            try:
                copies = aliases is not None and not aliases(array, *extras, **attrs)
                made = None if copies else numpy_view(array, step, extras, writable)
            except Exception as error:
                raise_if_foreign(error)
                made = None  # the plan raises it
            if made is not None:
                return base._of_view(made, base._root)  # type: ignore[no-any-return]
        parent = base._as_path()
        is_lazy = scope.is_usual and parent.is_pure and step.is_pure()
        # A lazy step needs only the type: no snapshot of exported memory, and no list of the steps before it.
        needs_no_value = is_lazy and not copies and (base._is_exported() or _is_pending(parent))
        source = Value(0, parent.type) if needs_no_value else base._operand()
        versions = [storage.node_id for storage in parent.storages]
    if copies:
        return _by_node(source, None, ViewStep(_copying(op), step.extras, attrs), writable, keeps_scalar)
    is_pending = source.data is None and source.failure is None
    if is_pending and is_lazy and source.type.runtime.has_only_host:
        array_type = _type_by_trial(parent.type, step) or result_type(op, [source, *extras], attrs)
        path = LazyView(array_type, None, parent, step, writable)
        if path.is_pure:
            with CALL_LOCK:
                return _on_path(path.shortened())
    source = source if source.node_id else base._operand()
    result = _by_node(source, parent, step, writable, keeps_scalar)
    with CALL_LOCK:
        if result._path is not None and versions != [storage.node_id for storage in parent.storages]:
            result._value = None
    return result


def _type_by_trial(source: ArrayType, step: ViewStep) -> ArrayType | None:
    """Of a slice on the host, or None if that takes a plan. A chain's ever new shapes would need one each."""
    is_number = source.dtype is not None and source.dtype.kind in "biufc"
    if step.op.name != "getitem" or not is_number or not source.portable or source.pinned:
        return None
    shape: Any = source.shape
    try:
        result = step.op.kernel(
            np.ndarray(shape, source.dtype, _ONE_NUMBER, 0, [0] * len(shape)), *step.extras, **step.attrs
        )
    except Exception as error:
        raise_if_foreign(error)
        return None
    return source.home.plain_type(result.shape, result.dtype) if is_plain(result) and result.ndim else None


def _is_pending(path: LazyView) -> bool:
    value = path.storages[0].value
    return value is not None and value.data is None and value.failure is None and path.storages[0].state != BORROWED


def _by_node(source: Value, parent: LazyView | None, step: ViewStep, writable: bool, keeps_scalar: bool) -> HandleState:
    op, extras, attrs, aliases = step
    array_type = source.type
    if array_type.scalar:
        # NumPy's scalars cannot change, so what is made from one is a new array.
        op = _scalar_giving(op) if keeps_scalar else op
        if array_type.shape is None:
            aliases = functools.partial(_unless_scalar, aliases)
    if aliases is not None and source.data is not None and array_type.in_host_memory and Value not in map(type, extras):
        if not aliases(source.data, *extras, **attrs):
            op, parent = _copying(op), None
        aliases = None
    [value] = apply(op if aliases is None else _copying(op), [source, *extras], attrs)
    if parent is None:
        return wrap(value) if writable else _on_path(LazyView(value.type, storage_of(value), writable=False))
    own = None if aliases is None else storage_of(value)
    path = LazyView(value.type, own, parent, ViewStep(op, extras, attrs, aliases), writable)
    with CALL_LOCK:
        path = path.shortened() if path.is_pure else path
        result = _on_path(path)
        result._id = value.node_id
        result._keep(value, path)
    if own is not None and (cell := value.pending_cell()) is not None:
        cell.subscribe(functools.partial(_settle, weakref.ref(result)))  # a copy then lets go of its source
    return result


def _settle(reference: weakref.ref[HandleState]) -> None:
    handle = reference()
    if handle is not None:
        handle._settle()
        with CALL_LOCK:
            if handle._path is not None:
                handle._path.detach_if_copy()


def _on_path(path: LazyView) -> HandleState:
    handle = blank_handle()
    handle._runtime = path.type.runtime
    handle._path = path
    return handle


def _unless_scalar(aliases: Callable[..., bool] | None, array: Any, /, *extras: Any, **attrs: Any) -> bool:
    return bool(array.ndim) and (aliases is None or aliases(array, *extras, **attrs))


@functools.cache
def _copying(op: OpDef) -> OpDef:
    return dataclasses.replace(op, is_view=False, cost=2)


@functools.cache
def _scalar_giving(op: OpDef) -> OpDef:
    return dataclasses.replace(op, scalar_result=True)


_ITSELF = view_op("identity", lambda array: array, _same_dtype)
_IF_ARRAY = ViewStep(_ITSELF, (), NO_ATTRS, functools.partial(_unless_scalar, None))
_IF_ARRAY_AND_SAME_RANK = _IF_ARRAY._replace()


def read_only_view(handle: HandleState) -> HandleState:
    """Of an op's new result."""
    return _on_path(LazyView(handle._type(), handle._storage, writable=False))


def itself_unless_scalar(handle: HandleState, otherwise: Value, same_rank: bool) -> HandleState:
    """A view of all of ``handle`` if that turns out to be an array, and else ``otherwise``."""
    with CALL_LOCK:
        parent = handle._as_path()
    if parent.step is _IF_ARRAY_AND_SAME_RANK and parent.parent is not None:
        parent = parent.parent  # the same question, so that a loop of updates does not make the path ever longer
    step = _IF_ARRAY_AND_SAME_RANK if same_rank else _IF_ARRAY
    return _on_path(LazyView(otherwise.type, storage_of(otherwise), parent, step))
