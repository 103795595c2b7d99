"""A handle's share of the methods of ``numpy.ndarray``. Most are the op of NumPy's function of the same name."""

# What an op gives has no type.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import operator
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._array.ready.functions import call
from .._array.state import HandleState
from .._base.errors import ObjectDtypeError
from .._base.ndarrays import elements
from .._base.thresholds import CHEAP
from .._ops.table import OPS
from .flat import Flat
from .operators import Operators
from .protocols import array_function, is_called_by_library

Axes = int | tuple[int, ...] | None
Order = Literal["K", "A", "C", "F"] | None

_ARRAY, _TRANSPOSE, _RESHAPE = np.ndarray, np.ndarray.transpose, np.ndarray.reshape
_MT, _REAL, _IMAG = map(operator.attrgetter, ("mT", "real", "imag"))
_AS_VIEW = {"copy": False}
_RESHAPE_OP = OPS[np.reshape]
_VIEW = OPS[np.transpose]  # what it says of costs holds for any view


class Methods(Operators):
    """The part of ``Handle`` that has the array methods."""

    __slots__ = ()

    @property
    def itemsize(self) -> int:
        """The number of bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The number of bytes in all its elements. This waits only if the data decide its shape or dtype."""
        return self.size * self.itemsize

    # Views.

    @property
    def T(self) -> Self:
        """A view with the axes in reverse order."""
        result = call(_VIEW, _TRANSPOSE, (self,), None)
        return self.transpose() if result is NotImplemented else result

    @property
    def mT(self) -> Self:
        """A view with the last two axes swapped."""
        return _call(np.matrix_transpose, _MT, (self,), None)

    @property
    def real(self) -> Self:
        """A view of the real parts. It can be assigned to."""
        return _call(np.real, _REAL, (self,), None)

    @real.setter
    def real(self, value: Any) -> None:
        _assign(self.real, value)

    @property
    def imag(self) -> Self:
        """The imaginary parts. For complex numbers it is a view, and can be assigned to."""
        return _call(np.imag, _IMAG, (self,), None)

    @imag.setter
    def imag(self, value: Any) -> None:
        dtype = self._type().dtype
        if dtype is not None and dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        _assign(self.imag, value)

    @property
    def flat(self) -> Any:
        """Its elements in C order, to iterate over, index or assign to, as ``numpy.ndarray.flat`` has them."""
        return Flat(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        self.flat[...] = value

    def transpose(self, *axes: Any) -> Self:
        """Give a view with the axes permuted, as ``numpy.ndarray.transpose`` does."""
        return _call(np.transpose, _ARRAY.transpose, (self, axes[0] if len(axes) == 1 else axes or None), None)

    def reshape(self, *shape: Any, order: Order = "C", copy: bool | None = None) -> Self:
        """Give the same elements in another shape, in a view if it can, as ``numpy.ndarray.reshape`` does."""
        if not shape:
            raise TypeError("reshape() takes exactly 1 argument (0 given)")
        lengths = shape[0] if len(shape) == 1 else shape
        result = reshaped(self, lengths) if order == "C" and copy is None else NotImplemented
        return _call(np.reshape, None, (self, lengths, order), {"copy": copy}) if result is NotImplemented else result

    def ravel(self, order: Order = "C") -> Self:
        """Give the elements along one axis, in a view where that is possible, as ``numpy.ndarray.ravel`` does."""
        return _call(np.ravel, _ARRAY.ravel, (self, order), None)

    def squeeze(self, axis: Axes = None) -> Self:
        """Give a view without the axes of length one, as ``numpy.ndarray.squeeze`` does."""
        return _call(np.squeeze, _ARRAY.squeeze, (self, axis), None)

    def swapaxes(self, axis1: int, axis2: int) -> Self:
        """Give a view with two axes swapped, as ``numpy.ndarray.swapaxes`` does."""
        return _call(np.swapaxes, _ARRAY.swapaxes, (self, axis1, axis2), None)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Self:
        """Give a read-only view of a diagonal, as ``numpy.ndarray.diagonal`` does."""
        return _call(np.diagonal, _ARRAY.diagonal, (self, offset, axis1, axis2), None)

    def view(self, dtype: DTypeLike | None = None, type: Any = None) -> Self:
        """Give a view of the same memory, perhaps under another dtype, as ``numpy.ndarray.view`` does."""
        return _method(
            _ARRAY.view, (self,) if dtype is None else (self, dtype), None if type is None else {"type": type}
        )

    def conj(self) -> Self:
        """Give the complex conjugates, as ``numpy.ndarray.conj`` does."""
        return _method(_ARRAY.conj, (self,), None)

    def conjugate(self) -> Self:
        """Give the complex conjugates, as ``numpy.ndarray.conjugate`` does."""
        return self.conj()

    # Copies.

    def copy(self, order: Order = "C") -> Self:
        """Give a copy, which later writes do not reach, as ``numpy.ndarray.copy`` does."""
        return _method(_ARRAY.copy, (self, order), None)

    def __copy__(self) -> Self:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Self:
        return self.copy("K")

    def flatten(self, order: Order = "C") -> Self:
        """Give a copy of the elements along one axis, as ``numpy.ndarray.flatten`` does."""
        return _method(_ARRAY.flatten, (self, order), None)

    def astype(
        self, dtype: DTypeLike, order: Order = "K", casting: str = "unsafe", subok: bool = True, copy: bool = True
    ) -> Self:
        """Convert the elements to another dtype, as ``numpy.ndarray.astype`` does."""
        try:
            return _method(_ARRAY.astype, (self, dtype, order, casting, subok, copy), None)
        except ObjectDtypeError:
            if not is_called_by_library():
                raise
        return self.resolve().astype(dtype, order, casting)  # type: ignore[call-overload]

    def take(self, indices: ArrayLike, axis: int | None = None, out: Any = None, mode: str = "raise") -> Self:
        """Give the elements at some indices, as ``numpy.ndarray.take`` does."""
        return _call(np.take, _ARRAY.take, (self, indices, axis, out, mode), None)

    def choose(self, choices: Any, out: Any = None, mode: str = "raise") -> Self:
        """Use the elements as indices to pick among arrays, as ``numpy.ndarray.choose`` does."""
        return _call(np.choose, None, (self, choices, out, mode), None)

    def compress(self, condition: ArrayLike, axis: int | None = None, out: Any = None) -> Self:
        """Give the slices for which a condition holds, as ``numpy.ndarray.compress`` does."""
        return _call(np.compress, None, (condition, self, axis, out), None)

    def repeat(self, repeats: ArrayLike, axis: int | None = None) -> Self:
        """Repeat each element, as ``numpy.ndarray.repeat`` does."""
        return _call(np.repeat, _ARRAY.repeat, (self, repeats, axis), None)

    # Reductions. The options are NumPy's ``initial``, ``where``, ``mean`` and ``correction``.

    def sum(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        *more: Any,
        **options: Any,
    ) -> Self:
        """Add up the elements, as ``numpy.ndarray.sum`` does."""
        return _call(np.sum, _ARRAY.sum, (self, axis, dtype, out, keepdims, *more), options)

    def prod(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        *more: Any,
        **options: Any,
    ) -> Self:
        """Multiply the elements together, as ``numpy.ndarray.prod`` does."""
        return _call(np.prod, _ARRAY.prod, (self, axis, dtype, out, keepdims, *more), options)

    def max(self, axis: Axes = None, out: Any = None, keepdims: bool = False, *more: Any, **options: Any) -> Self:
        """Give the largest element, as ``numpy.ndarray.max`` does."""
        return _call(np.max, _ARRAY.max, (self, axis, out, keepdims, *more), options)

    def min(self, axis: Axes = None, out: Any = None, keepdims: bool = False, *more: Any, **options: Any) -> Self:
        """Give the smallest element, as ``numpy.ndarray.min`` does."""
        return _call(np.min, _ARRAY.min, (self, axis, out, keepdims, *more), options)

    def mean(
        self, axis: Axes = None, dtype: DTypeLike | None = None, out: Any = None, keepdims: bool = False, **options: Any
    ) -> Self:
        """Give the arithmetic mean, as ``numpy.ndarray.mean`` does."""
        return _call(np.mean, _ARRAY.mean, (self, axis, dtype, out, keepdims), options)

    def var(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        **options: Any,
    ) -> Self:
        """Give the variance, as ``numpy.ndarray.var`` does."""
        return _call(np.var, _ARRAY.var, (self, axis, dtype, out, ddof, keepdims), options)

    def std(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        **options: Any,
    ) -> Self:
        """Give the standard deviation, as ``numpy.ndarray.std`` does."""
        return _call(np.std, _ARRAY.std, (self, axis, dtype, out, ddof, keepdims), options)

    def any(self, axis: Axes = None, out: Any = None, keepdims: bool = False, **options: Any) -> Self:
        """Give a handle that says whether any element is true, as ``numpy.ndarray.any`` does."""
        if out is None and not keepdims:  # NumPy's method takes these in other positions
            return _call(np.any, _ARRAY.any, (self, axis), options)
        return _call(np.any, None, (self, axis, out, keepdims), options)

    def all(self, axis: Axes = None, out: Any = None, keepdims: bool = False, **options: Any) -> Self:
        """Give a handle that says whether every element is true, as ``numpy.ndarray.all`` does."""
        if out is None and not keepdims:  # NumPy's method takes these in other positions
            return _call(np.all, _ARRAY.all, (self, axis), options)
        return _call(np.all, None, (self, axis, out, keepdims), options)

    def argmax(self, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Self:
        """Give the index of the largest element, as ``numpy.ndarray.argmax`` does."""
        return _call(np.argmax, _ARRAY.argmax, (self, axis, out), {"keepdims": True} if keepdims else None)

    def argmin(self, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Self:
        """Give the index of the smallest element, as ``numpy.ndarray.argmin`` does."""
        return _call(np.argmin, _ARRAY.argmin, (self, axis, out), {"keepdims": True} if keepdims else None)

    def trace(
        self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None, out: Any = None
    ) -> Self:
        """Add up a diagonal, as ``numpy.ndarray.trace`` does."""
        return _call(np.trace, _ARRAY.trace, (self, offset, axis1, axis2, dtype, out), None)

    # Other computations.

    def cumsum(self, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None) -> Self:
        """Give the running sums, as ``numpy.ndarray.cumsum`` does."""
        return _call(np.cumsum, _ARRAY.cumsum, (self, axis, dtype, out), None)

    def cumprod(self, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None) -> Self:
        """Give the running products, as ``numpy.ndarray.cumprod`` does."""
        return _call(np.cumprod, _ARRAY.cumprod, (self, axis, dtype, out), None)

    def dot(self, b: ArrayLike, out: Any = None) -> Self:
        """Give the dot product with another array, as ``numpy.ndarray.dot`` does."""
        return _call(np.dot, _ARRAY.dot, (self, b, out), None)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Self:
        """Limit the elements to an interval, as ``numpy.ndarray.clip`` does."""
        return _call(np.clip, _ARRAY.clip, (self, min, max, out), options)

    def round(self, decimals: int = 0, out: Any = None) -> Self:
        """Round the elements to a number of decimals, as ``numpy.ndarray.round`` does."""
        return _call(np.round, _ARRAY.round, (self, decimals, out), None)

    def nonzero(self) -> tuple[Self, ...]:
        """Give the indices of the elements that are not zero, as ``numpy.ndarray.nonzero`` does."""
        return _call(np.nonzero, _ARRAY.nonzero, (self,), None)

    def searchsorted(self, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None) -> Self:
        """Give the indices at which values would go in this sorted array, as ``numpy.ndarray.searchsorted`` does."""
        return _call(np.searchsorted, _ARRAY.searchsorted, (self, v, side, sorter), None)

    def argsort(self, axis: int | None = -1, kind: str | None = None, order: Any = None, **options: Any) -> Self:
        """Give the indices that would sort it, as ``numpy.ndarray.argsort`` does."""
        return _call(np.argsort, _ARRAY.argsort, (self, axis, kind, order), options)

    def argpartition(self, kth: Any, axis: int | None = -1, kind: str = "introselect", order: Any = None) -> Self:
        """Give the indices that would partition it, as ``numpy.ndarray.argpartition`` does."""
        return _call(np.argpartition, _ARRAY.argpartition, (self, kth, axis, kind, order), None)

    # Writes.

    def fill(self, value: Any) -> None:
        """Set every element to one value, as ``numpy.ndarray.fill`` does."""
        _method(_ARRAY.fill, (self, value), None)

    def put(self, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
        """Set the elements at some flat indices, as ``numpy.ndarray.put`` does."""
        _call(np.put, None, (self, ind, v, mode), None)

    def sort(self, axis: int = -1, kind: str | None = None, order: Any = None, **options: Any) -> None:
        """Sort it in place, as ``numpy.ndarray.sort`` does."""
        _method(_ARRAY.sort, (self, axis, kind, order), options)

    def partition(self, kth: Any, axis: int = -1, kind: str | None = None, order: Any = None) -> None:
        """Partition it in place, as ``numpy.ndarray.partition`` does."""
        _method(_ARRAY.partition, (self, kth, axis, kind or "introselect", order), None)


def _call(function: Any, method: Any, args: tuple[Any, ...], options: Any) -> Any:
    """``method`` is NumPy's, if that takes the same arguments as ``function``. It is a microsecond quicker."""
    op = OPS[function]
    result = call(op, op.run if method is None else method, args, options)
    return array_function(function, (), args, options or {}) if result is NotImplemented else result


def _method(method: Any, args: tuple[Any, ...], options: Any) -> Any:
    """For a method that has an op of its own."""
    op = OPS[method]
    result = call(op, method, args, options)
    return op.enqueue(*args, **(options or {})) if result is NotImplemented else result


def reshaped(handle: HandleState, shape: Any) -> Any:
    """On the ready path, or NotImplemented. A view needs no data, however large the array is."""
    if type(handle._numpy) is _ARRAY and elements(handle._numpy) <= CHEAP:  # it may as well be a copy
        result = call(_RESHAPE_OP, _RESHAPE, (handle, shape), None)
        if result is not NotImplemented:
            return result
    return call(_VIEW, _RESHAPE, (handle, shape), _AS_VIEW)


def _assign(handle: Any, value: Any) -> None:
    handle[...] = value
