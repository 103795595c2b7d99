"""``asarray`` and ``identity``."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._array.array import Array, holds_arrays, values
from .._array.table import FUNCTIONS
from .._array.transfers import host_value, move
from .._base.device_spec import HOST, DeviceLike, DeviceSpec, as_device_spec
from .._base.ndarrays import is_number, is_plain
from .._devices.host_kernels import to_array
from .._placement.scope import Scope, changed_scope, current_scope
from .._runtime.executor import current_runtime
from .._runtime.runtime import Runtime
from .._scheduler.node import Value
from .handle import Handle, wrap, wrap_fresh


def asarray(
    obj: Any, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None, copy: bool | None = None
) -> Handle:
    """A handle for ``obj``, which is ``obj`` itself if that is a handle and nothing changes.

    It takes a snapshot, so later writes by the caller change nothing. ``copy=False`` skips the snapshot, and the
    caller then promises not to write.
    """
    scope = current_scope()
    request = scope.request if device is None else HOST.merge(as_device_spec(device))
    if isinstance(obj, Array):
        return _convert(obj if isinstance(obj, Handle) else obj[...], dtype, request, copy)  # type: ignore[index]
    if copy is not False and holds_arrays(obj):
        return _convert(FUNCTIONS[np.array](obj), dtype, request, None)
    runtime = _open_runtime(scope)
    array = to_array(obj, dtype, copy=copy is not False)
    if copy is False:
        # A view of the caller's array: its shape cannot be changed under us, and it is never written in place.
        return _placed(host_value(array.view(), runtime), request)
    return _adopt(array, runtime, request)


def adopt(fresh: Any) -> Handle:
    """A handle for a NumPy array or number that nobody else holds, placed by the scopes in force."""
    scope = current_scope()
    runtime = _open_runtime(scope)
    if type(fresh) is np.ndarray or is_number(fresh):
        return _adopt(fresh, runtime, scope.request)
    return asarray(fresh)[()] if isinstance(fresh, np.generic) else asarray(fresh)


def _open_runtime(scope: Scope) -> Runtime:
    runtime = current_runtime(scope)
    if runtime.closed and not scope.in_kernel():
        raise runtime.closed_error()
    return runtime


def _adopt(fresh: Any, runtime: Runtime, request: DeviceSpec | None) -> Handle:
    if type(fresh) is not np.ndarray:
        scalar = wrap_fresh(fresh, runtime)
        return scalar if request is None else _placed(scalar._current(), request)
    if request is not None or not (is_plain(fresh) and fresh.flags.writeable and 0 not in fresh.strides):
        return _placed(host_value(to_array(fresh, copy=None), runtime), request)
    runtime.unheard_bytes += fresh.nbytes
    return wrap_fresh(fresh, runtime)


def _placed(value: Value, request: DeviceSpec | None) -> Handle:
    return wrap(value if request is None else move(value, request, "asarray"))


def _convert(handle: Handle, dtype: DTypeLike | None, request: DeviceSpec | None, copy: bool | None) -> Handle:
    known = handle._type().dtype
    casts = dtype is not None and (known is None or known != np.dtype(dtype))
    moves = request is not None and request.to_string() != handle.device.name
    if copy is False and (moves or (casts and handle.dtype != np.dtype(dtype))):
        raise ValueError("asarray cannot change a handle's dtype or device without a copy, and copy is False")
    result = handle
    if moves and request is not None:
        moved = move(source := handle._current(), request, "asarray")
        result = handle if moved is source else wrap(moved)
    if casts and dtype is not None and copy is not False:
        if request is None:
            return result.astype(dtype)
        with changed_scope(request=request):
            return result.astype(dtype)
    return handle.copy(order="K") if copy and result is handle else result


def identity(x: Any) -> Handle:
    """An explicit copy of ``x`` to the requested device, or to the host if none is requested."""
    return wrap(move(values(x)[0], current_scope().request or HOST, "identity", otherwise_to_host=True))
