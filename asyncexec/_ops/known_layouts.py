"""What is known of a pending view's layout, whatever the layout of its base turns out to be.

Read in C order, an array's elements lie evenly spaced, except where an axis ends. Call the lengths of those stretches
its *cuts*. A reshape gives a view exactly if it keeps every cut at which the spacing really changes. So afterwards the
spacing can change only at the cuts that both shapes have, whether it copied or not.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterator

from .._array.accessors import ViewStep
from .._array.state import HandleState
from .._base.array_spec import Shape

_STEPS_BACK = 8


def _cuts(shape: Shape) -> set[int]:
    return set(itertools.accumulate(reversed(shape), operator.mul)) - {1, math.prod(shape)}


def _last_steps(array: HandleState) -> Iterator[tuple[ViewStep, Shape]]:
    """The latest first, each with the shape that it started from."""
    path = array._path
    for _ in range(_STEPS_BACK):
        parent, step = (None, None) if path is None else (path.parent, path.step)
        if parent is None or step is None or parent.type.shape is None:
            return
        yield step, parent.type.shape
        path = parent


def _is_reshape(step: ViewStep) -> bool:
    return step.op.name in ("reshape", "ravel") and step.attrs["order"] == "C"


def reshape_cannot_copy(array: HandleState, old: Shape, new: Shape) -> bool:
    cuts = _cuts(old)
    for _, shape in itertools.takewhile(lambda pair: _is_reshape(pair[0]), _last_steps(array)):
        cuts &= _cuts(shape)
    return cuts <= _cuts(new)


def is_surely_contiguous(array: HandleState) -> bool:
    """It is if it comes from a ``ravel``, by reshapes and by taking whole rows in order."""
    for step, _ in _last_steps(array):
        if step.op.name == "ravel":
            return True
        if not (_is_reshape(step) or _takes_rows(step)):
            break
    return False


def _takes_rows(step: ViewStep) -> bool:
    if step.op.name != "getitem" or len(index := step.attrs["index"]) != 1:
        return False
    return type(index[0]) is tuple and index[0][2] in (None, 1)
