"""Ops for ufuncs, NumPy's and other libraries', and for the operators that stand for them."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._array.calls import call, call_many
from .._array.formulas import Operations
from .._array.op import COMPUTE, DOT, LINEAR, MATMUL, OUTER, Op
from .._base.array_spec import Result, Spec
from .._base.numpy_warnings import call_quietly
from .._base.op_def import Attrs, Blockwise, Errors, OpDef
from .._base.thresholds import ufunc_cost
from .._fusion.program import POW, power_options
from .gufuncs import gufunc_op
from .inference import broadcast, empty_dummy


@functools.lru_cache(maxsize=2048)
def ufunc_op(ufunc: np.ufunc, kernel: Callable[..., Any] | None = None) -> OpDef:
    """``kernel`` is an operator, where that is what the user wrote: ``x ** 2`` is not quite ``np.power(x, 2)``."""
    run = kernel or ufunc
    if ufunc.signature is not None:
        return gufunc_op(ufunc, run)

    def infer(*specs: Spec, **attrs: Any) -> Any:
        dtypes: list[Any] = [None] * ufunc.nout
        if all(spec.dtype is not None for spec in specs):  # first, as NumPy checks dtypes before shapes
            probe = call_quietly(functools.partial(run, **attrs), [*map(empty_dummy, specs)])
            dtypes = [probe.dtype] if ufunc.nout == 1 else [result.dtype for result in probe]
        shapes = [spec.shape for spec in specs]
        shape = None if None in shapes else broadcast(*shapes)
        return (shape, dtypes[0]) if ufunc.nout == 1 else [(shape, dtype) for dtype in dtypes]

    return OpDef(
        ufunc.__name__,
        run,
        infer,
        None if ufunc.nout == 1 else ufunc.nout,
        infer,
        check=functools.partial(check_integers, run),
        cost=ufunc_cost(ufunc),
        by_value=run is operator.pow,
        raises=errors_of_ufunc(ufunc),
        ufunc=ufunc,
        fusion=functools.partial(_blockwise, ufunc, run) if ufunc.nout == 1 else None,
    )


@functools.lru_cache(maxsize=1024)
def op_of_ufunc(ufunc: np.ufunc) -> Op | None:
    """The record for calls of a ufunc. None if it gives Python objects, as one from ``np.frompyfunc`` does."""
    if ufunc.ntypes == 1 and ufunc.types[0].endswith("O"):
        return None
    kernel = ufunc_op(ufunc)
    enqueue = functools.partial(call if ufunc.nout == 1 else call_many, kernel)
    op = Op(ufunc, COMPUTE, enqueue, kernel=kernel, growth=growth_of(ufunc), fuses=ufunc.signature is None)
    op.positional_roles = ()  # NumPy names all arguments but the operands before it hands a call over
    if ufunc.nout == 1 and ufunc.nin <= 2 and op.growth in (LINEAR, MATMUL):
        add_loop(op, ufunc)
    return op


def errors_of_ufunc(ufunc: np.ufunc) -> Errors | Callable[..., Errors]:
    return _power_errors if ufunc is np.power else ()


def _power_errors(*specs: Spec, **attrs: Any) -> Errors:
    """Integers to negative powers. A Python integer as the exponent is checked at the call."""
    may_be_negative = specs[-1].weak is None and specs[-1].dtype.kind == "i"
    return (ValueError,) if may_be_negative and specs[0].dtype.kind in "biu" else ()


def growth_of(ufunc: np.ufunc) -> int:
    if ufunc.signature is None:
        return LINEAR
    return MATMUL if ufunc is np.matmul else DOT if ufunc is np.vecdot else OUTER


def add_loop(op: Op, ufunc: np.ufunc) -> None:
    """Let the ready path call the inner loop of ``ufunc`` for ``op``, or put the op off as a step of a formula."""
    op.is_simple = True
    if op.function not in (operator.pow, operator.ipow):  # what those call depends on the exponent's value
        op.loop = ufunc
        if ufunc.signature is None and getattr(np, ufunc.__name__, None) is ufunc:
            op.operations = Operations(ufunc)


def check_integers(kernel: Callable[..., Any], *operands: Any, **attrs: Any) -> None:
    """A Python integer may not fit the array's dtype, and may be a negative power of integers."""
    for operand in operands:
        if type(operand) is int and not 0 <= operand < 128:
            probes = [np.zeros(min(1, math.prod(x.shape)), x.dtype) if type(x) is Spec else x for x in operands]
            call_quietly(functools.partial(kernel, **attrs), probes)
            return


def _blockwise(
    ufunc: np.ufunc, kernel: Callable[..., Any], specs: Sequence[Spec], result: Result, attrs: Attrs
) -> Blockwise | None:
    if attrs or result[1] is None or (ufunc is np.power and specs[1].shape):
        return None
    if kernel is operator.pow:
        return Blockwise(POW, result[1], power_options(specs[1].value))
    return Blockwise(ufunc, result[1])
