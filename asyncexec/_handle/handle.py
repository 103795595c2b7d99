"""``Handle`` itself: its part as a future, NumPy's protocols, and indexing. Its base classes have the rest."""

# What an op gives has no type.
# mypy: disable-error-code="no-any-return, return-value"

from __future__ import annotations

import concurrent.futures
import operator
import sys
from collections.abc import Callable, Collection, Iterator, Sequence
from types import ModuleType
from typing import Any, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._array import state
from .._array.op import Op
from .._array.ready.functions import call, call_ufunc
from .._array.ready.indexing import get_item
from .._array.ready.writes import set_item
from .._array.transfers import move
from .._base.array_spec import Shape, describe
from .._base.device_spec import HOST, Device, DeviceLike, as_device_spec, short_name
from .._base.ndarrays import match_as_sequence
from .._base.recycling import recycle_instances
from .._ops.elementwise import op_of_ufunc
from .._ops.families import conversions
from .._ops.families.indexing import enqueue_getitem, enqueue_setitem, is_element
from .._ops.families.shapes import in_shape
from .._ops.table import OPS
from .._runtime import waits
from .._runtime.future import ValueFuture
from .._scheduler.node import Value
from . import other_libraries
from .conversions import element
from .methods import Methods, reshaped
from .protocols import array_function, array_namespace, array_ufunc

_RESHAPE = np.reshape
_MATCHES_SEQUENCES = bool(np.ndarray.__flags__ & 1 << 5)  # from NumPy 2.5, an array matches ``case [a, b]``
_UFUNC_METHODS = {name: OPS[getattr(np.ufunc, name)] for name in ("accumulate", "at", "outer", "reduce", "reduceat")}
# To find NumPy's commonest without a call.
_UFUNC_OPS: dict[Any, Op | None] = {
    ufunc: op_of_ufunc(ufunc) for ufunc in (np.add, np.subtract, np.multiply, np.divide, np.sqrt)
}


class Handle(Methods):
    """An array that may not be computed yet. ``asarray`` makes one.

    Its operators, indexing and array methods are those of ``numpy.ndarray``, and NumPy's functions take it. They give
    further handles without waiting for a result. A write shows through every view of the array, to the ops that are
    called later.

    ``await h`` gives the value as a read-only array, or as a NumPy scalar where NumPy gives one. It works under asyncio
    and trio, from any loop and thread, any number of times. ``resolve`` is the blocking form. ``float(h)``,
    ``bool(h)``, ``str(h)`` and pickling block too, and so do ``np.asarray(h)`` and DLPack, which on the host then share
    the handle's memory. ``repr(h)`` never waits, and gives the dtype, shape, device and state.

    A handle passes ``isinstance`` for ``numpy.ndarray``, and a scalar one for its NumPy scalar type. While the data
    decide its rank, it may be only a ``Handle``. An array hashes by identity. A scalar hashes by its value, and so
    waits, except in ``asyncio.gather`` and ``asyncio.as_completed``.

    Examples:
        >>> import numpy as np, asyncexec as ae
        >>> x = ae.asarray([[1.0, 4.0], [9.0, 16.0]])
        >>> y = np.sqrt(x).sum(axis=1)
        >>> y.shape
        (2,)
        >>> y.resolve()
        array([3., 7.])
    """

    __slots__ = ()

    def __init__(self) -> None:
        raise TypeError("a Handle is not made directly: use asyncexec.asarray(obj)")

    @property
    def node_id(self) -> int:
        """The number of the node that makes its current value. It is unique in the process, and larger than its
        inputs'.
        """
        return self._node_id()

    @property
    def backing_device(self) -> Device:
        """The device in whose memory it lives. That is ``device``, unless its kernel keeps the result on the host."""
        return self._type().memory.device

    @property
    def shape(self) -> Shape:
        """The lengths of its axes.

        This waits only if the data decide them, as after ``x[mask]``, ``np.unique``, ``submit``, or an ``op`` without
        ``infer``. Ops on such a handle are still enqueued at once, and a check that needs the shape fails their node.
        """
        return self._shape()

    @shape.setter
    def shape(self, shape: int | Sequence[int]) -> None:
        self._become(in_shape(self, shape))

    def future(self) -> concurrent.futures.Future[NDArray[Any]]:
        """Give a new ``concurrent.futures.Future`` of what ``resolve`` would give.

        Cancelling it ends only that wait. Its callbacks run one at a time, on a thread of the executor's.
        """
        return _HandleFuture(self._current(), is_element(self))

    def done(self) -> bool:
        """Say, without waiting, whether its node has ended, in success or not. One that is set aside is resumed."""
        return self._ready() is not None or waits.is_done(self._current())

    def cancel(self) -> bool:
        """Cancel its node, unless that has started. It and its dependents then raise ``NodeCancelledError``.

        Returns:
            Whether the node will not run.
        """
        value = self._current()
        was_pending = value.pending_cell() is not None
        value.type.runtime.cancel_value(value)
        is_cancelled = value.failure is not None and value.failure.cancelled
        if is_cancelled and was_pending and self._is_view():
            value.type.runtime.cancel_view(self._cancel_view(), self._node_id())
        return is_cancelled

    def to_device(self, device: DeviceLike, /, *, stream: None = None) -> Handle:
        """Copy it to a device, without waiting. No policy refuses this copy.

        Args:
            device: A ``Device``, a ``DeviceSpec``, or a name such as ``"GPU:0"``.
            stream: It must be None. The Array API standard has this parameter.

        Returns:
            A handle that is pinned to that device, so that ops on it follow it there.

        Raises:
            PlacementError: The executor has no such device.
        """
        if stream is not None:
            raise ValueError("to_device takes no stream: the executor orders its own copies")
        return wrap(move(self._current(), HOST.merge(as_device_spec(device)), "to_device"))

    def __repr__(self) -> str:
        array_type, storage = self._type(), self._storage
        if self._path is not None:
            storage = self._path.storages[-1]
        value = self._value if self._value is not None or storage is None else storage.value
        if value is not None and value.failure is not None:
            status = "cancelled" if value.failure.cancelled else "failed"
        else:
            status = "pending" if value is not None and value.data is None else "ready"
        device = short_name(array_type.home.device.name)
        return f"<Handle n{self._node_id()} {describe(array_type.shape, array_type.dtype)} on {device}, {status}>"

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        """For notebooks: the values, if they are at hand."""
        header = repr(self)
        is_here = header.endswith("ready>") and self._type().in_host_memory and self.done()
        printer.text(f"{header}\n{np.asarray(self._current().data)!r}" if is_here else header)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._is_scalar():
            return operator.getitem, (self[...], ())
        return asarray, (self.to_numpy(),)

    # NumPy's protocols.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
        op = _UFUNC_OPS.get(ufunc) or op_of_ufunc(ufunc)
        if op is None:
            result = NotImplemented
        elif method == "__call__":
            result = call_ufunc(self, op, inputs, options)
        else:
            unwrapped = {**options, "out": options["out"][0]} if "out" in options else options
            result = call(_UFUNC_METHODS[method], getattr(ufunc, method), inputs, unwrapped)
        return array_ufunc(ufunc, method, inputs, options) if result is NotImplemented else result

    def __array_function__(
        self, function: Callable[..., Any], types: Collection[type], args: tuple[Any, ...], kwargs: dict[str, Any], /
    ) -> Any:
        op = OPS.get(function)
        result = NotImplemented
        if function is _RESHAPE and len(args) == 2 and args[0] is self and not kwargs:
            result = reshaped(self, args[1])
        if op is not None and result is NotImplemented:
            result = call(op, op.run, args, kwargs)
        return array_function(function, types, args, kwargs) if result is NotImplemented else result

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        return array_namespace(api_version)

    # Indexing.

    def __getitem__(self, key: Any) -> Handle:
        result = get_item(self, key)
        return enqueue_getitem(self, key) if result is None else result

    def __setitem__(self, key: Any, value: Any) -> None:
        is_own_row = type(key) is int and type(value) is Handle and _is_own_view(self, value)
        if not (is_own_row and other_libraries.swaps_for_shuffle(self, key, value)) and not set_item(self, key, value):
            enqueue_setitem(self, key, value)

    def __delitem__(self, key: Any) -> None:
        raise ValueError("cannot delete array elements")

    def __len__(self) -> int:
        shape = self.shape
        if shape:
            return shape[0]
        if _MATCHES_SEQUENCES and other_libraries.is_matching():
            return sys.maxsize  # which no pattern has
        if self.dtype.kind in "biufcmM" or not is_element(self):
            raise TypeError("len() of unsized object")
        return len(element(self))

    def __iter__(self) -> Iterator[Handle]:
        if self.shape:
            return map(self.__getitem__, range(self.shape[0]))
        if self.dtype.kind in "biufcmM" or not is_element(self):
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(len(self)))


def asarray(
    obj: Any, *, dtype: DTypeLike | None = None, device: DeviceLike | None = None, copy: bool | None = None
) -> Handle:
    """Make a handle of an array.

    Args:
        obj: An array, a number, nested lists, or a handle, which is given back as it is if nothing changes.
        dtype: The dtype to convert to. By default it is the one that NumPy would choose.
        device: The device to pin it to. By default that is the requested one. With no request it stays on the host.
        copy: By default it takes a snapshot of an array, so that your later writes change nothing. With False it does
            not, and you promise not to write. With True it copies a handle too.

    Raises:
        TypeError: ``obj`` is a masked array, or has the object dtype.
        ValueError: ``obj`` is a ragged list, or ``copy`` is False and a copy is needed.
        PlacementError: The executor has no such device.

    Examples:
        >>> import numpy as np, asyncexec as ae
        >>> source = np.ones(3)
        >>> x = ae.asarray(source)
        >>> source[0] = 5
        >>> x.resolve()
        array([1., 1., 1.])
    """
    return conversions.asarray(obj, dtype=dtype, device=device, copy=copy)


class _HandleFuture(ValueFuture):
    def __init__(self, value: Value, is_scalar: bool) -> None:
        self._is_scalar = is_scalar or value.type.scalar
        super().__init__(value)

    def set_result(self, result: Any) -> None:
        super().set_result(result[()] if self._is_scalar and not result.ndim else result)


def _is_own_view(handle: Handle, other: Handle) -> bool:
    if handle._path is None and other._path is None:
        return other._storage is not None and other._storage is handle._storage
    return handle._storages()[:1] == other._storages()[:1]


if _MATCHES_SEQUENCES:
    match_as_sequence(Handle)
recycle_instances(Handle, state.HandleState)
state.set_handle_class(Handle)
wrap = cast("Callable[[Value], Handle]", state.wrap)
