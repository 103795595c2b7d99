"""The names that look at an array's type or memory, which NumPy's own would take a handle for something else."""

from __future__ import annotations

import types
import warnings
from typing import Any

import numpy as np

from .._handle.handle import Handle
from .._ops.definitions import Function, settled
from .._ops.one_node import leaves
from ._creation import creating

_empty = creating(np.empty)


class _EitherArray(type):
    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, Handle | np.ndarray)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is cls or issubclass(subclass, Handle | np.ndarray)

    def __call__(
        cls, shape: Any, dtype: Any = float, buffer: Any = None, offset: int = 0, strides: Any = None, order: Any = None
    ) -> Any:
        if isinstance(buffer, Handle):
            raise TypeError("a handle is no buffer: use its view() and reshape(), or ae.borrow(handle)")
        if buffer is None and strides is None:
            return _empty(shape, dtype, order or "C")
        return np.ndarray(shape, dtype, buffer, offset, strides, order)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.ndarray, name)


class ndarray(metaclass=_EitherArray):
    """Stands for handles and NumPy's arrays alike, in ``isinstance`` and in annotations. Calling it is ``empty``."""

    __module__ = "asyncexec.numpy"
    __class_getitem__: Any = classmethod(types.GenericAlias)

    def __init_subclass__(cls) -> None:
        raise TypeError("asyncexec.numpy.ndarray cannot be subclassed: import numpy itself, and subclass its ndarray")


def formatting(function: Function) -> Function:
    """For a function that tells how many digits a number has from its type."""
    return lambda *args, **kwargs: function(*map(settled, args), **{k: settled(v) for k, v in kwargs.items()})


def isscalar(element: Any) -> bool:
    if isinstance(element, Handle):
        return element._type().scalar and not element.shape
    return np.isscalar(element)


def isfortran(a: Any) -> bool:
    return np.isfortran(a.resolve() if isinstance(a, Handle) else a)


def asmatrix(data: Any, dtype: Any = None) -> Any:
    if isinstance(data, Handle):
        warnings.warn(
            "asmatrix copies a handle, so a write to one does not show in the other. Ask for the copy: np.matrix(h).",
            RuntimeWarning,
            stacklevel=2,
        )
        data = np.array(data)
    return np.asmatrix(data, dtype)


def nditer(op: Any, flags: Any = None, op_flags: Any = None, *args: Any, **kwargs: Any) -> Any:
    operands = op if type(op) in (list, tuple) else [op]
    is_nested = bool(op_flags) and not isinstance(op_flags[0], str)
    for operand, own in zip(operands, op_flags if is_nested else [op_flags] * len(operands), strict=False):
        if isinstance(operand, Handle) and not {"readwrite", "writeonly"}.isdisjoint(leaves(own)):
            raise TypeError("nditer cannot write to a handle: iterate over the array that ae.borrow(handle) gives")
    return np.nditer(op, flags, op_flags, *args, **kwargs)
