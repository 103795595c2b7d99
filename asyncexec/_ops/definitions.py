"""Making an op of a NumPy function, with that function as its kernel and its arguments under NumPy's names."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._array.array import Array, holds_arrays
from .._array.calls import call, call_many
from .._array.op import SQUARE, positional_names
from .._array.state import HandleState, wrap
from .._array.writes import spec_for, write_operands
from .._base.array_spec import Spec
from .._base.op_def import OpDef
from .._scheduler.node import Value
from .family import Family
from .inference import dtype_of, miniature
from .outputs import call_or_write
from .outputs import settled as settled

Function = Callable[..., Any]

NO_VALUE: Any = np._NoValue
_parameters = functools.cache(positional_names)


def op_name(function: Function) -> str:
    """The function's name below ``numpy``, such as ``linalg.solve``."""
    package = function.__module__.partition(".")[2]
    return f"{package}.{function.__name__}" if package in ("linalg", "fft") else function.__name__


def is_deferred(argument: Any) -> bool:
    return isinstance(argument, Array) or holds_arrays(argument)


def size(spec: Spec) -> int:
    return math.prod(spec.shape)


def same_shape(spec: Spec, *others: Any, **attrs: Any) -> Any:
    return spec.shape


def probed(function: Function, shape: Function = same_shape, *, stand_in: Function = miniature) -> Function:
    """Inference in which ``function``, on small stand-ins, gives dtypes and raises NumPy's errors.

    ``shape`` takes the same arguments with Specs for arrays. It gives a shape, or a list for several results, and
    raises what the stand-ins hide.
    """

    def infer(*specs: Spec, **attrs: Any) -> Any:
        small = {name: stand_in(item) if type(item) is Spec else item for name, item in attrs.items()}
        with np.errstate(all="ignore"):
            probe = function(*map(stand_in, specs), **small)
        shapes = shape(*specs, **attrs)
        if type(shapes) is list:
            return [(each, result.dtype) for each, result in zip(shapes, probe, strict=True)]
        return shapes, dtype_of(probe, specs[0].dtype)

    return infer


def dtypes_alone(infer: Function, count: int | None = None) -> Function:
    """An ``infer_partly`` for an op whose dtypes do not depend on shapes: any shape that ``infer`` accepts will do."""

    def infer_partly(*specs: Spec, **attrs: Any) -> Any:
        for rank in range(1, 5) if all(spec.dtype is not None for spec in specs) else ():
            try:
                found = infer(
                    *(spec._replace(shape=(2,) * rank) if spec.shape != () else spec for spec in specs), **attrs
                )
            except (ValueError, TypeError, IndexError):
                continue
            return (None, found[1]) if count is None else [(None, dtype) for _, dtype in found]
        return (None, None) if count is None else [(None, None)] * count

    return infer_partly


def define(
    family: Family,
    function: Function,
    infer: Function,
    *,
    arrays: int = 1,
    optional: Sequence[str] = (),
    if_deferred: Sequence[str] = (),
    outputs: int | Function | None = None,
    named_results: bool = False,
    kernel: Function | None = None,
    synonyms: Sequence[Function] = (),
    wrapper: Function | None = None,
    **traits: Any,
) -> None:
    """Add ``function``, and its ``synonyms``, to ``family``. ``traits`` are fields of the Op or of its OpDef.

    Its first ``arrays`` parameters are operands. So are the ``optional`` ones unless they are None, and those in
    ``if_deferred`` when they hold a handle. The kernel, ``infer``, ``cost`` and ``check`` get these two sorts by
    keyword, like the attributes. ``outputs`` may be a function of the call's arguments. ``wrapper`` takes the
    op's ``enqueue`` and then the arguments, and sees to special cases.
    """
    record = take_record_traits(traits)

    @functools.cache
    def op_for(keywords: tuple[str, ...], count: int | None) -> OpDef:
        options: dict[str, Any] = {
            name: _by_keyword(trait, arrays, keywords) if name in ("cost", "check") and callable(trait) else trait
            for name, trait in traits.items()
        }
        inference = _by_keyword(infer, arrays, keywords)
        options.setdefault("infer_partly", dtypes_alone(inference, count))
        return OpDef(op_name(function), _by_keyword(kernel or function, arrays, keywords), inference, count, **options)

    def enqueue(*args: Any, **kwargs: Any) -> Any:
        objects, attrs = _bind(function, arrays, args, kwargs)
        out = attrs.pop("out", None)
        keywords = tuple(
            name
            for name, item in attrs.items()
            if (name in optional and item is not None) or (name in if_deferred and is_deferred(item))
        )
        extras = [attrs.pop(name) for name in keywords]
        attrs = {name: settled(item) for name, item in attrs.items()}
        count = outputs(*objects, **attrs) if callable(outputs) else outputs
        op = op_for(keywords, count)
        if count is None:
            return call_with_out(op, out, *objects, *extras, **attrs)
        results = call_many(op, *objects, *extras, **attrs)
        return _result_class(function)(*results) if named_results else results

    family.compute(function, *synonyms, **record)(enqueue if wrapper is None else functools.partial(wrapper, enqueue))


def take_record_traits(traits: dict[str, Any]) -> dict[str, Any]:
    """Remove the fields of an Op from ``traits``, and fill in what those of the OpDef imply."""
    cost = traits.get("cost", 1)
    implied = {"growth": SQUARE, "weight": 4} if callable(cost) else {"weight": cost}
    given = ("takes", "growth", "weight", "sized", "needs_plan", "data_decide", "run")
    return {**implied, "fuses": "fusion" in traits, **{name: traits.pop(name) for name in given if name in traits}}


def define_reduction(family: Family, function: Function, shape: Function, **options: Any) -> None:
    """For a function with ``axis`` and ``keepdims``, which gives a scalar by default whatever its input's shape."""
    infer = probed(options.get("kernel", function), shape)

    def infer_partly(spec: Spec, **attrs: Any) -> Any:
        is_scalar = attrs.get("axis") is None and not attrs.get("keepdims")
        return () if is_scalar else None, dtypes_alone(infer)(spec, **attrs)[1]

    define(family, function, infer, infer_partly=infer_partly, drops_axes=True, **options)


def _bind(function: Function, arrays: int, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], Any]:
    """The first ``arrays`` arguments, and the others by name."""
    names = _parameters(function)
    named = dict(zip(names, args, strict=False), **kwargs)
    if len(named) < len(args) + len(kwargs) or not all(name in named for name in names[:arrays]):
        inspect.signature(function).bind(*args, **kwargs)  # raises
    objects = [named.pop(name) for name in names[:arrays]]
    return objects, {name: item for name, item in named.items() if item is not NO_VALUE}


def call_with_out(op: OpDef, out: Any, /, *objects: Any, **attrs: Any) -> Any:
    """An ``out`` that is not plainly fit is left to NumPy, whose rules for that differ from function to function."""
    if out is None:
        return call(op, *objects, **attrs)
    if isinstance(out, HandleState):
        objects = tuple(wrap(item) if type(item) is Value else item for item in write_operands(out, *objects))
        specs = [spec_for(item) for item in (out, *objects)]
        if all(spec.shape is not None and spec.dtype is not None for spec in specs):
            shape, dtype = op.infer(*specs[1:], **attrs)
            if shape != out.shape or not np.can_cast(dtype, out.dtype, "same_kind"):
                return NotImplemented
            if op.check is not None:
                literals = (spec if spec.weak is None else item for item, spec in zip(objects, specs[1:], strict=True))
                op.check(*literals, **attrs)
    return call_or_write(op, out, *objects, **attrs)


def _by_keyword(function: Function, arrays: int, keywords: tuple[str, ...]) -> Function:
    if not keywords:
        return function
    return lambda *given, **attrs: function(
        *given[:arrays], **dict(zip(keywords, given[arrays:], strict=True)), **attrs
    )


@functools.cache
def _result_class(function: Function) -> Any:
    """NumPy's named tuples have no public names, so this asks for one."""
    return type(function(np.ones((1, 1))))
