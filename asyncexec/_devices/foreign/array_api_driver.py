"""The driver behind ``ArrayApi``.

It never changes one of the library's arrays: some libraries cannot, and none says which results share memory. A
write gives its buffer a new vector.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..._base import trees
from ..._base.array_spec import DType, Shape
from ..._base.errors import DeviceError
from ..._base.interruptions import raise_if_from_handler
from .array_api_functions import GUARDED
from .calls import Compute, NumpyCall, residents_in
from .kernels import LibraryDriver
from .layout import Buffer, Resident
from .probes import agrees, awkward_values
from .selection import last_writes, positions
from .strided import sliced
from .unsupported import require

T = TypeVar("T")

_DTYPES = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()]  # noqa: SIM905
_RENAMED = {
    "absolute": "abs", "arccos": "acos", "arccosh": "acosh", "arcsin": "asin", "arcsinh": "asinh", "arctan": "atan",
    "arctan2": "atan2", "arctanh": "atanh", "conjugate": "conj", "fabs": "abs", "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift", "right_shift": "bitwise_right_shift", "power": "pow", "rint": "round",
}  # fmt: skip
_OUT_OF_MEMORY = re.compile("out of memory|can't allocate memory|RESOURCE_EXHAUSTED", re.IGNORECASE)


class ArrayApiDriver(LibraryDriver):
    table = GUARDED

    def __init__(self, xp: Any, device: Any, device_type: str) -> None:
        self.xp = xp
        self.device_type = device_type
        try:
            self._device = xp.asarray([0], device=device).device
            indexing = xp.__array_namespace_info__().default_dtypes(device=self._device)["indexing"]
        except Exception as error:
            raise DeviceError(f"cannot use the device {device!r} of {getattr(xp, '__name__', xp)}: {error}") from error
        self._dtypes = {dtype: getattr(xp, dtype.name) for dtype in _DTYPES if hasattr(xp, dtype.name)}
        self._numpy_dtypes = {own: dtype for dtype, own in self._dtypes.items()}
        self.index_dtype = self._numpy_dtype(indexing)
        # What has been tried.
        self._holds: dict[DType, bool] = {}
        self._loops: dict[Any, Callable[..., Any] | None] = {}
        self._works: dict[Any, bool] = {}

    def can_hold(self, dtype: DType | None) -> bool:
        if dtype is None:
            return True
        if dtype not in self._holds:
            self._holds[dtype] = dtype in self._dtypes and self._keeps(dtype)
        return self._holds[dtype]

    def _keeps(self, dtype: DType) -> bool:
        """Whether values come back as they went, through all that views and writes need."""
        xp, values = self.xp, awkward_values(dtype)
        try:
            if dtype != np.float16 and dtype.name not in xp.__array_namespace_info__().dtypes(device=self._device):
                return False
            array = self.to_device(values)
            array = xp.take(xp.flip(xp.concat([array])), self.arange(len(values)))
            back = self.to_host(xp.where(self.full((), True, np.dtype(bool)), array, array))
        except Exception as error:
            raise_if_from_handler(error)
            return False
        return back.dtype == dtype and np.array_equal(back, values[::-1], equal_nan=True)

    def loop(self, ufunc: np.ufunc, dtype: DType) -> Callable[..., Any] | None:
        if (ufunc, dtype) not in self._loops:
            name = ufunc.__name__
            function = getattr(self.xp, _RENAMED.get(name, name), None)
            if function is not None and ufunc in (np.remainder, np.floor_divide) and dtype.kind in "iu":
                function = functools.partial(self._divide_integers, function, ufunc is np.floor_divide, dtype)
            fit = function is not None and getattr(np, name, None) is ufunc and ufunc.nout == 1
            self._loops[ufunc, dtype] = function if fit and function and agrees(self, ufunc, function, dtype) else None
        return self._loops[ufunc, dtype]

    def _divide_integers(self, function: Any, is_quotient: bool, dtype: DType, x: Any, y: Any) -> Any:
        """NumPy has answers for the two divisors that make a processor trap."""
        where, zero = self.xp.where, self.full((), 0, dtype)
        one = self.full((), 1, dtype)
        negates = y == (zero - one if dtype.kind == "i" else zero)
        result = function(x, where((y == zero) | negates, one, y))
        return where(y == zero, zero, where(negates, zero - x, result)) if is_quotient else result

    def translate(self, call: NumpyCall, args: Any, options: dict[str, Any]) -> Compute:
        compute = super().translate(call, args, options)
        if call.function in self.table:
            key = (call.function, call.dtypes, *options, *[(x.dtype, x.ndim) for x in residents_in((args, options))])
            if key not in self._works:
                self._works[key] = self._try_miniatures(call, args, options)
            require(self._works[key])
        return compute

    def _try_miniatures(self, call: NumpyCall, args: Any, options: dict[str, Any]) -> bool:
        """Libraries lack functions for some dtypes, and only say so when called."""
        args, options = trees.replace((args, options), Resident, Resident.miniature)
        if call.function is np.var or call.function is np.std:
            options = {**options, "ddof": 0}
        with np.errstate(all="ignore"):
            try:
                call.function(*args, **options)
            except Exception as error:
                raise_if_from_handler(error)
                return True  # these arguments say nothing about the library
            try:
                args, options = trees.replace((args, options), np.ndarray, self.send)
                self._try(super().translate(call, args, options))
            except Exception as error:
                raise_if_from_handler(error)
                return False
        return True

    def _try(self, compute: Compute) -> None:
        checks, self.launched.checks = getattr(self.launched, "checks", []), []
        try:
            compute()
        finally:
            self.launched.checks = checks

    def to_device(self, flat: NDArray[Any]) -> Any:
        # PyTorch warns about memory that is read-only.
        source = flat if flat.flags.writeable else flat.copy()
        return self.xp.asarray(source, dtype=self._dtypes[flat.dtype], device=self._device, copy=True)

    def to_host(self, flat: Any) -> NDArray[Any]:
        if hasattr(flat, "resolve_conj"):  # PyTorch defers these two, and cannot export until they are done
            flat = flat.resolve_conj().resolve_neg()
        try:
            array = np.from_dlpack(flat, device="cpu")
        except (BufferError, RuntimeError, TypeError, ValueError):
            array = np.asarray(flat.cpu() if hasattr(flat, "cpu") else flat)
        return np.array(array, order="C")

    def view(self, resident: Resident) -> Any:
        xp, flat = self.xp, resident.buffer.flat
        if not resident.size:
            return self.full(resident.shape, 0, resident.dtype)
        if resident.dtype != resident.buffer.dtype:
            if resident.buffer.dtype.kind != "c" or resident.dtype != np.finfo(resident.buffer.dtype).dtype:
                return self.view(self.send(self.fetch(resident, strided=True)))  # the standard cannot reinterpret
            flat = self.flatten(xp.stack([xp.real(flat), xp.imag(flat)], axis=-1))
        array = sliced(xp, flat, resident)
        if array is None:
            array = xp.reshape(xp.take(flat, self.flatten(positions(self, resident))), resident.shape)
        return array

    def assign(self, target: Resident, array: Any) -> None:
        buffer = target.buffer
        require(target.dtype == buffer.dtype)
        if not target.is_dense():
            self.scatter(buffer, self.flatten(positions(self, target)), self.flatten(array))
            return
        start, stop = (end // target.dtype.itemsize for end in target.span())
        parts = [self.flatten(array, target.order())]
        if start:
            parts.insert(0, buffer.flat[:start])
        if stop < buffer.flat.shape[0]:
            parts.append(buffer.flat[stop:])
        buffer.flat = self.xp.concat(parts) if len(parts) > 1 else parts[0]

    def scatter(self, buffer: Buffer, places: Any, values: Any) -> None:
        xp, every = self.xp, self.arange(buffer.flat.shape[0])
        last = last_writes(xp, places, every)
        buffer.flat = xp.where(xp.take(places, last) == every, xp.take(values, last), buffer.flat)

    def make_exclusive(self, operands: list[Any], position: int) -> None:
        target = operands[position]
        operands[position] = target.on(Buffer(target.buffer.flat, target.buffer.dtype, target.buffer.nbytes))

    def arange(self, length: int) -> Any:
        return self.xp.arange(length, dtype=self._dtypes[self.index_dtype], device=self._device)

    def full(self, shape: Shape, value: Any, dtype: DType) -> Any:
        return self.xp.full(shape, dtype.type(value).item(), dtype=self._dtypes[dtype], device=self._device)

    def dtype_of(self, array: Any) -> DType:
        return self._numpy_dtype(array.dtype)

    def _numpy_dtype(self, own: Any) -> DType:
        try:
            return self._numpy_dtypes[own]
        except KeyError:  # JAX reports NumPy's dtypes, which equal its own but hash differently
            return np.dtype(str(own))

    def convert(self, array: Any, dtype: DType) -> Any:
        return self.xp.astype(array, self._dtypes[dtype])

    def finished(self, work: Callable[[], T]) -> T:
        results = work()
        for resident in residents_in(results):
            # The standard has no call that waits. Reading an element does.
            if resident.buffer.nbytes:
                first = resident.buffer.flat[0]
                bool(first == first)
        return results

    def claim(self, result: Any) -> Any:
        if isinstance(result, np.ndarray | np.generic):
            return self.view(self.send(np.asarray(result)))
        result = result.detach() if hasattr(result, "detach") else result
        return self.xp.asarray(result, device=self._device, copy=True)

    def fatal(self, error: Exception) -> Exception | None:
        if isinstance(error, RuntimeError) and _OUT_OF_MEMORY.search(str(error)):
            return MemoryError(str(error))
        return super().fatal(error)
