"""What NumPy's functions and the methods of arrays mean for traced values."""

from __future__ import annotations

import functools
import inspect
import operator
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

import numpy as np

from ..._fusion import program
from ..._fusion.program import CAST, CLIP, ROUND, WHERE
from ..._fusion.steps import CLIP_UFUNC
from . import moves, plans
from .arithmetic import call_into, elementwise, is_for_scalars, on_scalars, result_dtype
from .recording import Array, Recorder
from .steps import INTEGERS, NUMBERS, NUMPY_SCALARS
from .values import Known, Lazy, Method, Untraceable

Rule = Callable[..., Any]

_FUNCTIONS: dict[int, tuple[Any, Rule]] = {}  # by the function's id, since a callee need not be hashable
_METHODS: dict[str, Rule] = {}
_signature = functools.cache(inspect.signature)


def _rule(*callees: Any) -> Callable[[Rule], Rule]:
    """A callee is a function, or the name of a method. A call with arguments that the rule lacks is not traced."""

    def register(rule: Rule) -> Rule:
        for callee in callees:
            if type(callee) is str:
                _METHODS[callee] = rule
            else:
                _FUNCTIONS[id(callee)] = callee, rule
        return rule

    return register


def _is_ufunc(callee: Any) -> bool:
    return type(callee) is np.ufunc and not callee.signature and vars(np).get(callee.__name__) is callee


def _is_outer(callee: Any) -> bool:
    return type(callee) is BuiltinFunctionType and callee.__name__ == "outer" and _is_ufunc(callee.__self__)


def is_elementwise(callee: Any) -> bool:
    return _is_ufunc(callee) or callee is abs or callee is np.where


def is_traced(callee: Any) -> bool:
    return id(callee) in _FUNCTIONS or _is_outer(callee) or is_elementwise(callee) or is_for_scalars(callee)


def call(recorder: Recorder, callee: Known | Method, arguments: list[Any], options: dict[str, Any]) -> Any:
    """``callee`` is a method of an array, or passes ``is_traced``."""
    rule: Rule | None
    if isinstance(callee, Method):
        rule, arguments = _METHODS.get(callee.name), [callee.array, *arguments]
    elif _is_outer(callee.value):  # a new object each time
        recorder.type_of(callee)
        owner, name = (recorder.call(getattr, callee, recorder.constant(name)) for name in ("__self__", "__name__"))
        recorder.guard(plans.IS, owner, owner.value)
        recorder.fixed(name)
        rule, arguments = _outer, [owner.value, *arguments]
    else:
        function = callee.value
        recorder.guard(plans.IS, callee, function)
        if id(function) in _FUNCTIONS:
            rule = _FUNCTIONS[id(function)][1]
        elif not _is_ufunc(function):
            rule = None
            if not options:
                return on_scalars(recorder, function, arguments)
        else:
            return _call_ufunc(recorder, function, arguments, options)
    if rule is None or not _accepts(rule, len(arguments) + 1, tuple(options)):
        raise Untraceable("a function, or one of its arguments, is not traced")
    was_fragile = recorder.is_fragile
    recorder.is_fragile |= rule not in (_absolute, _astype)  # NumPy's Python code would be named in its warnings
    result = rule(recorder, *arguments, **options)
    recorder.is_fragile = was_fragile
    return result


def _call_ufunc(recorder: Recorder, ufunc: Any, arguments: list[Any], options: dict[str, Any]) -> Any:
    operands, outs = arguments[: ufunc.nin], arguments[ufunc.nin :] + ([options["out"]] if "out" in options else [])
    if ufunc.nout != 1 or len(operands) < ufunc.nin or len(outs) > 1 or not {"out", "where"} >= set(options):
        raise Untraceable("a ufunc has unusual arguments")
    if outs or options:
        return call_into(recorder, ufunc, operands, outs[0] if outs else (), options.get("where"))
    return elementwise(recorder, ufunc, ufunc, operands)


@functools.cache
def _accepts(rule: Rule, count: int, keywords: tuple[str, ...]) -> bool:
    try:
        _signature(rule).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True


def _array(recorder: Recorder, value: Any) -> Array:
    if not recorder.is_array(value):
        raise Untraceable("an argument is no array")
    return recorder.operand(value)


def _option(recorder: Recorder, value: Any, default: Any, kinds: tuple[type, ...]) -> Any:
    option = default if value is None else recorder.fixed(value)
    if type(option) not in kinds:
        raise Untraceable("an option has another type")
    return option


# Elementwise


@_rule(abs)
def _absolute(recorder: Recorder, x: Any, /) -> Any:
    return elementwise(recorder, abs, np.absolute, [x])


@_rule(np.where)
def _where(recorder: Recorder, condition: Any, x: Any, y: Any, /) -> Any:
    operands = [recorder.operand(value) for value in (condition, x, y)]
    return recorder.apply(WHERE, operands, result_dtype(recorder, np.where, operands))


@_rule(np.clip, "clip")
def _clip(recorder: Recorder, array: Any, lower: Any, upper: Any, /) -> Any:
    bounds = [recorder.require(bound, NUMBERS | {type(None)}) for bound in (lower, upper)]
    present = tuple(bound.value is not None for bound in bounds)
    operands = [_array(recorder, array), *(bound for bound in bounds if bound.value is not None)]
    ufuncs = {(True, True): CLIP_UFUNC, (True, False): np.maximum, (False, True): np.minimum}
    dtype = result_dtype(recorder, ufuncs.get(present, np.positive), operands)  # type: ignore[arg-type]
    return recorder.apply(CLIP, operands, dtype, present)


@_rule(np.round, np.around, "round")
def _round(recorder: Recorder, array: Any, /, decimals: Any = None) -> Any:
    array = _array(recorder, array)
    order = recorder.order_of(array)
    if list(order) != sorted(order):
        raise Untraceable("round lays its result out in a way of its own")
    return recorder.apply(ROUND, [array], recorder.dtype_of(array), (_option(recorder, decimals, 0, (int,)),))


@_rule("astype")
def _astype(recorder: Recorder, array: Any, /, dtype: Any, *, copy: Any = None) -> Any:
    wanted = plans.attempt(np.dtype, (recorder.fixed(dtype),))
    if wanted is plans.FAILED or wanted.type not in NUMPY_SCALARS or wanted is not np.dtype(wanted.type):
        raise Untraceable("that dtype is not fused")
    if not _option(recorder, copy, True, (bool,)) and recorder.dtype_of(_array(recorder, array)) == wanted:
        return array
    return recorder.cast(_array(recorder, array), wanted)


@_rule("copy")
def _copy(recorder: Recorder, array: Any, /) -> Any:
    array = _array(recorder, array)
    if getattr(array, "mask", None) is not None:
        raise Untraceable("selected elements are copied")
    like = recorder.shape_of(array), tuple(sorted(recorder.order_of(array)))
    return recorder.apply(CAST, [array], recorder.dtype_of(array), like=like)


@_rule(np.asarray, np.asanyarray)
def _as_array(recorder: Recorder, array: Any, /) -> Any:
    _array(recorder, array)
    return array


def _outer(recorder: Recorder, ufunc: Any, a: Any, b: Any, /) -> Any:
    a, b = (recorder.in_memory(_array(recorder, value)) for value in (a, b))
    if a.value.ndim != 1 or b.value.ndim != 1 or ufunc.nin != 2 or ufunc.nout != 1:
        raise Untraceable("it is no outer product of two vectors")
    column = recorder.view(operator.getitem, a, recorder.constant((slice(None), None)))
    return elementwise(recorder, ufunc, ufunc, [column, b])


@_rule(np.outer)
def _outer_product(recorder: Recorder, a: Any, b: Any, /) -> Any:
    return _outer(recorder, np.multiply, a, b)


# Reductions


def _reduction(function: Any) -> Rule:
    def rule(recorder: Recorder, array: Any, /, axis: Any = None, *, keepdims: Any = None) -> Any:
        array = _array(recorder, array)
        keeps = _option(recorder, keepdims, False, (bool,))
        axes, dtype = _axes(recorder, array, axis), recorder.dtype_of(array)
        if axes != [len(recorder.shape_of(array)) - 1]:
            return _reduce_before_rows(recorder, function, array, axes, keeps)
        if function is program.SUM and dtype.kind != "f" and dtype.itemsize < 8:  # exact, in whatever order
            array = recorder.apply(CAST, [array], np.dtype(np.uint64 if dtype.kind == "u" else np.int64))
        return recorder.reduce_rows(function, array, (), keeps)

    return rule


def _axes(recorder: Recorder, array: Array, axis: Any) -> list[int]:
    given, rank = _option(recorder, axis, None, (int, tuple)), len(recorder.shape_of(array))
    axes = given if type(given) is tuple else (given,)
    if not axes or not all(type(axis) is int and -rank <= axis < rank for axis in axes):
        raise Untraceable("there is no such axis")
    return sorted(axis % rank for axis in axes)


def _reduce_before_rows(recorder: Recorder, function: Any, array: Array, axes: list[int], keeps: bool) -> Array:
    if function in (program.VAR, program.STD):
        mean = _reduce_before_rows(recorder, program.MEAN, array, axes, True)
        deviations = elementwise(recorder, np.subtract, np.subtract, [array, mean])
        squares = recorder.apply(np.square, [deviations], recorder.dtype_of(deviations))
        variance = _reduce_before_rows(recorder, program.MEAN, squares, axes, keeps)
        return variance if function is program.VAR else recorder.apply(np.sqrt, [variance], recorder.dtype_of(variance))
    if function not in (program.SUM, program.MEAN):
        raise Untraceable("it has an extreme along another axis than the last")
    sums, terms = moves.sum_over(recorder, array, axes, keeps)
    if function is program.SUM:
        return sums
    operands = [recorder.operand(sums), moves.count_terms(recorder, sums, terms)]
    return recorder.apply(np.divide, operands, np.dtype(np.float64), stored=sums.value.dtype)


_rule(np.sum, "sum")(_reduction(program.SUM))
_rule(np.max, np.amax, "max")(_reduction(program.MAX))
_rule(np.min, np.amin, "min")(_reduction(program.MIN))
_rule(np.mean, "mean")(_reduction(program.MEAN))
_rule(np.var, "var")(_reduction(program.VAR))
_rule(np.std, "std")(_reduction(program.STD))


@_rule(np.linalg.norm)
def _norm(recorder: Recorder, array: Any, /, *, axis: Any, keepdims: Any = None) -> Any:
    array = _array(recorder, array)
    axes, dtype = _axes(recorder, array, axis), recorder.dtype_of(array)
    keeps = _option(recorder, keepdims, False, (bool,))
    if dtype.kind != "f" or len(axes) > 1:
        raise Untraceable("it is a norm of integers, or of matrices")
    squares = recorder.apply(np.multiply, [array, array], dtype)
    if axes != [len(recorder.shape_of(array)) - 1]:
        return recorder.apply(np.sqrt, [_reduce_before_rows(recorder, program.SUM, squares, axes, keeps)], dtype)
    sums = recorder.reduce_rows(program.SUM, squares, (), True)
    return recorder.drop_axis(recorder.apply(np.sqrt, [sums], dtype), not keeps)


# Moves and views

_rule(np.roll)(moves.roll)


def _integers(recorder: Recorder, values: tuple[Any, ...]) -> Known:
    if len(values) == 1 and (type(values[0]) is tuple or type(getattr(values[0], "value", 0)) in (tuple, list)):
        values = recorder.items(values[0])
    return recorder.pack([recorder.require(value, INTEGERS) for value in values])


@_rule("reshape")
def _reshape_method(recorder: Recorder, array: Any, first: Any, /, *rest: Any) -> Any:
    array = recorder.in_memory(_array(recorder, array))
    if not array.value.flags.c_contiguous:
        raise Untraceable("the new shape may need a copy")
    return recorder.view(np.ndarray.reshape, array, _integers(recorder, (first, *rest)))


@_rule(np.reshape)
def _reshape(recorder: Recorder, array: Any, shape: Any, /) -> Any:
    return _reshape_method(recorder, array, shape)


@_rule("transpose")
def _transpose(recorder: Recorder, array: Any, /, *axes: Any) -> Any:
    given = [_integers(recorder, axes)] if axes else []
    return recorder.view(np.ndarray.transpose, recorder.in_memory(_array(recorder, array)), *given)


@_rule(len)
def _length(recorder: Recorder, value: Any, /) -> Any:
    if type(value) is tuple:
        return recorder.constant(len(value))
    known = recorder.in_memory(value) if type(value) is Lazy else recorder.require(value, (np.ndarray, tuple, list))
    return recorder.call(len, known)
