"""Making views."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

from .._dispatch.apply import apply
from .._runtime.gate import GATE
from .._vocabulary.array_spec import Spec
from .._vocabulary.op_def import NO_ATTRS, Attrs, OpDef
from .array import values
from .handle import Handle, wrap
from .paths import Path
from .routes import Step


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
) -> Handle:
    """Apply a ``view_op`` to ``base``, so that writes to either show in both. ``attrs`` must not change afterwards.

    Where the layout decides whether NumPy gives a view or a copy, ``aliases(array, *extras, **attrs)`` tells which,
    without copying. It is asked now if the array is here, and else by each kernel that needs to know.
    """
    parent = path_of(base) if isinstance(base, Handle) else None
    version = parent and parent.family.version
    [source] = values(base)
    if aliases is not None and source.data is not None and source.kind.in_host_memory:
        if not aliases(source.data, *extras, **attrs):
            return wrap(apply(_copying(op), [source, *extras], attrs)[0])
        aliases = None
    [value] = apply(op if aliases is None else _copying(op), [source, *extras], attrs)
    result = wrap(value)
    # NumPy's scalars cannot change, so what is made from one is a new array.
    if parent is None or (source.kind.scalar and source.kind.shape is not None):
        result._path = None if writable else Path(value, writable=False)
        return result
    # A copy can be written even if its source cannot, and which this is is not known yet.
    result._path = path = Path(value, parent, Step(op, tuple(extras), attrs, aliases), writable)
    path.writable |= aliases is not None
    with GATE:
        if parent.family.version == version:
            parent.family.cache(result, value)
        else:
            result._value = None
    return result


@functools.cache
def _copying(op: OpDef) -> OpDef:
    return dataclasses.replace(op, is_view=False, cost=2)


def path_of(handle: Handle) -> Path:
    path = handle._path
    if path is None:
        with GATE:
            path = handle._path
            if path is None:
                value = handle._current()
                path = Path(value)
                path.family.cache(handle, value)
                handle._path = path
    return path
