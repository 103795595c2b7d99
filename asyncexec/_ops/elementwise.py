"""Ops for ufuncs, NumPy's and other libraries', and for the operators that stand for them."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base.array_spec import Result, Spec
from .._base.op_def import Attrs, Blockwise, OpDef
from .gufuncs import gufunc_op
from .inference import broadcast, hollow, is_plain_number

# About as fast as an addition. Every other ufunc is taken to cost several.
_LIGHT = frozenset({
    np.add, np.subtract, np.multiply, np.divide, np.negative, np.positive, np.absolute, np.square, np.sqrt,
    np.maximum, np.minimum, np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal,
    np.logical_and, np.logical_or, np.logical_xor, np.logical_not, np.bitwise_and, np.bitwise_or, np.bitwise_xor,
    np.invert, np.isnan, np.isinf, np.isfinite, np.floor, np.ceil, np.rint, np.trunc,
})  # fmt: skip


@functools.lru_cache(maxsize=2048)
def ufunc_op(ufunc: np.ufunc, kernel: Callable[..., Any] | None = None) -> OpDef:
    """``kernel`` is an operator, where that is what the user wrote: ``x ** 2`` is not quite ``np.power(x, 2)``."""
    run = kernel or ufunc
    if ufunc.signature is not None:
        return gufunc_op(ufunc, run)

    def infer(*specs: Spec, **attrs: Any) -> Any:
        dtypes: list[Any] = [None] * ufunc.nout
        if all(spec.dtype is not None for spec in specs):  # first, as NumPy checks dtypes before shapes
            with np.errstate(all="ignore"):
                probe = run(*map(hollow, specs), **attrs)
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
        cost=1 if ufunc in _LIGHT else 4,
        by_value=run is operator.pow,
        ufunc=ufunc,
        fusion=functools.partial(_blockwise, ufunc, run) if ufunc.nout == 1 else None,
    )


def check_integers(kernel: Callable[..., Any], *operands: Any, **attrs: Any) -> None:
    """A Python integer may not fit the array's dtype, and may be a negative power of integers."""
    for operand in operands:
        if type(operand) is int and not 0 <= operand < 128:
            probes = [np.zeros(min(1, math.prod(x.shape)), x.dtype) if type(x) is Spec else x for x in operands]
            with np.errstate(all="ignore"):
                kernel(*probes, **attrs)
            return


def _blockwise(
    ufunc: np.ufunc, kernel: Callable[..., Any], specs: Sequence[Spec], result: Result, attrs: Attrs
) -> Blockwise | None:
    dtype = result[1]
    # With complex numbers, fmax and fmin, the bits depend on where an array is cut.
    if attrs or dtype is None or ufunc in (np.fmax, np.fmin):
        return None
    if not all(map(is_plain_number, (dtype, *(spec.dtype for spec in specs)))):
        return None
    if ufunc is np.power:
        # NumPy takes short cuts for a scalar exponent, and a block can make a broadcast exponent look like one.
        # An integer power raises for a negative exponent, and only a Python integer is checked at the call.
        if specs[1].shape or (dtype.kind != "f" and specs[1].weak is None):
            return None
        if kernel is operator.pow:
            if dtype.kind == "f" and specs[1].weak is int and specs[1].value == 2:
                return Blockwise(lambda base, exponent, out: np.square(base, out=out), dtype)
            return Blockwise(lambda base, exponent, out: np.copyto(out, base**exponent), dtype)
    return Blockwise(ufunc, dtype)
