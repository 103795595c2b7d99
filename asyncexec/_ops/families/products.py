"""Products of arrays, other than matmul, which is a ufunc."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
import operator
import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..._array.array import Array
from ..._array.calls import call
from ..._array.op import DOT as AS_DOT
from ..._array.op import MATMUL, SEQUENCE
from ..._array.op import OUTER as AS_OUTER
from ..._array.state import HandleState
from ..._array.views import view, view_op
from ..._base.array_spec import Shape, Spec
from ..._base.op_def import OpDef
from ..._base.thresholds import INTEGER_PRODUCT_GAIN
from ..definitions import call_with_out, define, dtypes_alone, probed, size
from ..elementwise import ufunc_op
from ..family import Family
from ..gufuncs import blas_gain
from ..inference import broadcast, numpy_op, viewed
from ..outputs import call_or_write

FAMILY = Family()

# Products of two arrays, other than matmul and einsum.


def _contraction(function: Callable[..., Any], right_axis: int) -> OpDef:
    """It sums over the last axis of its left operand, and over ``right_axis``, or the only axis, of its right one."""

    def shape(left: Shape, right: Shape) -> Shape:
        if not left or not right:
            return left + right
        axis = max(len(right) + right_axis, 0)
        if left[-1] != right[axis]:
            raise ValueError(
                f"shapes {left} and {right} not aligned: {left[-1]} (dim {len(left) - 1}) != {right[axis]} (dim {axis})"
            )
        return left[:-1] + right[:axis] + right[axis + 1 :]

    def cost(left: Spec, right: Spec) -> float:
        steps = math.prod(shape(left.shape, right.shape)) * math.prod(left.shape[-1:] if right.shape else ())
        gain = blas_gain((left, right)) if max(len(left.shape), len(right.shape)) <= 2 else INTEGER_PRODUCT_GAIN
        return max(steps / gain, math.prod(left.shape), math.prod(right.shape))

    return numpy_op(function.__name__, function, shape, cost=cost, uses_blas=True, drops_axes=True)


def _vdot_shape(left: Shape, right: Shape) -> Shape:
    if math.prod(left) != math.prod(right):
        raise ValueError(f"vdot needs arrays of one size, but their shapes are {left} and {right}")
    return ()


def _kron_shape(left: Shape, right: Shape) -> Shape:
    extra = len(left) - len(right)
    return tuple(a * b for a, b in zip((1,) * -extra + left, (1,) * extra + right, strict=True))


DOT = _contraction(np.dot, -2)
INNER = _contraction(np.inner, -1)
VDOT = numpy_op("vdot", np.vdot, _vdot_shape, drops_axes=True)
OUTER = numpy_op("outer", np.outer, lambda left, right: (math.prod(left), math.prod(right)), scalar_result=False)
KRON = numpy_op("kron", np.kron, _kron_shape, cost=2)


@FAMILY.compute(np.dot, kernel=DOT, growth=AS_DOT)
def dot(a: Any, b: Any, out: Any = None) -> Any:
    return call_or_write(DOT, out, a, b)


@FAMILY.compute(np.outer, kernel=OUTER, growth=AS_OUTER)
def outer(a: Any, b: Any, out: Any = None) -> Any:
    return call_or_write(OUTER, out, a, b)


FAMILY.compute(np.inner, kernel=INNER, growth=AS_DOT)(lambda a, b: call(INNER, a, b))
FAMILY.compute(np.vdot, kernel=VDOT)(lambda a, b: call(VDOT, a, b))
FAMILY.compute(np.kron, kernel=KRON, growth=AS_OUTER)(lambda a, b: call(KRON, a, b))


def _cross_shape(left: Shape, right: Shape, *, axisa: int, axisb: int, axisc: int) -> Shape | None:
    loops, lengths = [], set()
    for shape, axis in (left, axisa), (right, axisb):
        if not shape:
            raise ValueError("At least one array has zero dimension")
        axis = normalize_axis_index(axis, len(shape))
        loops.append(shape[:axis] + shape[axis + 1 :])
        lengths.add(shape[axis])
    if not lengths <= {2, 3}:
        raise ValueError("incompatible dimensions for cross product (dimension must be 2 or 3)")
    loop = broadcast(*loops)
    if 2 in lengths:
        return None  # deprecated, so NumPy's version decides
    axis = normalize_axis_index(axisc, len(loop) + 1)
    return (*loop[:axis], 3, *loop[axis:])


def _cross_probe(left: Any, right: Any, **attrs: Any) -> Any:
    return np.cross(np.resize(left, 3), np.resize(right, 3))


CROSS = numpy_op("cross", np.cross, _cross_shape, probe=_cross_probe, cost=8, scalar_result=False)


@FAMILY.compute(np.cross, kernel=CROSS)
def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    return call_or_write(CROSS, None, a, b, axisa=axisa, axisb=axisb, axisc=axisc)


# Products and diagonals: ``tensordot``, and those of ``numpy.linalg``.


def product_cost(multiplications: float, *specs: Spec) -> float:
    return max(multiplications / blas_gain(specs), *map(size, specs))


def _tensordot_shape(left: Spec, right: Spec, *, axes: Any = 2) -> Shape:
    pair = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    summed, kept = [], []
    for spec, side in zip((left, right), pair, strict=True):
        own = [normalize_axis_index(axis, len(spec.shape)) for axis in (side if np.iterable(side) else [side])]
        summed.append([spec.shape[axis] for axis in own])
        kept += [length for axis, length in enumerate(spec.shape) if axis not in own]
    if summed[0] != summed[1]:
        raise ValueError(f"shape-mismatch for sum: {left.shape} and {right.shape} over the axes {axes}")
    return tuple(kept)


def _tensordot_cost(left: Spec, right: Spec, **attrs: Any) -> float:
    results = math.prod(_tensordot_shape(left, right, **attrs))
    return max(results, product_cost(math.sqrt(size(left) * size(right) * results), left, right))


_infer_tensordot = probed(np.tensordot, _tensordot_shape)
define(
    FAMILY,
    np.tensordot,
    _infer_tensordot,
    arrays=2,
    synonyms=[np.linalg.tensordot],
    cost=_tensordot_cost,
    uses_blas=True,
    scalar_result=False,
    growth=AS_OUTER,
    weight=1,
)

FAMILY.compute(np.linalg.matmul, growth=MATMUL)(functools.partial(call, ufunc_op(np.matmul)))
FAMILY.compute(np.linalg.vecdot, growth=AS_DOT)(functools.partial(call, ufunc_op(np.vecdot)))

define(
    FAMILY,
    np.linalg.outer,
    probed(np.linalg.outer, lambda left, right: left.shape + right.shape),
    arrays=2,
    growth=AS_OUTER,
)


def _linalg_cross_shape(left: Spec, right: Spec, *, axis: int = -1) -> Shape:
    if left.shape[axis] != 3 or right.shape[axis] != 3:
        raise ValueError(f"cross takes vectors of length 3, not {left.shape[axis]} and {right.shape[axis]}")
    loop = broadcast(*(tuple(map(int, np.delete(spec.shape, axis))) for spec in (left, right)))
    axis = normalize_axis_index(axis, len(loop) + 1)
    return (*loop[:axis], 3, *loop[axis:])


def _cross_of_miniatures(left: Any, right: Any, *, axis: int = -1) -> Any:
    vectors = (np.ones((3,) * np.ndim(side), np.asarray(side).dtype) for side in (left, right))
    return np.linalg.cross(*vectors, axis=axis)


define(FAMILY, np.linalg.cross, probed(_cross_of_miniatures, _linalg_cross_shape), arrays=2, cost=8)
define(FAMILY, np.linalg.trace, probed(np.linalg.trace, lambda spec, **attrs: spec.shape[:-2]), drops_axes=True)

DIAGONAL = view_op("linalg.diagonal", np.linalg.diagonal, viewed(np.linalg.diagonal))


@FAMILY.view(np.linalg.diagonal)
def diagonal(x: Any, /, *, offset: int = 0) -> HandleState:
    return view(x, DIAGONAL, (), {"offset": operator.index(offset)}, writable=False)


def _multi_dot(*arrays: Any, **attrs: Any) -> Any:
    return np.linalg.multi_dot(arrays, **attrs)


def _chain_shape(*specs: Spec) -> Shape:
    shapes = [spec.shape for spec in specs]
    for left, right in itertools.pairwise(shapes):
        if left[-1] != right[0]:
            raise ValueError(f"shapes {left} and {right} not aligned")
    return shapes[0][:-1] + shapes[-1][1:]


def _chain_cost(*specs: Spec) -> float:
    longest = max(max(spec.shape, default=1) for spec in specs)
    return product_cost(longest * sum(map(size, specs)), *specs)


_infer_chain = probed(_multi_dot, _chain_shape)
MULTI_DOT = OpDef(
    "linalg.multi_dot",
    _multi_dot,
    _infer_chain,
    None,
    dtypes_alone(_infer_chain),
    cost=_chain_cost,
    uses_blas=True,
    drops_axes=True,
)


@FAMILY.compute(np.linalg.multi_dot, takes=SEQUENCE, growth=AS_OUTER)
def multi_dot(arrays: Any, *, out: Any = None) -> Any:
    arrays = list(arrays)
    if len(arrays) == 2:
        return dot(arrays[0], arrays[1], out)
    return call_with_out(MULTI_DOT, out, *arrays)


# ``np.einsum``.

_LABELS = string.ascii_uppercase + string.ascii_lowercase


def _terms(subscripts: str) -> tuple[list[str], str]:
    """The labels of each operand, and of the result. A dot stands for the ellipsis."""
    inputs, arrow, output = subscripts.replace(" ", "").replace("...", ".").partition("->")
    if not arrow:
        output = "." + "".join(label for label in _LABELS if inputs.count(label) == 1)
    return inputs.split(","), output


def _lengths(terms: Sequence[str], shapes: Sequence[Shape]) -> dict[str, Shape]:
    """The axes that each label stands for: one for a letter, any number for the dot."""
    found: dict[str, Shape] = {".": ()}
    for position, (term, shape) in enumerate(zip(terms, shapes, strict=True)):
        own: dict[str, Shape] = {}
        start = 0
        for label in term:
            end = start + (len(shape) - len(term) + 1 if label == "." else 1)
            if own.setdefault(label, shape[start:end]) != shape[start:end]:
                raise ValueError(f"dimensions in operand {position} for collapsing index '{label}' don't match")
            start = end
        for label, axes in own.items():
            found[label] = broadcast(found.get(label, ()), axes)
    return found


def _shape(*shapes: Shape, subscripts: str, **attrs: Any) -> Shape:
    terms, output = _terms(subscripts)
    lengths = _lengths(terms, shapes)
    return tuple(length for label in output for length in lengths[label])


def _cost(*specs: Spec, subscripts: str, **attrs: Any) -> float:
    lengths = _lengths(_terms(subscripts)[0], [spec.shape for spec in specs])
    return len(specs) * math.prod(map(math.prod, lengths.values()))


def _einsum(*arrays: Any, subscripts: str, **attrs: Any) -> Any:
    return np.einsum(subscripts, *arrays, **attrs)


EINSUM = numpy_op("einsum", _einsum, _shape, cost=_cost, drops_axes=True)
# With ``optimize`` NumPy calls BLAS, and the dtype can depend on the order of contractions that the lengths suggest.
_OPTIMIZED = dataclasses.replace(EINSUM, uses_blas=True, infer_partly=None)
_REARRANGE = view_op("einsum", _einsum, EINSUM.infer)


def _spelled(sublist: Any) -> str:
    labels = [label if label is Ellipsis else operator.index(label) for label in sublist]
    if any(label is not Ellipsis and not 0 <= label < len(_LABELS) for label in labels):
        raise ValueError(f"subscript is not within the valid range [0, {len(_LABELS)})")
    return "".join("..." if label is Ellipsis else _LABELS[label] for label in labels)


def _is_einsum_view(*args: Any, **options: Any) -> bool:
    """With one operand and no sum, which its subscripts alone decide."""
    operands = [item for item in args if type(item) is np.ndarray]
    if len(operands) != 1 or len(args) > (2 if isinstance(args[0], str) else 3):
        return False
    small: Any = np.zeros((1,) * operands[0].ndim)
    return bool(np.may_share_memory(small, np.einsum(*(small if item is operands[0] else item for item in args))))


@FAMILY.compute(np.einsum, aliases=_is_einsum_view, growth=AS_OUTER, weight=2)
def einsum(*operands: Any, out: Any = None, optimize: Any = False, **options: Any) -> Any:
    if len(operands) < 2:
        return NotImplemented
    if isinstance(operands[0], str | bytes):
        subscripts, *arrays = operands
        subscripts = subscripts.decode() if isinstance(subscripts, bytes) else str(subscripts)
    else:
        arrays = list(operands[:-1:2])
        subscripts = ",".join(map(_spelled, operands[1::2]))
        subscripts += f"->{_spelled(operands[-1])}" if len(operands) % 2 else ""
    terms, output = _terms(subscripts)
    if out is None and len(arrays) == 1 and isinstance(arrays[0], Array):
        sums_nothing = set(terms[0]) <= {".", *output}
        if sums_nothing and terms[0] and arrays[0]._type().shape != ():
            if options:
                return NotImplemented  # NumPy's version decides whether these make it a copy
            return view(arrays[0], _REARRANGE, (), {"subscripts": subscripts})
    if optimize is not False:
        options["optimize"] = optimize
    return call_or_write(EINSUM if optimize is False else _OPTIMIZED, out, *arrays, subscripts=subscripts, **options)
