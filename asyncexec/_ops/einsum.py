"""``np.einsum``."""

from __future__ import annotations

import dataclasses
import math
import operator
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._array.array import Array
from .._array.table import implements
from .._array.views import view, view_op
from .._base.array_spec import Shape, Spec
from .inference import broadcast, numpy_op
from .outputs import call_or_write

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


@implements(np.einsum)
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
