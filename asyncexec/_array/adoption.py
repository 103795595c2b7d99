"""Making handles of NumPy's arrays and numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base.device_spec import DeviceSpec
from .._base.ndarrays import is_plain
from .._devices.host_kernels import to_array
from .._placement.scope import Scope, current_scope
from .._runtime.executor import current_runtime
from .._runtime.runtime import Runtime
from .._scheduler.node import Value
from .state import HandleState, wrap, wrap_fresh
from .transfers import host_value, move


def from_numpy(obj: Any, dtype: Any, request: DeviceSpec | None, copy: bool) -> HandleState:
    """For anything that NumPy takes for an array, with no handle in it."""
    runtime = _open_runtime(current_scope())
    array = to_array(obj, dtype, copy=copy)
    if not copy:
        # A view of the caller's array: its shape cannot be changed under us, and it is never written in place.
        return _placed(host_value(array.view(), runtime), request)
    return _adopt(array, runtime, request)


def adopt(fresh: Any) -> HandleState:
    """For an ndarray, or a NumPy scalar of a plain dtype, that nobody else holds, placed by the scopes in force."""
    scope = current_scope()
    runtime = _open_runtime(scope)
    return _adopt(fresh, runtime, scope.request)


def _open_runtime(scope: Scope) -> Runtime:
    runtime = current_runtime(scope)
    if runtime.closed and not scope.in_kernel():
        raise runtime.closed_error()
    return runtime


def _adopt(fresh: Any, runtime: Runtime, request: DeviceSpec | None) -> HandleState:
    if type(fresh) is not np.ndarray:
        scalar = wrap_fresh(fresh, runtime)
        return scalar if request is None else _placed(scalar._current(), request)
    if request is not None or not (is_plain(fresh) and fresh.flags.writeable and 0 not in fresh.strides):
        return _placed(host_value(to_array(fresh, copy=None), runtime), request)
    runtime.unheard_bytes += fresh.nbytes
    return wrap_fresh(fresh, runtime)


def _placed(value: Value, request: DeviceSpec | None) -> HandleState:
    return wrap(value if request is None else move(value, request, "asarray"))
