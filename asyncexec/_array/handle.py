"""An array that may not be computed yet."""

from __future__ import annotations

import concurrent.futures
import contextlib
import math
import operator
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._base.array_spec import DType, Shape, describe
from .._base.device_spec import HOST, Device, DeviceLike, as_device_spec, short_name
from .._devices.buffers import read_only
from .._placement.scope import current_scope
from .._runtime import waits
from .._runtime.future import ValueFuture
from .._runtime.plan import ArrayType
from .._runtime.suspend import await_on, block_on, loop_turn_is_due, refuse_if_strict
from .._scheduler.node import Value
from .array import Array
from .paths import Path, derive
from .transfers import move

if TYPE_CHECKING:
    from .array import Method


class Handle(Array):
    """An array that may not be computed yet. Make one with ``asarray``; await it, or ``resolve`` it, for the data.

    The methods that mirror ``ndarray``'s are declared here and defined with their ops, in the op families.
    """

    __slots__ = ("_path",)

    _path: Path | None  # None until it is viewed or written

    if TYPE_CHECKING:
        T: Handle
        mT: Handle
        real: Handle
        imag: Handle
        flat: Any
        all: ClassVar[Method]
        any: ClassVar[Method]
        argmax: ClassVar[Method]
        argmin: ClassVar[Method]
        argpartition: ClassVar[Method]
        argsort: ClassVar[Method]
        astype: ClassVar[Method]
        choose: ClassVar[Method]
        clip: ClassVar[Method]
        compress: ClassVar[Method]
        conj: ClassVar[Method]
        conjugate: ClassVar[Method]
        copy: ClassVar[Method]
        cumprod: ClassVar[Method]
        cumsum: ClassVar[Method]
        diagonal: ClassVar[Method]
        dot: ClassVar[Method]
        flatten: ClassVar[Method]
        max: ClassVar[Method]
        mean: ClassVar[Method]
        min: ClassVar[Method]
        prod: ClassVar[Method]
        ravel: ClassVar[Method]
        repeat: ClassVar[Method]
        reshape: ClassVar[Method]
        round: ClassVar[Method]
        searchsorted: ClassVar[Method]
        squeeze: ClassVar[Method]
        std: ClassVar[Method]
        sum: ClassVar[Method]
        swapaxes: ClassVar[Method]
        take: ClassVar[Method]
        trace: ClassVar[Method]
        transpose: ClassVar[Method]
        var: ClassVar[Method]
        view: ClassVar[Method]
        nonzero: ClassVar[Callable[..., tuple[Handle, ...]]]
        fill: ClassVar[Callable[..., None]]
        partition: ClassVar[Callable[..., None]]
        put: ClassVar[Callable[..., None]]
        sort: ClassVar[Callable[..., None]]
        __array_namespace__: ClassVar[Callable[..., Any]]
        __setitem__: ClassVar[Callable[..., None]]
        __iadd__: ClassVar[Method]
        __isub__: ClassVar[Method]
        __imul__: ClassVar[Method]
        __itruediv__: ClassVar[Method]
        __ifloordiv__: ClassVar[Method]
        __imod__: ClassVar[Method]
        __ipow__: ClassVar[Method]
        __imatmul__: ClassVar[Method]
        __iand__: ClassVar[Method]
        __ior__: ClassVar[Method]
        __ixor__: ClassVar[Method]
        __ilshift__: ClassVar[Method]
        __irshift__: ClassVar[Method]

    def __init__(self) -> None:
        raise TypeError("a Handle is not made directly: use asyncexec.asarray(obj)")

    def _current(self) -> Value:
        value = self._value
        if value is None:
            assert self._path is not None
            return derive(self, self._path)
        return value

    def _type(self) -> ArrayType:
        value = self._value
        if value is None:
            assert self._path is not None
            return self._path.type
        return value.type

    def _known_type(self) -> ArrayType:
        """Waits for the data. What is learnt counts for later ops only from now on, never by the luck of timing."""
        refuse_if_strict()
        value = self._current()
        block_on(waits.computed(value), None, "the data decide this handle's shape or dtype")
        array_type = value.type
        shape, dtype = array_type.memory.driver.describe(value.data)
        scalar = array_type.scalar and not shape
        value.type = array_type = array_type.home.array_type(
            shape, dtype, memory=array_type.memory, pinned=array_type.pinned, scalar=scalar
        )
        if self._path is not None:
            self._path.type = array_type
        return array_type

    @property
    def node_id(self) -> int:
        """The node that makes the current value."""
        return self._current().node_id

    @property
    def device(self) -> Device:
        """Where its op runs."""
        return self._type().home.device

    @property
    def backing_device(self) -> Device:
        """Where its memory lives."""
        return self._type().memory.device

    @property
    def shape(self) -> Shape:
        shape = self._type().shape
        return self._known_type().shape if shape is None else shape  # type: ignore[return-value]

    @property
    def dtype(self) -> DType:
        dtype = self._type().dtype
        return self._known_type().dtype if dtype is None else dtype  # type: ignore[return-value]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    def __await__(self) -> Generator[Any, None, NDArray[Any]]:
        value = self._value or self._current()
        if value.data is not None and value.type.in_host_memory and not loop_turn_is_due():
            return read_only(value.data)
        return (yield from await_on(waits.on_host(value)).__await__())

    def resolve(self, timeout: float | None = None) -> NDArray[Any]:
        """Block until the array is computed, and give it as a read-only NumPy array."""
        refuse_if_strict()
        value = self._value or self._current()
        if value.data is not None and value.type.in_host_memory and current_scope().stop is None:
            return read_only(value.data)
        return block_on(waits.on_host(value), timeout)

    def future(self) -> concurrent.futures.Future[NDArray[Any]]:
        """A new future of the array. Cancelling it ends only that wait."""
        return ValueFuture(self._current())

    def done(self) -> bool:
        """Whether the node has ended, in success or not."""
        return waits.is_done(self._current())

    def cancel(self) -> bool:
        """Cancel the node and its dependents, unless it has started. True if it will not run."""
        value = self._current()
        value.type.runtime.cancel_value(value)
        return value.failure is not None and value.failure.cancelled

    def to_device(self, device: DeviceLike, /, *, stream: None = None) -> Handle:
        """An explicit copy to ``device``."""
        if stream is not None:
            raise ValueError("to_device takes no stream: the executor orders its own copies")
        return wrap(move(self._current(), HOST.merge(as_device_spec(device)), "to_device"))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Handle]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(self.shape[0]))

    def __contains__(self, item: Any) -> bool:
        return (item.resolve() if isinstance(item, Handle) else item) in self.resolve()

    def __repr__(self) -> str:
        array_type, value = self._type(), self._value
        if value is None:
            state = "written"
        elif value.failure is not None:
            state = "cancelled" if value.failure.cancelled else "failed"
        else:
            state = "pending" if value.data is None else "ready"
        node = "" if value is None else f"n{value.node_id} "
        device = short_name(array_type.home.device.name)
        return f"<Handle {node}{describe(array_type.shape, array_type.dtype)} on {device}, {state}>"

    # All below wait.

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        # A writable copy by default, which SciPy needs. Without a copy the array is read-only.
        return np.array(self.resolve(), dtype=dtype, copy=copy is not False, order="K")

    def __bool__(self) -> bool:
        return bool(self.resolve())

    def __int__(self) -> int:
        return int(self.resolve())

    def __float__(self) -> float:
        return float(self.resolve())

    def __complex__(self) -> complex:
        return complex(self.resolve())

    def __index__(self) -> int:
        array_type = self._type()
        if array_type.shape or (array_type.dtype is not None and array_type.dtype.kind not in "iu"):
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(self.resolve())

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self.resolve()[()], ndigits)  # type: ignore[call-overload]

    def __str__(self) -> str:
        return str(self.resolve())

    def __format__(self, spec: str) -> str:
        return format(self.resolve(), spec)

    def item(self, *index: Any) -> Any:
        return self.resolve().item(*index)

    def tolist(self) -> Any:
        return self.resolve().tolist()

    def to_numpy(self) -> NDArray[Any]:
        """A writable copy. Matplotlib looks for this name."""
        return np.array(self)

    def tobytes(self, order: Literal["K", "A", "C", "F"] = "C") -> bytes:
        return self.resolve().tobytes(order)

    def tofile(self, *args: Any, **options: Any) -> None:
        self.resolve().tofile(*args, **options)

    def __dlpack__(
        self, /, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        # Consumers such as PyTorch ignore the read-only flag, so they share memory only if they insist.
        array = self.__array__(copy=copy)
        if copy is False and (max_version is None or max_version[0] < 1):
            with contextlib.suppress(ValueError):
                array.flags.writeable = True  # the old protocol has no read-only flag, and NumPy would refuse
        return array.__dlpack__(stream=stream, max_version=max_version, dl_device=dl_device)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # the CPU, which is where ``__dlpack__`` brings the data

    def __reduce__(self) -> tuple[Any, ...]:
        from .creation import asarray

        return asarray, (np.array(self.resolve(), order="K"),)

    def __copy__(self) -> Handle:
        return self.copy(order="K")

    def __deepcopy__(self, memo: Any) -> Handle:
        return self.copy(order="K")


def wrap(value: Value) -> Handle:
    handle = object.__new__(Handle)
    handle._value = value
    handle._path = None
    return handle


def method(*names: str, on: type = Handle) -> Callable[[Any], Any]:
    """Make a function, or a property, a member of Handle under each name."""

    def attach(member: Any) -> Any:
        for name in names:
            setattr(on, name, member)
        return member

    return attach
