"""An array that may not be computed yet.

Each op first tries the ready path. What that leaves goes to the op table, which ``_ops`` fills.
"""

# What the op table gives has no type.
# mypy: disable-error-code="no-any-return"

from __future__ import annotations

import concurrent.futures
import math
import operator
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._array import rules
from .._array.apply import apply
from .._array.array import operand
from .._array.pacing import note_look
from .._array.ready import Rule, call, compute, compute_into, get_item, set_item, ufunc_rule, update
from .._array.rules import FUNCTION_RULES, UFUNC_RULES, rule_of_ufunc
from .._array.state import HandleState
from .._array.table import MEMBERS, OPERATORS
from .._array.transfers import move
from .._base.array_spec import DType, Shape, describe
from .._base.device_spec import HOST, Device, DeviceLike, as_device_spec, short_name
from .._devices.buffers import read_only
from .._placement.scope import current_scope
from .._runtime import waits
from .._runtime.future import ValueFuture
from .._runtime.plan import ArrayType
from .._runtime.runtime import Runtime
from .._runtime.suspend import await_on, block_on, loop_turn_is_due, refuse_if_strict, yield_to_loop
from .._scheduler.node import Value
from . import exports

if TYPE_CHECKING:
    import cython
else:
    from .._base import directives as cython

Axes = int | tuple[int, ...] | None
Order = Literal["K", "A", "C", "F"] | None

_NO_VALUE: Any = np._NoValue
_ARRAY, _RESHAPE = np.ndarray, np.reshape

_ADD = ufunc_rule(np.add, operator.add)
_SUB = ufunc_rule(np.subtract, operator.sub)
_MUL = ufunc_rule(np.multiply, operator.mul)
_TRUEDIV = ufunc_rule(np.divide, operator.truediv)
_FLOORDIV = ufunc_rule(np.floor_divide, operator.floordiv)
_MOD = ufunc_rule(np.remainder, operator.mod)
_POW = ufunc_rule(np.power, operator.pow)
_MATMUL = ufunc_rule(np.matmul, operator.matmul)
_AND = ufunc_rule(np.bitwise_and, operator.and_)
_OR = ufunc_rule(np.bitwise_or, operator.or_)
_XOR = ufunc_rule(np.bitwise_xor, operator.xor)
_LSHIFT = ufunc_rule(np.left_shift, operator.lshift)
_RSHIFT = ufunc_rule(np.right_shift, operator.rshift)
_LT = ufunc_rule(np.less, operator.lt)
_LE = ufunc_rule(np.less_equal, operator.le)
_GT = ufunc_rule(np.greater, operator.gt)
_GE = ufunc_rule(np.greater_equal, operator.ge)
_EQ = ufunc_rule(np.equal, operator.eq)
_NE = ufunc_rule(np.not_equal, operator.ne)
_NEG = ufunc_rule(np.negative, operator.neg)
_POS = ufunc_rule(np.positive, operator.pos)
_ABS = ufunc_rule(np.absolute, operator.abs)
_INVERT = ufunc_rule(np.invert, operator.invert)


@cython.freelist(32)
@cython.cclass
class Handle(HandleState):
    """An array that may not be computed yet. Make one with ``asarray``; await it, or ``resolve`` it, for the data.

    Its operators and array methods are those of ``numpy.ndarray``.
    """

    __slots__ = ()

    def __init__(self) -> None:
        raise TypeError("a Handle is not made directly: use asyncexec.asarray(obj)")

    def _blank(self) -> Any:
        return blank_handle()

    def _known_type(self) -> ArrayType:
        refuse_if_strict()
        value = self._current()
        block_on(waits.computed(value), None, "the data decide this handle's shape or dtype")
        return self._learn_type(value)

    @property
    def node_id(self) -> int:
        """The node that makes the current value."""
        return self._node_id()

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
        data = self._numpy
        shape = self._type().shape if data is None else data.shape
        return self._known_type().shape if shape is None else shape  # type: ignore[return-value]

    @shape.setter
    def shape(self, shape: int | Sequence[int]) -> None:
        self._become(MEMBERS["in_shape"](self, shape))

    @property
    def dtype(self) -> DType:
        data = self._numpy
        dtype = self._type().dtype if data is None else data.dtype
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
        value = self._current()
        if value.data is None or not value.type.in_host_memory or current_scope().stop is not None:
            return (yield from await_on(waits.on_host(value)).__await__())
        if loop_turn_is_due():
            yield from yield_to_loop().__await__()
        return read_only(value.data)

    def resolve(self, timeout: float | None = None) -> NDArray[Any]:
        """Block until the array is computed, and give it as a read-only NumPy array."""
        _look_at(self)
        value = self._current()
        if value.data is not None and value.type.in_host_memory:
            return read_only(value.data)
        return block_on(waits.on_host(value), timeout)

    def future(self) -> concurrent.futures.Future[NDArray[Any]]:
        """A new future of the array. Cancelling it ends only that wait."""
        return ValueFuture(self._current())

    def done(self) -> bool:
        """Whether the node has ended, in success or not."""
        return self._ready() is not None or waits.is_done(self._current())

    def cancel(self) -> bool:
        """Cancel the node and its dependents, unless it has started. True if it will not run."""
        value = self._current()
        was_pending = value.pending_cell() is not None
        value.type.runtime.cancel_value(value)
        is_cancelled = value.failure is not None and value.failure.cancelled
        if is_cancelled and was_pending and self._is_view():
            value.type.runtime.cancel_view(self._cancel_view(), self._node_id())
        return is_cancelled

    def to_device(self, device: DeviceLike, /, *, stream: None = None) -> Handle:
        """An explicit copy to ``device``."""
        if stream is not None:
            raise ValueError("to_device takes no stream: the executor orders its own copies")
        return wrap(move(self._current(), HOST.merge(as_device_spec(device)), "to_device"))

    def __repr__(self) -> str:
        array_type, storage = self._type(), self._storage
        if self._path is not None:
            storage = self._path.storages[-1]
        value = self._value if self._value is not None or storage is None else storage.value
        if value is not None and value.failure is not None:
            state = "cancelled" if value.failure.cancelled else "failed"
        else:
            state = "pending" if value is not None and value.data is None else "ready"
        device = short_name(array_type.home.device.name)
        return f"<Handle n{self._node_id()} {describe(array_type.shape, array_type.dtype)} on {device}, {state}>"

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        """For notebooks: the values, if they are at hand."""
        header = repr(self)
        is_here = header.endswith("ready>") and self._type().in_host_memory and self.done()
        printer.text(f"{header}\n{np.asarray(self._current().data)!r}" if is_here else header)

    def __hash__(self) -> int:
        if self._is_scalar():
            exports.warn_of_identity_hash()
        return id(self) >> 4

    # NumPy's protocols.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
        result = None
        rule = UFUNC_RULES.get(ufunc) or rule_of_ufunc(ufunc)
        if rule is None:
            pass
        elif method != "__call__":
            if method in rules.UFUNC_METHODS:
                result = call(self, rules.UFUNC_METHODS[method], getattr(ufunc, method), inputs, options)
        elif not options:
            if len(inputs) == 1 or inputs[1] is not None:
                result = compute(self, rule, inputs[0], inputs[1] if len(inputs) == 2 else None)
        elif len(options) == 1 and "out" in options and compute_into(self, rule, inputs, options["out"][0]):
            result = options["out"][0]
        return MEMBERS["__array_ufunc__"](self, ufunc, method, *inputs, **options) if result is None else result

    def __array_function__(
        self, function: Callable[..., Any], types: Collection[type], args: tuple[Any, ...], kwargs: dict[str, Any], /
    ) -> Any:
        found = FUNCTION_RULES.get(function)
        result = None if found is None else call(self, found[0], found[1], args, kwargs)
        if function is _RESHAPE and len(args) == 2 and args[0] is self and not kwargs:
            result = _reshaped(self, args[1:], "C", None)
        return MEMBERS["__array_function__"](self, function, types, args, kwargs) if result is None else result

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        namespace: ModuleType = MEMBERS["__array_namespace__"](api_version)
        return namespace

    # Indexing.

    def __getitem__(self, key: Any) -> Handle:
        result = get_item(self, key)
        return MEMBERS["__getitem__"](self, key) if result is None else result

    def __setitem__(self, key: Any, value: Any) -> None:
        if not set_item(self, key, value):
            MEMBERS["__setitem__"](self, key, value)

    def __delitem__(self, key: Any) -> None:
        raise ValueError("cannot delete array elements")

    def __len__(self) -> int:
        shape = self.shape
        if shape:
            return shape[0]
        if self.dtype.kind in "biufcmM" or not MEMBERS["is_element"](self):
            raise TypeError("len() of unsized object")
        return len(_element(self))

    def __iter__(self) -> Iterator[Handle]:
        if self.shape:
            return map(self.__getitem__, range(self.shape[0]))
        if self.dtype.kind in "biufcmM" or not MEMBERS["is_element"](self):
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(len(self)))

    # Operators.

    def __add__(self, other: Any) -> Handle:
        return _forward(self, _ADD, "__add__", other)

    def __radd__(self, other: Any) -> Handle:
        return _reflected(self, _ADD, "__radd__", other)

    def __iadd__(self, other: Any) -> Handle:
        return _in_place(self, _ADD, "__iadd__", operator.iadd, other)

    def __sub__(self, other: Any) -> Handle:
        return _forward(self, _SUB, "__sub__", other)

    def __rsub__(self, other: Any) -> Handle:
        return _reflected(self, _SUB, "__rsub__", other)

    def __isub__(self, other: Any) -> Handle:
        return _in_place(self, _SUB, "__isub__", operator.isub, other)

    def __mul__(self, other: Any) -> Handle:
        return _forward(self, _MUL, "__mul__", other)

    def __rmul__(self, other: Any) -> Handle:
        return _reflected(self, _MUL, "__rmul__", other)

    def __imul__(self, other: Any) -> Handle:
        return _in_place(self, _MUL, "__imul__", operator.imul, other)

    def __truediv__(self, other: Any) -> Handle:
        return _forward(self, _TRUEDIV, "__truediv__", other)

    def __rtruediv__(self, other: Any) -> Handle:
        return _reflected(self, _TRUEDIV, "__rtruediv__", other)

    def __itruediv__(self, other: Any) -> Handle:
        return _in_place(self, _TRUEDIV, "__itruediv__", operator.itruediv, other)

    def __floordiv__(self, other: Any) -> Handle:
        return _forward(self, _FLOORDIV, "__floordiv__", other)

    def __rfloordiv__(self, other: Any) -> Handle:
        return _reflected(self, _FLOORDIV, "__rfloordiv__", other)

    def __ifloordiv__(self, other: Any) -> Handle:
        return _in_place(self, _FLOORDIV, "__ifloordiv__", operator.ifloordiv, other)

    def __mod__(self, other: Any) -> Handle:
        return _forward(self, _MOD, "__mod__", other)

    def __rmod__(self, other: Any) -> Handle:
        return _reflected(self, _MOD, "__rmod__", other)

    def __imod__(self, other: Any) -> Handle:
        return _in_place(self, _MOD, "__imod__", operator.imod, other)

    def __pow__(self, other: Any, modulo: None = None) -> Handle:
        return _forward(self, _POW, "__pow__", other if modulo is None else _refuse_modulo())

    def __rpow__(self, other: Any, modulo: None = None) -> Handle:
        return _reflected(self, _POW, "__rpow__", other if modulo is None else _refuse_modulo())

    def __ipow__(self, other: Any) -> Handle:  # type: ignore[misc]
        return _in_place(self, _POW, "__ipow__", operator.ipow, other)

    def __matmul__(self, other: Any) -> Handle:
        return _forward(self, _MATMUL, "__matmul__", other)

    def __rmatmul__(self, other: Any) -> Handle:
        return _reflected(self, _MATMUL, "__rmatmul__", other)

    def __imatmul__(self, other: Any) -> Handle:
        return _in_place(self, _MATMUL, "__imatmul__", operator.imatmul, other)

    def __and__(self, other: Any) -> Handle:
        return _forward(self, _AND, "__and__", other)

    def __rand__(self, other: Any) -> Handle:
        return _reflected(self, _AND, "__rand__", other)

    def __iand__(self, other: Any) -> Handle:
        return _in_place(self, _AND, "__iand__", operator.iand, other)

    def __or__(self, other: Any) -> Handle:
        return _forward(self, _OR, "__or__", other)

    def __ror__(self, other: Any) -> Handle:
        return _reflected(self, _OR, "__ror__", other)

    def __ior__(self, other: Any) -> Handle:
        return _in_place(self, _OR, "__ior__", operator.ior, other)

    def __xor__(self, other: Any) -> Handle:
        return _forward(self, _XOR, "__xor__", other)

    def __rxor__(self, other: Any) -> Handle:
        return _reflected(self, _XOR, "__rxor__", other)

    def __ixor__(self, other: Any) -> Handle:
        return _in_place(self, _XOR, "__ixor__", operator.ixor, other)

    def __lshift__(self, other: Any) -> Handle:
        return _forward(self, _LSHIFT, "__lshift__", other)

    def __rlshift__(self, other: Any) -> Handle:
        return _reflected(self, _LSHIFT, "__rlshift__", other)

    def __ilshift__(self, other: Any) -> Handle:
        return _in_place(self, _LSHIFT, "__ilshift__", operator.ilshift, other)

    def __rshift__(self, other: Any) -> Handle:
        return _forward(self, _RSHIFT, "__rshift__", other)

    def __rrshift__(self, other: Any) -> Handle:
        return _reflected(self, _RSHIFT, "__rrshift__", other)

    def __irshift__(self, other: Any) -> Handle:
        return _in_place(self, _RSHIFT, "__irshift__", operator.irshift, other)

    def __lt__(self, other: Any) -> Handle:
        return _forward(self, _LT, "__lt__", other)

    def __le__(self, other: Any) -> Handle:
        return _forward(self, _LE, "__le__", other)

    def __gt__(self, other: Any) -> Handle:
        return _forward(self, _GT, "__gt__", other)

    def __ge__(self, other: Any) -> Handle:
        return _forward(self, _GE, "__ge__", other)

    def __eq__(self, other: Any) -> Handle:  # type: ignore[override]
        return _forward(self, _EQ, "__eq__", other)

    def __ne__(self, other: Any) -> Handle:  # type: ignore[override]
        return _forward(self, _NE, "__ne__", other)

    def __neg__(self) -> Handle:
        return _unary(self, _NEG, "__neg__")

    def __pos__(self) -> Handle:
        return _unary(self, _POS, "__pos__")

    def __abs__(self) -> Handle:
        return _unary(self, _ABS, "__abs__")

    def __invert__(self) -> Handle:
        return _unary(self, _INVERT, "__invert__")

    def __divmod__(self, other: Any) -> tuple[Handle, Handle]:
        return MEMBERS["__divmod__"](self, other)

    def __rdivmod__(self, other: Any) -> tuple[Handle, Handle]:
        return MEMBERS["__rdivmod__"](self, other)

    # Views.

    @property
    def T(self) -> Handle:
        return self.transpose()

    @property
    def mT(self) -> Handle:
        return _function(self, np.matrix_transpose, (self,), None)

    @property
    def real(self) -> Handle:
        return _function(self, np.real, (self,), None)

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> Handle:
        return _function(self, np.imag, (self,), None)

    @imag.setter
    def imag(self, value: Any) -> None:
        dtype = self._type().dtype
        if dtype is not None and dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        self.imag[...] = value

    @property
    def flat(self) -> Any:
        return MEMBERS["flat"](self)

    @flat.setter
    def flat(self, value: Any) -> None:
        self.flat[...] = value

    def transpose(self, *axes: Any) -> Handle:
        result = call(self, rules.SHAPED, _ARRAY.transpose, (self, *axes), None)
        if result is not None:
            return result
        return _function(self, np.transpose, (self, axes[0] if len(axes) == 1 else axes or None), None)

    def reshape(self, *shape: Any, order: Order = "C", copy: bool | None = None) -> Handle:
        if not shape:
            raise TypeError("reshape() takes exactly 1 argument (0 given)")
        result = _reshaped(self, shape, order, copy)
        if result is not None:
            return result
        return _function(self, np.reshape, (self, shape[0] if len(shape) == 1 else shape, order), {"copy": copy})

    def ravel(self, order: Order = "C") -> Handle:
        return _function(self, np.ravel, (self, order), None)

    def squeeze(self, axis: Axes = None) -> Handle:
        return _function(self, np.squeeze, (self, axis), None)

    def swapaxes(self, axis1: int, axis2: int) -> Handle:
        return _method(self, rules.SHAPED, _ARRAY.swapaxes, np.swapaxes, (self, axis1, axis2), None)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Handle:
        return _function(self, np.diagonal, (self, offset, axis1, axis2), None)

    def view(self, dtype: DTypeLike | None = None, type: Any = None) -> Handle:
        return MEMBERS["view"](self, dtype, type)

    def conj(self) -> Handle:
        return MEMBERS["conj"](self)

    def conjugate(self) -> Handle:
        return self.conj()

    # Copies.

    def copy(self, order: Order = "C") -> Handle:
        result = call(self, rules.COPY, _ARRAY.copy, (self, order), None)
        return MEMBERS["copy"](self, order) if result is None else result

    def __copy__(self) -> Handle:
        return self.copy("K")

    def __deepcopy__(self, memo: Any) -> Handle:
        return self.copy("K")

    def flatten(self, order: Order = "C") -> Handle:
        result = call(self, rules.SCAN, _ARRAY.flatten, (self, order), None)
        return MEMBERS["flatten"](self, order) if result is None else result

    def astype(
        self, dtype: DTypeLike, order: Order = "K", casting: str = "unsafe", subok: bool = True, copy: bool = True
    ) -> Handle:
        args = (self, dtype, order, casting, subok, copy)
        result = call(self, rules.COPY, _ARRAY.astype, args, None) if copy and _is_numeric(dtype) else None
        return MEMBERS["astype"](*args) if result is None else result

    def take(self, indices: ArrayLike, axis: int | None = None, out: Any = None, mode: str = "raise") -> Handle:
        return _function(self, np.take, (self, indices, axis, out, mode), None)

    def choose(self, choices: Any, out: Any = None, mode: str = "raise") -> Handle:
        return _function(self, np.choose, (self, choices, out, mode), None)

    def compress(self, condition: ArrayLike, axis: int | None = None, out: Any = None) -> Handle:
        return _function(self, np.compress, (condition, self, axis, out), None)

    def repeat(self, repeats: ArrayLike, axis: int | None = None) -> Handle:
        return _function(self, np.repeat, (self, repeats, axis), None)

    # Reductions. The options are NumPy's ``initial``, ``where``, ``mean`` and ``correction``.

    def sum(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        *more: Any,
        **options: Any,
    ) -> Handle:
        return _method(self, rules.ROW_SCAN, _ARRAY.sum, np.sum, (self, axis, dtype, out, keepdims, *more), options)

    def prod(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        keepdims: bool = False,
        *more: Any,
        **options: Any,
    ) -> Handle:
        return _method(self, rules.SCAN, _ARRAY.prod, np.prod, (self, axis, dtype, out, keepdims, *more), options)

    def max(self, axis: Axes = None, out: Any = None, keepdims: bool = False, *more: Any, **options: Any) -> Handle:
        return _method(self, rules.ROW_SCAN, _ARRAY.max, np.max, (self, axis, out, keepdims, *more), options)

    def min(self, axis: Axes = None, out: Any = None, keepdims: bool = False, *more: Any, **options: Any) -> Handle:
        return _method(self, rules.ROW_SCAN, _ARRAY.min, np.min, (self, axis, out, keepdims, *more), options)

    def mean(
        self, axis: Axes = None, dtype: DTypeLike | None = None, out: Any = None, keepdims: bool = False, **options: Any
    ) -> Handle:
        return _method(self, rules.ROW_SCAN, _ARRAY.mean, np.mean, (self, axis, dtype, out, keepdims), options)

    def var(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        **options: Any,
    ) -> Handle:
        return _method(self, rules.SPREAD, _ARRAY.var, np.var, (self, axis, dtype, out, ddof, keepdims), options)

    def std(
        self,
        axis: Axes = None,
        dtype: DTypeLike | None = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        **options: Any,
    ) -> Handle:
        return _method(self, rules.SPREAD, _ARRAY.std, np.std, (self, axis, dtype, out, ddof, keepdims), options)

    def any(self, axis: Axes = None, out: Any = None, keepdims: bool = False, **options: Any) -> Handle:
        return _function(self, np.any, (self, axis, out, keepdims), options)

    def all(self, axis: Axes = None, out: Any = None, keepdims: bool = False, **options: Any) -> Handle:
        return _function(self, np.all, (self, axis, out, keepdims), options)

    def argmax(self, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Handle:
        return _method(self, rules.SCAN, _ARRAY.argmax, np.argmax, (self, axis, out), {"keepdims": keepdims})

    def argmin(self, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Handle:
        return _method(self, rules.SCAN, _ARRAY.argmin, np.argmin, (self, axis, out), {"keepdims": keepdims})

    def trace(
        self, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None, out: Any = None
    ) -> Handle:
        return _function(self, np.trace, (self, offset, axis1, axis2, dtype, out), None)

    # Other computations.

    def cumsum(self, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None) -> Handle:
        return _function(self, np.cumsum, (self, axis, dtype, out), None)

    def cumprod(self, axis: int | None = None, dtype: DTypeLike | None = None, out: Any = None) -> Handle:
        return _function(self, np.cumprod, (self, axis, dtype, out), None)

    def dot(self, b: ArrayLike, out: Any = None) -> Handle:
        return _function(self, np.dot, (self, b, out), None)

    def clip(self, min: Any = None, max: Any = None, out: Any = None, **options: Any) -> Handle:
        return _function(self, np.clip, (self, min, max, out), options)

    def round(self, decimals: int = 0, out: Any = None) -> Handle:
        return _function(self, np.round, (self, decimals, out), None)

    def nonzero(self) -> tuple[Handle, ...]:
        return tuple(_function(self, np.nonzero, (self,), None))

    def searchsorted(self, v: ArrayLike, side: str = "left", sorter: ArrayLike | None = None) -> Handle:
        return _function(self, np.searchsorted, (self, v, side, sorter), None)

    def argsort(self, axis: int | None = -1, kind: str | None = None, order: Any = None, **options: Any) -> Handle:
        return _function(self, np.argsort, (self, axis, kind, order), options)

    def argpartition(self, kth: Any, axis: int | None = -1, kind: str = "introselect", order: Any = None) -> Handle:
        return _function(self, np.argpartition, (self, kth, axis, kind, order), None)

    # Writes.

    def fill(self, value: Any) -> None:
        MEMBERS["fill"](self, value)

    def put(self, ind: ArrayLike, v: ArrayLike, mode: str = "raise") -> None:
        _function(self, np.put, (self, ind, v, mode), None)

    def sort(self, axis: int = -1, kind: str | None = None, order: Any = None, **options: Any) -> None:
        MEMBERS["sort"](self, axis, kind, order, **options)

    def partition(self, kth: Any, axis: int = -1, kind: str | None = None, order: Any = None) -> None:
        MEMBERS["partition"](self, kth, axis, kind, order)

    # All below wait.

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        # A writable copy by default, which SciPy needs. Without a copy the array is read-only.
        if copy is False:
            return np.array(self.resolve(), dtype=dtype, copy=False)
        version = self._version()
        array = _copy(self, dtype)
        is_asked_for = copy or array.dtype != self.dtype or self._is_scalar() or exports.is_for_assignment()
        return array if is_asked_for else exports.watched(array, self, version)

    def to_numpy(self) -> NDArray[Any]:
        """A writable copy, as ``np.array(h)`` gives."""
        return _copy(self, None)

    def __bool__(self) -> bool:
        return bool(_number(self))

    def __int__(self) -> int:
        return int(_number(self))

    def __float__(self) -> float:
        return float(_number(self))

    def __complex__(self) -> complex:
        return complex(_number(self))

    def __index__(self) -> int:
        if self._storage is not None or self._numpy is None:
            array_type = self._type()
            if array_type.shape or (array_type.dtype is not None and array_type.dtype.kind not in "iu"):
                raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return operator.index(_number(self))

    def __round__(self, ndigits: int | None = None) -> Any:
        return round(self.resolve()[()], ndigits)  # type: ignore[call-overload]

    def __trunc__(self) -> int:
        return math.trunc(_element(self))

    def __contains__(self, item: Any) -> bool:
        return (_element(item) if isinstance(item, Handle) else item) in _element(self)

    def __str__(self) -> str:
        return str(_element(self))

    def __format__(self, spec: str) -> str:
        return format(_element(self), spec)

    def __bytes__(self) -> bytes:
        return bytes(_element(self))

    def item(self, *index: Any) -> Any:
        return (self.resolve() if index else _number(self)).item(*index)

    def tolist(self) -> Any:
        return self.resolve().tolist()

    def tobytes(self, order: Order = "C") -> bytes:
        return self.resolve().tobytes(order)

    def tofile(self, *args: Any, **options: Any) -> None:
        self.resolve().tofile(*args, **options)

    def __dlpack__(
        self, /, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        return exports.capsule(self.resolve(), copy, stream=stream, max_version=max_version, dl_device=dl_device)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # the CPU, which is where ``__dlpack__`` brings the data

    def __reduce__(self) -> tuple[Any, ...]:
        if self._is_scalar():
            return operator.getitem, (self[...], ())
        return MEMBERS["asarray"], (self.to_numpy(),)


def blank_handle() -> Handle:
    handle = Handle.__new__(Handle)
    if not cython.compiled:  # a compiled class starts with its fields cleared
        handle._numpy = handle._root = handle._storage = handle._path = handle._value = None
        handle._id = 0
    return handle


def wrap(value: Value) -> Handle:
    handle = blank_handle()
    handle._stand_for(value)
    return handle


def wrap_fresh(result: Any, runtime: Runtime) -> Handle:
    """For a number, or a plain array that nobody else holds."""
    return blank_handle()._of_result(result, runtime)


def _forward(handle: Handle, rule: Rule, name: str, other: Any) -> Handle:
    result = None if other is None else compute(handle, rule, handle, other)
    if result is None and (type(other) is Handle or type(other) is float or type(other) is int):
        return wrap(apply(OPERATORS[name], [handle._operand(), operand(other, ())])[0])
    return MEMBERS[name](handle, other) if result is None else result


def _reflected(handle: Handle, rule: Rule, name: str, other: Any) -> Handle:
    result = compute(handle, rule, other, handle)
    if result is None and (type(other) is float or type(other) is int):
        return wrap(apply(OPERATORS[name], [other, handle._operand()])[0])
    return MEMBERS[name](handle, other) if result is None else result


def _in_place(handle: Handle, rule: Rule, name: str, action: Callable[[Any, Any], Any], other: Any) -> Handle:
    if handle._storage is None and handle._path is None:
        return NotImplemented  # NumPy's scalars cannot change, so Python makes a new one and rebinds the name
    return handle if update(handle, rule, action, other) else MEMBERS[name](handle, other)


def _unary(handle: Handle, rule: Rule, name: str) -> Handle:
    result = compute(handle, rule, handle, None)
    return MEMBERS[name](handle) if result is None else result


def _refuse_modulo() -> None:
    raise TypeError("pow() of an array takes no third argument")


def _function(handle: Handle, function: Callable[..., Any], args: tuple[Any, ...], options: Any) -> Handle:
    return handle.__array_function__(function, (), args, options or {})


def _method(handle: Handle, rule: Rule, method: Any, function: Any, args: tuple[Any, ...], options: Any) -> Handle:
    """NumPy's method does the same as its function, a microsecond sooner."""
    result = call(handle, rule, method, args, options)
    return MEMBERS["__array_function__"](handle, function, (), args, options or {}) if result is None else result


def _reshaped(handle: Handle, shape: tuple[Any, ...], order: Order, copy: bool | None) -> Any:
    """On the ready path. A view needs no data, so that is tried first."""
    args = (handle, *shape)
    result = None if copy else call(handle, rules.SHAPED, _ARRAY.reshape, args, {"order": order, "copy": False})
    if result is None and copy is not False:
        result = call(handle, rules.COPY, _ARRAY.reshape, args, {"order": order, "copy": copy})
    return result


def _is_numeric(dtype: Any) -> bool:
    try:
        return np.dtype(dtype).kind in "biufc"
    except TypeError:
        return False


def _look_at(handle: Handle) -> None:
    scope = current_scope()
    if scope.strict:
        refuse_if_strict()
    if scope.stop is not None:
        scope.stop.check()
    note_look(handle._runtime)


def _number(handle: Handle) -> Any:
    """A scalar as it is, and else the array."""
    if handle._storage is None and handle._numpy is not None:
        _look_at(handle)
        return handle._numpy
    return handle.resolve()


def _element(handle: Handle) -> Any:
    """What NumPy would have in the handle's place."""
    array = handle.resolve()
    return array[()] if MEMBERS["is_element"](handle) else array


def _copy(handle: Handle, dtype: Any) -> NDArray[Any]:
    version = handle._version()
    data = handle._ready()
    if data is not None:
        _look_at(handle)
        array: NDArray[Any] = np.array(data, dtype, order="K")
        if version == handle._version():
            return array
    return np.array(handle.resolve(), dtype, order="K")
