"""Any library that implements the Array API standard."""

from __future__ import annotations

from typing import Any

from .._base.device_spec import checked_device_type
from .._base.locks import IMPORTING
from .interface import Backend, Driver


class ArrayApi(Backend):
    """One device of a library that follows the Array API standard, such as PyTorch or JAX.

    What the library lacks, or computes differently from NumPy, is placed on the host.

    Args:
        namespace: The library's module. PyTorch also needs the package ``array-api-compat``.
        device: One of the library's devices. By default it is the library's default.
        device_type: The type under which ops are placed on it.
    """

    def __init__(self, namespace: Any, device: Any = None, *, device_type: str = "GPU") -> None:
        self._device_type = checked_device_type(device_type)
        self._namespace = _standard_namespace(namespace)
        self._device = device
        self._open()  # so that a wrong device is reported here

    def _open(self) -> Driver:
        with IMPORTING:
            from .foreign.array_api_driver import ArrayApiDriver

        return ArrayApiDriver(self._namespace, self._device, self._device_type)

    def __repr__(self) -> str:
        name = getattr(self._namespace, "__name__", self._namespace)
        return f"ArrayApi({name}, {self._device!r}, device_type={self._device_type!r})"


def _standard_namespace(namespace: Any) -> Any:
    if hasattr(namespace, "__array_namespace_info__"):
        return namespace
    try:
        with IMPORTING:
            import array_api_compat

        return array_api_compat.array_namespace(namespace.asarray(0))
    except (ImportError, AttributeError, TypeError) as error:
        raise TypeError(
            f"{namespace!r} is no namespace of the Array API standard, version 2024.12 or later. "
            "Give a module such as jax.numpy. PyTorch needs the package array-api-compat."
        ) from error
