"""Taking the error of a failed write out of its array."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base.array_spec import Result, Spec
from .._base.errors import NodeCancelledError
from .._base.op_def import OpDef
from .._devices.buffers import empty_with_strides
from .._placement.policy import DevicePolicy
from .._placement.scope import changed_scope
from .._runtime.call_lock import CALL_LOCK
from .._runtime.suspend import block_on
from .._runtime.waits import ended
from .._scheduler.node import Value
from .apply import apply
from .data_errors import REASON, REMEDY
from .state import HandleState
from .storage import Storage
from .transfers import host_value


def restore_if_refused(target: HandleState, before: list[Value], results: list[Value]) -> None:
    """Wait for a write to a device's memory. If it fails, raise its error, and give the array its old value back."""
    block_on(ended(results[0]), None, REASON, REMEDY)
    failure = results[0].failure
    if failure is None:
        return
    with CALL_LOCK:
        for storage, old, new in zip(target._storages(), before, results, strict=False):
            if storage.value is new:
                storage.outdate()
                storage.replace(old)
    raise failure.retrieve()


def _like_first(old: Spec, *others: Spec) -> Result:
    return old.shape, old.dtype


def _old_unless_failed(old: Any, blank: Any, *sources: Any) -> Any:
    if old is None and any(source is None for source in sources):
        # The write may then be skipped, and must not leave the blank. The causes have their own reports.
        raise NodeCancelledError("the array had failed, and so has the value that was assigned to all of it")
    return blank if old is None else old


_RECOVER = OpDef("recover", _old_unless_failed, _like_first, cost=0, scalar_result=False, anchors=(0,), tolerant=True)


def clear_failure(storage: Storage, sources: list[Value]) -> None:
    """Before all of it is assigned: give it a buffer, if its value has failed or yet may. Call with the lock held."""
    old, may_fail = storage.value, storage.may_fail
    storage.may_fail = False
    if old is None or old.data is not None or (old.failure is None and not may_fail):
        return
    array_type, root = old.type, storage.root
    blank = np.empty(array_type.shape, array_type.dtype) if root is None else empty_with_strides(root)
    with changed_scope(policy=DevicePolicy.SILENT):
        [recovered] = apply(_RECOVER, [old, host_value(blank, array_type.runtime), *sources])
    storage.outdate()
    storage.replace(recovered)
