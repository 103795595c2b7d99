"""What all of the ready path asks about a call's operands."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..._base.ndarrays import (
    broadcast_elements,
    elements,
    is_inexact,
    is_number,
    is_plain,
    last_length,
    rank,
)
from ..._base.scalars import context_value
from ..._base.thresholds import BLAS_GAIN, INTEGER_PRODUCT_GAIN
from ..._placement.scope import current_scope
from ..._runtime.executor import default_runtime
from ..._runtime.runtime import Runtime
from ..dispatch import ALONE, BLAS, FUSABLE, runs_now
from ..op import LINEAR, MATMUL, Op
from ..state import HandleState, wrap_fresh

if TYPE_CHECKING:
    import cython
else:
    from ..._base import directives as cython

_LINEAR, _MATMUL, _ALONE, _FUSABLE = LINEAR, MATMUL, ALONE, FUSABLE  # as C numbers, where this is compiled


_SCOPE = current_scope.__self__  # type: ignore[attr-defined]
_has_seen_request = False  # until then, no result need look for a device scope


def runtime_for(handle: HandleState) -> Runtime | None:
    global _has_seen_request
    scope = context_value(_SCOPE)
    if not scope.is_usual:
        return None
    if scope.request is not None:
        _has_seen_request = True
    if scope.before_op is not None:
        scope.before_op()
    runtime = scope.runtime
    if runtime is None:
        runtime = handle._runtime if handle._storage is None else handle._storage.runtime
        if runtime.closed and handle._ready() is not None:
            runtime = default_runtime()
    return runtime if runtime.runs_inline and runtime.has_ready_path else None


def data_of(item: Any) -> Any:
    if isinstance(item, HandleState):
        handle: HandleState = cython.cast(HandleState, item)
        return handle._ready()
    cls = type(item)
    return item if cls is float or cls is int or is_plain(item) or is_number(item) or cls in (bool, complex) else None


def version_of(item: Any) -> int:
    if isinstance(item, HandleState):
        handle: HandleState = cython.cast(HandleState, item)
        return handle._version()
    return 0


def key_version(key: Any) -> int:
    if type(key) is not tuple:
        return version_of(key)
    versions = 0
    for entry in key:
        versions += version_of(entry)
    return versions


def finish(result: Any, runtime: Runtime) -> Any:
    if not (is_plain(result) or is_number(result)):
        return None
    runtime.ready_ops += 1
    return wrap_fresh(result, runtime)


def placed(made: HandleState | None, first: Any, second: Any) -> Any:
    """Pin a new result to the host if that is requested, or if an operand is pinned there."""
    if made is not None and (_is_pinned(first) or _is_pinned(second) or is_requested()):
        made._pin()
    return made


def is_requested() -> bool:
    """Whether the host is, for an op that ``runtime_for`` has let through."""
    return _has_seen_request and current_scope().request is not None


def _is_pinned(item: Any) -> bool:
    if item is None or type(item) is float or type(item) is int:
        return False
    if isinstance(item, HandleState):
        handle: HandleState = cython.cast(HandleState, item)
        return handle._is_pinned()
    if type(item) is tuple:
        for entry in item:
            if _is_pinned(entry):
                return True
    return False


def product_cost(first: Any, second: Any, growth: int) -> float:
    sizes = float(elements(first)) * elements(second)
    work = sizes / max(1, last_length(first)) if rank(first) and rank(second) else sizes
    if growth == _MATMUL and rank(first) == rank(second) > 2 and first.shape[:-2] == second.shape[:-2]:
        work = float(elements(first)) * last_length(second)
    gain = BLAS_GAIN if is_inexact(first) and is_inexact(second) else INTEGER_PRODUCT_GAIN
    return max(work / gain, elements(first), elements(second))


def is_cheap(runtime: Runtime, op: Op, first: Any, second: Any) -> bool:
    if op.growth == _LINEAR:
        count = broadcast_elements(first, second)
        return runs_now(runtime, op.weight * count, _FUSABLE if op.fuses else _ALONE)
    return runs_now(runtime, product_cost(first, second, op.growth), BLAS)
