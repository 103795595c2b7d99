"""Ops for ufuncs, NumPy's and other libraries', and for the operators that stand for them."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base.array_spec import Result, Spec
from .._base.op_def import Attrs, Blockwise, OpDef, ufunc_cost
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
            with np.errstate(all="ignore"):
                probe = run(*map(empty_dummy, specs), **attrs)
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
    if attrs or result[1] is None or (ufunc is np.power and specs[1].shape):
        return None
    if kernel is operator.pow:
        return Blockwise(POW, result[1], power_options(specs[1].value))
    return Blockwise(ufunc, result[1])
