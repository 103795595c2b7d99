"""``np.pad``."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._array.array import Array
from .._array.table import implements
from .._base.array_spec import Shape
from .inference import numpy_op
from .outputs import call_or_write


def _probe(array: Any, *, pad_width: Any, **attrs: Any) -> Any:
    return np.pad(array, np.minimum(pad_width, 1), **attrs)


def _shape(shape: Shape, *, pad_width: Any, **attrs: Any) -> Shape:
    widths = np.broadcast_to(pad_width, (len(shape), 2)).tolist() if shape else ()
    return tuple(length + before + after for length, (before, after) in zip(shape, widths, strict=True))


PAD = numpy_op("pad", np.pad, _shape, probe=_probe, cost=2, scalar_result=False)


@implements(np.pad)
def pad(array: Array, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    if callable(mode) or isinstance(pad_width, dict):
        return NotImplemented
    widths = np.asarray(pad_width)
    if widths.dtype.kind != "i":
        raise TypeError("`pad_width` must be of integral type.")
    return call_or_write(PAD, None, array, pad_width=widths.tolist(), mode=mode, **options)
