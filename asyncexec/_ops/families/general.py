"""The functions that run whole as one node, and NumPy's rules for the shapes of their results."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..._array.array import Array
from ..._array.op import OUTER, SEQUENCE, SIZES, SQUARE
from ..._base.array_spec import DType, Shape, as_shape
from ..definitions import Function, settled
from ..family import Family
from ..inference import broadcast
from ..one_node import Pending, define_general, leaves, shape_of, value_of

FAMILY = Family()
general = functools.partial(define_general, FAMILY)

_INDEX, _SORTING = np.dtype(np.intp), 32
_BAD_VALUE, _BAD_INDEX = (ValueError,), (IndexError,)
_ANY_OF_NUMPYS = (ValueError, IndexError, TypeError, ZeroDivisionError, OverflowError, np.linalg.LinAlgError)
_function: Function


def _together(*names: str) -> Function:
    """The named arguments, broadcast."""
    return lambda call: broadcast(*(shape_of(getattr(call, name)) for name in names))


def _by_the_data(call: Any) -> None:
    return None


_DTYPE_BY_THE_DATA: dict[str, Any] = {"dtype": _by_the_data, "data_decide": True}


def _along(array: Pending, axis: int | None) -> tuple[Shape, int]:
    """The shape that a function works on, which is flat without an axis, and the axis."""
    shape = (array.size,) if axis is None else array.shape
    return shape, normalize_axis_index(axis or 0, len(shape))


def _resized(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _rows(sequence: Any) -> list[Shape]:
    """The shapes of a sequence's entries. It may be one array."""
    if type(sequence) is Pending:
        return [sequence.shape[1:]] if sequence.ndim else [()]
    return list(map(shape_of, sequence))


# Element by element

general(np.angle, "z", _together("z"))
general(np.i0, "x", _together("x"), cost=64, scalar_result=False)
for _function in (np.sinc, np.fix, np.isposinf, np.isneginf, np.iscomplex, np.isreal):
    general(_function, "x", _together("x"))
general(np.unwrap, "p discont period", _together("p"), scalar_result=False)
general(np.datetime_as_string, "arr", _together("arr"), cost=64)

# These give complex numbers only if the data need them.
for _function in (np.emath.sqrt, np.emath.log, np.emath.log2, np.emath.log10):
    general(_function, "x", _together("x"), **_DTYPE_BY_THE_DATA)
for _function in (np.emath.arccos, np.emath.arcsin, np.emath.arctanh):
    general(_function, "x", _together("x"), **_DTYPE_BY_THE_DATA)
general(np.emath.logn, "n x", _together("n", "x"), **_DTYPE_BY_THE_DATA)
general(np.emath.power, "x p", _together("x", "p"), **_DTYPE_BY_THE_DATA)


def _business_days(function: Function, names: str, dtype: str) -> None:
    general(
        function,
        "",
        _together(*names.split()),
        deferred=f"{names} holidays",
        dtype=lambda call: np.dtype(dtype),
        raises=_BAD_VALUE,
    )


_business_days(np.is_busday, "dates", "?")
_business_days(np.busday_count, "begindates enddates", "i8")
_business_days(np.busday_offset, "dates offsets", "M8[D]")

# Choosing


def _compressed_shape(call: Any) -> Shape:
    shape, axis = _along(call.a, call.axis if call.a.ndim else None)
    if len(shape_of(call.condition)) != 1:
        raise ValueError("condition must be a 1-d array")
    return _resized(shape, axis, int(np.count_nonzero(value_of(call.condition))))


def _extracted_shape(call: Any) -> Shape:
    return (int(np.count_nonzero(value_of(call.condition))),)


def _selected_shape(call: Any) -> Shape:
    return broadcast(*_rows(call.condlist), *_rows(call.choicelist), shape_of(call.default))


general(
    np.choose,
    "a *choices",
    lambda call: broadcast(call.a.shape, *_rows(call.choices)),
    probe={"a": 0},
    raises=_BAD_VALUE,
)
general(np.select, "*condlist *choicelist default", _selected_shape, scalar_result=False, takes=SEQUENCE)
general(
    np.compress,
    "a",
    _compressed_shape,
    deferred="condition",
    dtype=lambda call: call.a.dtype,
    scalar_result=False,
    raises=_BAD_INDEX,
)
general(
    np.extract,
    "arr",
    _extracted_shape,
    deferred="condition",
    dtype=lambda call: call.arr.dtype,
    scalar_result=False,
    raises=_BAD_INDEX,
)

# Functions of functions. Python code costs far more for each element than NumPy's does.

general(
    np.piecewise,
    "x",
    _together("x"),
    deferred="condlist funclist args",
    dtype=lambda call: call.x.dtype,
    scalar_result=False,
    raises=_ANY_OF_NUMPYS,
)
general(
    np.apply_along_axis,
    "arr",
    deferred="args",
    **_DTYPE_BY_THE_DATA,
    cost=1024,
    scalar_result=False,
    raises=_ANY_OF_NUMPYS,
)
general(
    np.apply_over_axes,
    "a",
    **_DTYPE_BY_THE_DATA,
    raises=_ANY_OF_NUMPYS,
    gives_back=lambda call: [None if np.size(call.axes) else call.a],
)

# Adding and removing elements


def _positions(obj: Any, length: int) -> Any:
    """The indices that ``delete`` or ``insert`` is given. Of a handle, only their shape counts."""
    if type(obj) is slice:
        return range(*obj.indices(length))
    if type(obj) is Pending and obj.dtype.kind in "iu":
        return obj
    indices = np.asarray(value_of(obj))
    return np.flatnonzero(indices) if indices.dtype == bool else indices


def _deleted_shape(call: Any) -> Shape:
    shape, axis = _along(call.arr, call.axis)
    length = shape[axis]
    indices = _positions(call.obj, length)
    if type(call.obj) is not Pending and np.asarray(call.obj).dtype == bool and np.shape(call.obj) != (length,):
        raise ValueError(f"a mask to delete by must be one dimensional and match the axis length of {length}")
    if type(indices) is range:
        count = len(indices)
    elif type(indices) is Pending and indices.size <= 1:
        count = indices.size
    else:
        outside = (value_of(indices) < -length) | (indices >= length)
        if outside.any():
            raise IndexError(f"index {indices[outside].flat[0]} is out of bounds for axis {axis} with size {length}")
        count = len(np.unique(indices % (length or 1)))
    return _resized(shape, axis, max(length - count, 0))


def _inserted_shape(call: Any) -> Shape:
    shape, axis = _along(call.arr, call.axis)
    indices = _positions(call.obj, shape[axis])
    count = len(indices) if type(indices) is range else indices.size
    if count == 1:  # one position takes any number of values
        values = shape_of(call.values)
        values = (1,) * (len(shape) - len(values)) + values
        count = values[axis if type(indices) is range or indices.ndim else 0]
    return _resized(shape, axis, shape[axis] + count)


def _block_shape(call: Any) -> Shape:
    def depth(item: Any) -> int:
        return 1 + depth(item[0]) if type(item) is list and item else 0

    def joined(item: Any, axis: int) -> Shape:
        if type(item) is tuple:
            raise TypeError("block arranges arrays by lists, and takes no tuple")
        if (type(item) is list) != (axis < rank) or (type(item) is list and not item):
            raise ValueError("the lists given to block must all have the same depth, and none may be empty")
        if axis == rank:
            return (1,) * (rank - len(shape_of(item))) + shape_of(item)
        shapes = [joined(entry, axis + 1) for entry in item]
        if len({_resized(shape, axis, 0) for shape in shapes}) > 1:
            raise ValueError(f"block cannot join the shapes {', '.join(map(str, shapes))} along axis {axis}")
        return _resized(shapes[0], axis, sum(shape[axis] for shape in shapes))

    rank = max([depth(call.arrays), *(len(shape_of(leaf)) for leaf in leaves(call.arrays))])
    return joined(call.arrays, rank - depth(call.arrays))


def _block_dtype(call: Any) -> DType | None:
    """NumPy promotes list by list if the result is small, and all at once if not. For most dtypes that is the same."""
    found = {leaf.dtype if type(leaf) is Pending else np.asarray(leaf).dtype for leaf in leaves(call.arrays)}
    is_plain = all(dtype.kind in "biufc" and dtype.isnative for dtype in found)
    return np.result_type(*found) if found and is_plain and (len(found) <= 2 or np.dtype(float) in found) else None


def _differences_shape(call: Any) -> Shape:
    ends = sum(math.prod(shape_of(end)) for end in (call.to_begin, call.to_end) if end is not None)
    return (max(call.ary.size - 1, 0) + ends,)


def _kept_dtype(call: Any) -> DType:
    return call.arr.dtype  # type: ignore[no-any-return]


general(
    np.delete,
    "arr",
    _deleted_shape,
    deferred="obj",
    dtype=_kept_dtype,
    cost=4,
    scalar_result=False,
    raises=_BAD_VALUE + _BAD_INDEX,
)
general(
    np.insert,
    "arr",
    _inserted_shape,
    deferred="obj values",
    dtype=_kept_dtype,
    cost=4,
    scalar_result=False,
    growth=OUTER,
    raises=_BAD_VALUE + _BAD_INDEX,
)
general(np.block, "", _block_shape, deferred="arrays", dtype=_block_dtype, cost=2, scalar_result=False, takes=SEQUENCE)
general(
    np.resize,
    "a",
    lambda call: as_shape(call.new_shape),
    probe={"new_shape": 1},
    cost=2,
    scalar_result=False,
    sized="new_shape",
)
general(
    np.diagflat,
    "v",
    lambda call: (call.v.size + abs(call.k),) * 2,
    probe={"k": 0},
    cost=2,
    scalar_result=False,
    growth=SQUARE,
    sized="k",
)
general(np.ediff1d, "ary to_end to_begin", _differences_shape, cost=2, scalar_result=False)

# Sorting and sets


def _lexsorted_shape(call: Any) -> Shape:
    first, *others = _rows(call.keys)
    if any(shape != first for shape in others):
        raise ValueError("all keys need to be the same shape")
    return first


general(np.sort_complex, "a", _together("a"), cost=_SORTING, scalar_result=False)
general(np.lexsort, "*keys", _lexsorted_shape, cost=_SORTING, takes=SEQUENCE)
for _function in (np.union1d, np.setdiff1d, np.setxor1d):
    general(_function, "ar1 ar2", cost=_SORTING, scalar_result=False)
general(
    np.intersect1d,
    "ar1 ar2",
    results=lambda call: 3 if call.return_indices else None,
    cost=_SORTING,
    scalar_result=False,
)

# Bits


def _packed_shape(call: Any) -> Shape:
    shape, axis = _along(call.a, call.axis if call.a.ndim else None)
    return _resized(shape, axis, -(-shape[axis] // 8))


def _unpacked_shape(call: Any) -> Shape:
    shape, axis = _along(call.a, call.axis if call.a.ndim else None)
    bits = 8 * shape[axis]
    if call.count is not None and bits + call.count < 0:
        raise ValueError("-count larger than number of elements")
    return _resized(shape, axis, bits if call.count is None else call.count + bits * (call.count < 0))


general(np.packbits, "a", _packed_shape, cost=1, scalar_result=False)
general(np.unpackbits, "a", _unpacked_shape, probe={"count": 0}, cost=1, scalar_result=False, sized="count")

# Indices


def _index_dtype(call: Any) -> DType:
    return _INDEX


def _diagonal_shape(call: Any) -> Shape:
    if len(set(call.arr.shape)) > 1:
        raise ValueError("All dimensions of input must be of equal length")
    return call.arr.shape[:1]  # type: ignore[no-any-return]


def _lower_count(array: Pending, k: int) -> int:
    """The elements on and below diagonal ``k``."""
    rows, columns = array.shape
    return int(np.clip(np.arange(rows) + k + 1, 0, columns).sum())


def _two(call: Any) -> int:
    return 2


general(
    np.unravel_index,
    "indices",
    _together("indices"),
    dtype=_index_dtype,
    results=lambda call: np.size(settled(call.shape)),
    raises=_BAD_VALUE,
)
general(
    np.ravel_multi_index,
    "*multi_index",
    lambda call: broadcast(*_rows(call.multi_index)),
    dtype=_index_dtype,
    raises=_BAD_VALUE,
    takes=SEQUENCE,
)
general(np.diag_indices_from, "arr", _diagonal_shape, results=lambda call: call.arr.ndim or 1, cost=1)
general(np.tril_indices_from, "arr", lambda call: (_lower_count(call.arr, call.k),), results=_two, cost=4)
general(
    np.triu_indices_from,
    "arr",
    lambda call: (call.arr.size - _lower_count(call.arr, call.k - 1),),
    results=_two,
    cost=4,
)

# Calculus and ranges


def _gradient_count(call: Any) -> int | None:
    count = np.ndim(call.f) if call.axis is None else np.size(settled(call.axis))
    return None if count == 1 else count


def _gradient_shape(call: Any) -> Shape:
    shape: Shape = call.f.shape
    axes = range(len(shape)) if call.axis is None else normalize_axis_tuple(call.axis, len(shape))
    if any(step.shape not in ((), (shape[axis],)) for step, axis in zip(call.varargs, axes, strict=False)):
        raise ValueError("when 1d, distances must match the length of the corresponding dimension")
    return shape


def _integral_shape(call: Any) -> Shape | None:
    shape: Shape = call.y.shape
    axis = normalize_axis_index(call.axis, len(shape))
    steps = shape_of(call.dx) if call.x is None else call.x.shape
    if len(steps) > len(shape):
        return None
    if call.x is not None:
        steps = _resized((1,) * len(shape), axis, steps[0]) if len(steps) == 1 else steps
        along = normalize_axis_index(call.axis, len(steps))
        steps = _resized(steps, along, max(steps[along] - 1, 0))
    shape = broadcast(steps, _resized(shape, axis, max(shape[axis] - 1, 0)))
    return shape[:axis] + shape[axis + 1 :]


def _integral_dtype(call: Any) -> DType:
    """On vectors, since steps are one shorter than the samples, and stand-ins that were cut alike are not."""
    y = np.zeros(2, call.y.dtype)
    if call.x is not None:
        return np.asarray(np.trapezoid(y, np.zeros(2, call.x.dtype))).dtype
    return np.asarray(np.trapezoid(y, dx=call.dx.one() if type(call.dx) is Pending else call.dx)).dtype


def _spaced_shape(call: Any) -> Shape:
    ends = broadcast(call.start.shape, call.stop.shape, shape_of(getattr(call, "base", 0)))
    axis = normalize_axis_index(call.axis, len(ends) + 1)
    return (*ends[:axis], *as_shape(operator.index(call.num)), *ends[axis:])


general(np.gradient, "f *varargs", _gradient_shape, results=_gradient_count, cost=8)
general(np.trapezoid, "y x dx", _integral_shape, dtype=_integral_dtype, cost=4, drops_axes=True)
general(np.logspace, "start stop base", _spaced_shape, probe={"num": 2}, scalar_result=False, sized="num", takes=SIZES)
general(
    np.geomspace,
    "start stop",
    _spaced_shape,
    probe={"num": 2},
    scalar_result=False,
    sized="num",
    raises=_BAD_VALUE,
    takes=SIZES,
)

# Histograms


def _bin_count(bins: Any) -> int | None:
    if isinstance(bins, str):
        return None  # an estimator
    if shape := shape_of(bins):
        return max(shape[0] - 1, 0)
    if (count := operator.index(value_of(bins))) < 1:
        raise ValueError("`bins` must be positive, when an integer")
    return count


def _histogram_shapes(each: Sequence[Any]) -> list[Shape | None]:
    """The counts, and the edges for each axis."""
    counts = list(map(_bin_count, each))
    if None in counts:
        return [None] * (len(each) + 1)
    return [tuple(counts), *((count + 1,) for count in counts)]  # type: ignore[arg-type, operator]


def _histogram_dtypes(call: Any) -> list[DType]:
    """A probe with as many bins could take long, or find them too narrow."""

    def small(item: Any) -> Any:
        return np.arange(2).astype(item.dtype) if type(item) is Pending else item

    if call.weights is not None and call.weights.shape != call.a.shape:
        raise ValueError("weights should have the same shape as a.")
    if len(shape_of(call.bins)) > 1:
        raise ValueError("`bins` must be 1d, when an array")
    bins = small(call.bins if type(call.bins) is Pending else value_of(call.bins)) if shape_of(call.bins) else 1
    data = np.zeros(0, np.uint8 if call.a.dtype == bool else call.a.dtype)  # NumPy warns of that conversion
    weights = None if call.weights is None else np.zeros(0, call.weights.dtype)
    with np.errstate(all="ignore"):
        found = np.histogram(data, bins, value_of(call.range), getattr(call, "density", None), weights)
    return [each.dtype for each in found]


def _bins_by_axis(bins: Any, axes: int) -> Any:
    if type(bins) is Pending and bins.ndim:
        return list(value_of(bins)) if bins.ndim == 1 else [np.broadcast_to(0, bins.shape[1:])] * axes
    return bins if np.iterable(bins) else [bins] * axes


def _grid_shapes(bins: Any, axes: int) -> list[Shape | None]:
    if len(each := _bins_by_axis(bins, axes)) != axes:
        raise ValueError("The dimension of bins must be equal to the dimension of the sample x.")
    return _histogram_shapes(each)


def _plane_shapes(call: Any) -> list[Shape | None]:
    bins = call.bins
    length = len(bins) if type(bins) in (list, tuple) else (*shape_of(bins), 1)[0]
    return _grid_shapes(bins if length in (1, 2) else [bins, bins], 2)


def _sample_axes(call: Any) -> int:
    shape = (*np.shape(call.sample[0]), len(call.sample)) if type(call.sample) in (list, tuple) else call.sample.shape
    return shape[1] if len(shape) == 2 else 1


def _given_edges(bins: Any) -> list[Any]:
    """NumPy gives back the bins of each axis that are an array of edges."""
    return list(bins) if type(bins) in (list, tuple) else []


def _given_plane_edges(call: Any) -> list[Any]:
    is_for_both = isinstance(call.bins, Array) and (call.bins._type().shape or ()) > (2,)
    return [None, *_given_edges([call.bins] * 2 if is_for_both else call.bins)]


def _grid_dtypes(axes: Function) -> Function:
    """The counts are floats. The edges' dtypes depend on whether there are data, and on how the bins are given."""
    return lambda call: [np.dtype(float)] + [None] * axes(call)


general(
    np.histogram,
    "a weights",
    lambda call: _histogram_shapes([call.bins]),
    deferred="bins range",
    dtype=_histogram_dtypes,
    results=_two,
    scalar_result=False,
    sized="bins",
    raises=_BAD_VALUE,
    gives_back=lambda call: [None, *_given_edges([call.bins])],
)
general(
    np.histogram_bin_edges,
    "a weights",
    lambda call: _histogram_shapes([call.bins])[1],
    deferred="bins range",
    dtype=lambda call: _histogram_dtypes(call)[1],
    scalar_result=False,
    sized="bins",
    raises=_BAD_VALUE,
    gives_back=lambda call: _given_edges([call.bins]),
)
general(
    np.histogram2d,
    "x y weights",
    _plane_shapes,
    deferred="bins range",
    dtype=_grid_dtypes(_two),
    results=lambda call: 3,
    cost=_SORTING,
    scalar_result=False,
    growth=SQUARE,
    sized="bins",
    raises=_BAD_VALUE,
    gives_back=_given_plane_edges,
)
general(
    np.histogramdd,
    "*sample weights",
    lambda call: _grid_shapes(call.bins, _sample_axes(call)),
    deferred="bins range",
    dtype=_grid_dtypes(_sample_axes),
    results=lambda call: 1 + _sample_axes(call),
    pack=lambda results: (results[0], list(results[1:])),
    cost=_SORTING,
    scalar_result=False,
    growth=SQUARE,
    sized="bins",
    raises=_BAD_VALUE,
    gives_back=lambda call: [None, *_given_edges(call.bins)],
    takes=SEQUENCE,
)

# Polynomials. Those that drop leading zeros have no shape before their data do.


def _terms(polynomial: Pending) -> int:
    return polynomial.shape[0] if polynomial.ndim else 1


def _sum_shape(call: Any) -> Shape:
    return max(_terms(call.a1), _terms(call.a2)), *broadcast(call.a1.shape[1:], call.a2.shape[1:])


def _lengthened(sign: int) -> Function:
    return lambda call: (max(_terms(call.p) + sign * int(call.m), 0),) if call.p.ndim == 1 else None


def _unless_changed(call: Any) -> list[Any]:
    return [None if int(call.m) else call.p]


def _value_shape(call: Any) -> Shape:
    return broadcast(call.x.shape, call.p.shape[1:] if _terms(call.p) else ())


def _quotient_shapes(call: Any) -> list[Shape | None]:
    return [(max(_terms(call.u) - _terms(call.v) + 1, 1),), None]


def _fit_shapes(call: Any) -> list[Shape | None]:
    terms, sets = int(call.deg) + 1, call.y.shape[1:]
    if terms < 1:
        raise ValueError("expected deg >= 0")
    if call.y.shape[:1] != call.x.shape:
        raise TypeError("expected x and y to have same length")
    if call.full:
        return [(terms, *sets), None, (), (min(terms, call.x.size),), ()]
    scales = (1,) * len(sets) if call.cov == "unscaled" else sets
    return [(terms, *sets), (terms, terms, *scales)] if call.cov else [(terms, *sets)]


def _vandermonde_shape(call: Any) -> Shape:
    return as_shape((call.x.size, call.x.size if call.N is None else call.N))


for _function in (np.polyadd, np.polysub):
    general(_function, "a1 a2", _sum_shape, scalar_result=False)
general(np.polymul, "a1 a2", cost=256, scalar_result=False, growth=OUTER)
general(np.polydiv, "u v", _quotient_shapes, results=_two, cost=1024, scalar_result=False, data_decide=True)
general(np.polyder, "p", _lengthened(-1), scalar_result=False, gives_back=_unless_changed)
general(np.polyint, "p k", _lengthened(1), scalar_result=False, sized="m", gives_back=_unless_changed)
general(np.polyval, "p x", _value_shape, growth=OUTER)
general(np.roots, "p", **_DTYPE_BY_THE_DATA, cost=1024, scalar_result=False, raises=(np.linalg.LinAlgError,))
general(
    np.poly,
    "seq_of_zeros",
    lambda call: (_terms(call.seq_of_zeros) + 1,) if call.seq_of_zeros.size else (),
    **_DTYPE_BY_THE_DATA,
    cost=1024,
    raises=(np.linalg.LinAlgError,),
)
general(
    np.polyfit,
    "x y w",
    _fit_shapes,
    probe={"deg": 0},
    results=lambda call: 5 if call.full else 2 if call.cov else None,
    cost=256,
    uses_blas=True,
    sized="deg",
    data_decide=True,
    raises=(np.linalg.LinAlgError,),
)
general(np.vander, "x", _vandermonde_shape, probe={"N": 1}, cost=4, scalar_result=False, growth=SQUARE, sized="N")
