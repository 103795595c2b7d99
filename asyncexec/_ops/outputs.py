"""Calls that write their result into a handle: ``out=h`` and ``h += x``."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._array.array import Array, converted, holds_arrays
from .._array.calls import call
from .._array.data_errors import listed_errors
from .._array.keys import is_no_nest
from .._array.state import HandleState, wrap
from .._array.writes import Fusion, Write, spec_for, write_operands
from .._base import trees
from .._base.array_spec import Spec
from .._base.numpy_warnings import call_as_trial
from .._base.op_def import Attrs, Blockwise, OpDef
from .elementwise import check_integers
from .inference import broadcast, miniature


def call_into(out: HandleState, op: OpDef, objects: Sequence[Any], attrs: Attrs, where: Any = True) -> HandleState:
    """Call an op whose ufunc or kernel takes ``out``. NumPy writes the result itself, so casts and bits are its own."""
    masked = where is not True
    return write_call(
        _write(op, masked), op, out, [*objects, converted(where, bool)] if masked else objects, attrs, len(objects)
    )


def write_call(
    write: Write, op: OpDef, out: HandleState, objects: Sequence[Any], attrs: Attrs, inputs: int
) -> HandleState:
    """``write`` computes ``op`` on the first ``inputs`` of ``objects``, into ``out``."""
    arguments = write_operands(out, *objects)
    target, *specs = map(spec_for, (out, *arguments))
    cost = math.inf
    if all(spec.shape is not None and spec.dtype is not None for spec in (target, *specs)):
        check = _checked_cost.__wrapped__ if attrs else _checked_cost  # attributes need not be hashable
        cost = check(write, op, target, tuple(specs), inputs, **attrs)
        if op.ufunc is not None and op.ufunc.signature is None:
            literals = (spec if spec.weak is None else x for x, spec in zip(arguments, specs, strict=True))
            check_integers(functools.partial(_probe, write, target, attrs), *literals)
    write(out, arguments, attrs, cost=cost, raises=listed_errors(op, specs[:inputs], attrs), fills=inputs == len(specs))
    return out


def _probe(write: Write, target: Spec, attrs: Attrs, *operands: Any) -> None:
    write.action(np.zeros(min(1, math.prod(target.shape)), target.dtype), *operands, **attrs)


@functools.lru_cache(maxsize=1024)
def _checked_cost(
    write: Write, op: OpDef, target: Spec, specs: tuple[Spec, ...], inputs: int, /, **attrs: Any
) -> float:
    shape, dtype = op.infer(*specs[:inputs], **attrs)
    elementwise = op.ufunc is not None and op.ufunc.signature is None
    if elementwise:
        shape = broadcast(shape, target.shape, *(spec.shape for spec in specs[inputs:]))
    if shape is not None and shape != target.shape:
        raise ValueError(f"the output of {op.name} has shape {target.shape}, but the result has shape {shape}")
    if op.ufunc is not None:
        # NumPy's own error, if the result cannot be cast
        call_as_trial(functools.partial(write.action, **attrs), [*map(miniature, (target, *specs))])
    elif dtype != target.dtype:
        _check_cast(write, target, specs, attrs)
    if callable(op.cost):
        return op.cost(*specs[:inputs], **attrs)
    return op.cost * max(math.prod(spec.shape) for spec in (target, *specs))


def _check_cast(write: Write, target: Spec, specs: Sequence[Spec], attrs: Attrs) -> None:
    """Each function has its own rule for the dtype of ``out``."""
    options = {name: attribute for name, attribute in attrs.items() if name != "ddof"}
    try:
        call_as_trial(functools.partial(write.action, **options), [*map(miniature, (target, *specs))])
    except (ValueError, IndexError):
        pass  # the stand-ins' lengths and values are not the call's


@functools.lru_cache(maxsize=2048)
def _write(op: OpDef, masked: bool) -> Write:
    kernel: Callable[..., Any] = op.ufunc or op.kernel
    if masked:
        return Write(
            op.name,
            lambda out, *given, **attrs: kernel(*given[:-1], out=out, where=given[-1], **attrs),
        )
    return Write(op.name, lambda out, *given, **attrs: kernel(*given, out=out, **attrs), ufunc_fusion(op))


def ufunc_fusion(op: OpDef) -> Fusion | None:
    """A ufunc computes as it would without ``out``, and then casts."""
    fusion = op.fusion
    if fusion is None or op.ufunc is None:
        return None

    def blockwise(target: Spec, specs: Sequence[Spec], attrs: Attrs) -> Blockwise | None:
        # What ``**=`` calls depends on the exponent's value, which a write's plan does not know.
        return None if op.by_value else fusion(specs, op.infer(*specs, **attrs), attrs)

    return blockwise


def settled(argument: Any) -> Any:
    """An attribute, such as a length or an axis, must be known at the call. So this waits for any handle in it."""
    if isinstance(argument, Array):
        return wrap(argument._current())._resolve()[()]
    if type(argument) is not list and type(argument) is not tuple:
        return argument
    trees.check_nest(argument)
    return trees.replace(argument, Array, settled, is_no_nest) if holds_arrays(argument) else argument


def call_or_write(op: OpDef, out: Any, /, *objects: Any, **attrs: Any) -> Any:
    """Gives NotImplemented, so that the call waits, if ``out`` is a NumPy array."""
    attrs = {name: settled(attribute) for name, attribute in attrs.items()}
    if out is None:
        return call(op, *objects, **attrs)
    return call_into(out, op, objects, attrs) if isinstance(out, HandleState) else NotImplemented
