"""Making views."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._base.array_spec import Spec
from .._base.op_def import NO_ATTRS, Attrs, OpDef
from .._runtime.call_lock import CALL_LOCK
from .._scheduler.node import Value
from .apply import apply
from .array import values
from .handle import Handle, wrap
from .paths import Path
from .routes import ViewStep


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
) -> Handle:
    """Apply a ``view_op`` to ``base``, so that writes to either show in both. ``attrs`` must not change afterwards.

    Where the layout decides whether NumPy gives a view or a copy, ``aliases(array, *extras, **attrs)`` tells which,
    without copying. It is asked now if the array is here, and else by each kernel that needs to know.
    ``keeps_scalar``: from a NumPy scalar, a result without axes is a scalar again.
    """
    if isinstance(base, Handle):
        parent = base._path or path_of(base)
        version = parent.family.version
        source = base._value or base._current()
    else:
        parent, version = None, 0
        [source] = values(base)
    array_type = source.type
    if array_type.scalar:
        # NumPy's scalars cannot change, so what is made from one is a new array.
        op = _scalar_giving(op) if keeps_scalar else op
        if array_type.shape is None:
            aliases = functools.partial(_unless_scalar, aliases)
        else:
            parent = None
    if aliases is not None and source.data is not None and array_type.in_host_memory and Value not in map(type, extras):
        if not aliases(source.data, *extras, **attrs):
            op, parent = _copying(op), None
        aliases = None
    [value] = apply(op if aliases is None else _copying(op), [source, *extras], attrs)
    result = wrap(value)
    if parent is None:
        result._path = None if writable else Path(value, writable=False)
        return result
    result._path = Path(value, parent, ViewStep(op, tuple(extras), attrs, aliases), writable)
    with CALL_LOCK:
        if parent.family.version == version:
            parent.family.cache(result, value)
        else:
            result._value = None
    return result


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


def itself_unless_scalar(handle: Handle, otherwise: Value, same_rank: bool) -> Handle:
    """A view of all of ``handle`` if that turns out to be an array, and else ``otherwise``."""
    parent = path_of(handle)
    if parent.step is _IF_ARRAY_AND_SAME_RANK and parent.parent is not None:
        parent = parent.parent  # the same question, so that a loop of updates does not make the path ever longer
    result = wrap(otherwise)
    result._path = Path(otherwise, parent, _IF_ARRAY_AND_SAME_RANK if same_rank else _IF_ARRAY)
    result._value = None
    return result


def path_of(handle: Handle) -> Path:
    path = handle._path
    if path is None:
        with CALL_LOCK:
            path = handle._path
            if path is None:
                value = handle._current()
                path = Path(value)
                path.family.cache(handle, value)
                handle._path = path
    return path
