"""What ``__array_namespace_info__`` gives."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._base.array_spec import DType
from .._base.device_spec import Device
from .._ops.table import OPS
from .._runtime.executor import current_executor


class NamespaceInfo:
    """The namespace's capabilities, and the current executor's devices."""

    def capabilities(self) -> dict[str, Any]:
        return np.__array_namespace_info__().capabilities()  # type: ignore[return-value]

    def default_device(self) -> Device:
        """Where a creation function would now put its array."""
        return _empty(None, None).device  # type: ignore[no-any-return]

    def default_dtypes(self, *, device: Any = None) -> dict[str, DType]:
        if device is not None:
            _empty(np.bool_, device)  # raises if there is no such device
        return np.__array_namespace_info__().default_dtypes()  # type: ignore[return-value]

    def devices(self) -> tuple[Device, ...]:
        return current_executor().devices

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, DType]:
        """The standard's dtypes, or those of them that ``device`` can hold."""
        dtypes: dict[str, DType] = np.__array_namespace_info__().dtypes(kind=kind)
        if device is None:
            return dtypes
        driver = _empty(np.bool_, device)._type().home.driver
        return {name: dtype for name, dtype in dtypes.items() if driver.can_hold(dtype)}


def _empty(dtype: Any, device: Any) -> Any:
    return OPS[np.empty].enqueue(0, dtype, device=device)


def __array_namespace_info__() -> NamespaceInfo:
    """The standard's inspection functions."""
    return NamespaceInfo()
