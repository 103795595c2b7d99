"""Carrying out the NumPy calls of one run of a kernel."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._base import trees
from ..._base.array_spec import DType, Result, Shape
from . import views
from .calls import NumpyCall, residents_in
from .layout import Order, Resident, memory_order
from .selection import assign_selected
from .stand_in import StandIn
from .translator import Translator
from .unsupported import UnsupportedError, require

_MAX_FORECASTS = 64


class Forecast(NamedTuple):
    """What NumPy gives for a call on miniatures of its arrays."""

    dtypes: tuple[DType, ...]
    shapes: tuple[Shape, ...]
    orders: tuple[Order | None, ...]
    container: Any  # the type of the sequence of results, or None for one array
    assumed: bool = False  # NumPy refused the miniatures, so the call is taken to make the kernel's own results


class Interpreter:
    """A ``dry`` one touches no data: it only finds out whether the library can serve each call."""

    def __init__(
        self, library: Translator, results: Sequence[Result], forecasts: dict[Any, Forecast], dry: bool = False
    ) -> None:
        self._library = library
        self._results = results
        self._forecasts = forecasts
        self._dry = dry
        self._calls = 0
        self._ended = False
        self.written: list[Any] = []  # buffers

    def wrap(self, item: Any) -> Any:
        return trees.replace(item, Resident, lambda resident: StandIn(self, resident))

    def peek(self, resident: Resident) -> Any:
        require(not self._dry)
        return self._library.fetch(resident)

    def call(self, function: Any, args: Any, options: dict[str, Any]) -> Any:
        args, options = unwrap(args), unwrap(options)
        if function in views.QUESTIONS:
            return views.answer(function, args, options)
        if function is operator.getitem or function is operator.setitem:
            args = (args[0], tuple(map(self._index_entry, args[1])), *args[2:])
        if function is np.copyto:
            require(np.can_cast(np.result_type(*map(_dtype_or_scalar, args[:2])), args[0].dtype, "same_kind"))
            require(len(args) == 2 and options.keys() <= {"casting"} and options.get("casting") != "safe")
            function, args, options = operator.setitem, (args[0], (), args[1]), {}
        if function is operator.setitem:
            return self._set(*args)
        if function is np.imag and args[0].dtype.kind != "c":
            function = np.zeros_like
        if function in views.MAKERS and (made := views.make(self, function, args, options)) is not None:
            return self.wrap(made)
        out = options.pop("out", None)
        if out is not None:
            return self.wrap(self._compute_into(out[0] if type(out) is tuple else out, function, args, options))
        result = self.compute(function, args, options)
        if type(result) is Resident:
            return StandIn(self, result)
        return self.wrap(result) if type(result) in (tuple, list) else result._make(self.wrap(list(result)))

    def compute(self, function: Any, args: Any, options: dict[str, Any]) -> Any:
        library = self._library
        forecast = self._forecast(function, args, options)
        require(all(map(library.can_hold, forecast.dtypes)))
        compute = library.translate(NumpyCall(library, function, forecast.dtypes, forecast.orders[0]), args, options)
        arrays: Any = [None] * len(forecast.dtypes) if self._dry else compute()
        if not self._dry and forecast.container is None:
            arrays = [arrays]
        inputs = residents_in((args, options))
        results = [
            Resident.dense(None, dtype, shape) if array is None else library.store(array, dtype, order, inputs)
            for array, dtype, shape, order in zip(
                arrays, forecast.dtypes, forecast.shapes, forecast.orders, strict=True
            )
        ]
        if forecast.container is None:
            return results[0]
        return getattr(forecast.container, "_make", forecast.container)(results)

    def relaid(self, resident: Resident, order: Order | None = None) -> Resident:
        """A dense copy."""
        if self._dry:
            return Resident.dense(None, resident.dtype, resident.shape, order)
        return self._library.store(self._library.load(resident), resident.dtype, order, [resident])

    def _compute_into(self, target: Resident, function: Any, args: Any, options: dict[str, Any]) -> Resident:
        # Other functions choose the dtype that they compute in by their output's.
        require(isinstance(function, np.ufunc) and function.nout == 1 and "casting" not in options)
        if not self._dry and not options and self._library.apply_into(target, function, args):
            self.written.append(target.buffer)
            return target
        result = self.compute(function, args, options)
        require(np.can_cast(result.dtype, target.dtype, "same_kind"))
        require(self._dry or np.broadcast_shapes(result.shape, target.shape) == target.shape)
        require(self._dry or function.signature is None or result.shape == target.shape)
        self._set(target, (), result)
        return target

    def _set(self, target: Resident, key: tuple[Any, ...], value: Any) -> None:
        if self._dry:
            return
        if views.is_basic(key):
            target = views.select(target, key)
            require(target.size and (target.ndim or not np.ndim(trees.replace(value, Resident, Resident.miniature))))
            self._library.assign(target, self._library.conform(value, target.dtype, target.shape))
        else:
            assign_selected(self._library, target, key, value)
        self.written.append(target.buffer)

    def _index_entry(self, entry: Any) -> Any:
        require(not isinstance(entry, bool | np.bool_ | list | tuple | np.ndarray))
        require(type(entry) is not Resident or entry.ndim or entry.dtype.kind != "b")
        return entry

    def _forecast(self, function: Any, args: Any, options: dict[str, Any]) -> Forecast:
        require(not self._ended)
        self._calls += 1
        inputs = residents_in((args, options))
        require(self._dry or all(resident.size for resident in inputs))
        key = (self._calls, function, *[(item.dtype, item.shape, item.strides) for item in inputs])
        forecast = self._forecasts.get(key)
        if forecast is None:
            if len(self._forecasts) >= _MAX_FORECASTS:
                self._forecasts.clear()
            forecast = self._forecasts[key] = self._ask_numpy(function, args, options)
        self._ended = forecast.assumed
        return forecast

    def _ask_numpy(self, function: Any, args: Any, options: dict[str, Any]) -> Forecast:
        require(self._library.knows(function) and "where" not in options)
        args, options = trees.replace((args, options), Resident, Resident.miniature)
        if function is operator.getitem:
            args = (args[0], views.miniature_key(args[1]))
        try:
            with np.errstate(all="ignore"):
                given = function(*args, **{name: item for name, item in options.items() if name not in _WARNS})
        except (ValueError, IndexError):
            dtypes = tuple(dtype for _, dtype in self._results if dtype is not None)
            if len(dtypes) < len(self._results) or isinstance(function, np.ufunc):
                raise UnsupportedError from None
            shapes = tuple(shape or () for shape, _ in self._results)
            return Forecast(dtypes, shapes, (None,) * len(dtypes), tuple if len(dtypes) > 1 else None, assumed=True)
        several = isinstance(given, tuple | list)
        arrays = [np.asarray(item) for item in (given if several else [given])]
        return Forecast(
            tuple(array.dtype for array in arrays),
            tuple(array.shape for array in arrays),
            tuple(None if array.flags.c_contiguous else memory_order(array.strides) for array in arrays),
            type(given) if several else None,
        )


# Options that change no dtype or layout, and with which a miniature could be too small.
_WARNS = frozenset({"ddof", "correction"})


def unwrap(item: Any) -> Any:
    return trees.replace(item, StandIn, operator.attrgetter("resident"))


def _dtype_or_scalar(item: Any) -> Any:
    return item.dtype if type(item) is Resident else item
