"""Run NumPy code asynchronously: the same bits, a free event loop, and faster on large arrays."""

import importlib as _importlib
import typing as _typing

from . import devices, sync
from ._base.array_spec import ArraySpec
from ._base.device_spec import Device, DeviceSpec
from ._base.errors import (
    Cancelled,
    CheckpointError,
    DeviceError,
    Error,
    ExecutorClosedError,
    NodeCancelledError,
    OverloadError,
    PlacementError,
    PlacementWarning,
    WouldBlockError,
)
from ._base.locks import IMPORTING as _IMPORTING
from ._handle.borrowing import borrow
from ._handle.creation import identity
from ._handle.handle import Handle, asarray
from ._handle.submit import submit
from ._handle.user_op import Op, op
from ._handle.waiting import as_completed, drain, gather, throttle, wait
from ._placement.managers import current_device, device, device_policy, no_blocking
from ._placement.memory_types import MemoryType, resource
from ._placement.policy import DevicePolicy
from ._runtime.executor import Executor, current_executor, current_policy, set_default_executor
from ._runtime.groups import group
from ._serving.batching import batched
from ._serving.requests import request
from ._serving.streams import stream
from ._serving.threads import check_cancelled, to_thread
from ._state.checkpoints import restore, save
from ._state.old_pickles import register_old_modules as _register_old_modules
from ._state.variable import Variable

_register_old_modules()
# Pickles name these two, and must not name a module that may move.
asarray.__module__ = Variable.__module__ = __name__

__all__ = [
    "ArraySpec",
    "Cancelled",
    "CheckpointError",
    "Device",
    "DeviceError",
    "DevicePolicy",
    "DeviceSpec",
    "Error",
    "Executor",
    "ExecutorClosedError",
    "Graph",
    "Handle",
    "MemoryType",
    "NodeCancelledError",
    "Op",
    "OverloadError",
    "PlacementError",
    "PlacementWarning",
    "Variable",
    "WouldBlockError",
    "as_completed",
    "asarray",
    "batched",
    "borrow",
    "check_cancelled",
    "cond",
    "current_device",
    "current_executor",
    "current_policy",
    "device",
    "device_policy",
    "devices",
    "drain",
    "function",
    "gather",
    "group",
    "identity",
    "jit",
    "no_blocking",
    "op",
    "profile",
    "propagate_devices",
    "request",
    "resource",
    "restore",
    "save",
    "set_default_executor",
    "stream",
    "submit",
    "sync",
    "throttle",
    "to_thread",
    "wait",
    "while_loop",
]

# Imported on first use, which keeps ``import asyncexec`` short.
_LAZY = {
    "Graph": "._tracing.graph",
    "cond": "._tracing.control_flow",
    "function": "._tracing.function",
    "jit": "._jit.decorator",
    "profile": "._profiling.profile",
    "propagate_devices": "._tracing.propagation",
    "while_loop": "._tracing.control_flow",
}
_LAZY_MODULES = ("array_api", "asgi", "numpy")

if _typing.TYPE_CHECKING:
    from . import array_api as array_api
    from . import asgi as asgi
    from . import numpy as numpy
    from ._jit.decorator import jit
    from ._profiling.profile import profile
    from ._tracing.control_flow import cond, while_loop
    from ._tracing.function import function
    from ._tracing.graph import Graph
    from ._tracing.propagation import propagate_devices

    __version__: str
else:

    def __getattr__(name: str) -> object:
        if name not in (*_LAZY, *_LAZY_MODULES, "__version__"):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with _IMPORTING:
            if name == "__version__":
                found = _importlib.import_module("importlib.metadata").version(__name__)
            elif name in _LAZY:
                found = getattr(_importlib.import_module(_LAZY[name], __name__), name)
            else:
                found = _importlib.import_module(f".{name}", __name__)
        return globals().setdefault(name, found)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})
