"""Living with rounding and with values that are not finite."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._array.handle import Handle
from .._array.table import implements
from .._array.writes import Write
from .in_place import write_checked
from .inference import broadcast, numpy_op
from .outputs import call_or_write

ISCLOSE = numpy_op("isclose", np.isclose, lambda *shapes, equal_nan: broadcast(*shapes), cost=8)
NAN_TO_NUM = numpy_op("nan_to_num", np.nan_to_num, lambda shape, **attrs: shape, cost=8)
NAN_TO_NUM_IN_PLACE = Write("nan_to_num", lambda target, **attrs: np.nan_to_num(target, copy=False, **attrs))


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-05, atol: Any = 1e-08, equal_nan: bool = False) -> Any:
    return call_or_write(ISCLOSE, None, a, b, rtol, atol, equal_nan=equal_nan)


@implements(np.nan_to_num)
def nan_to_num(x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    attrs = {"nan": nan, "posinf": posinf, "neginf": neginf}
    if not all(fill is None or np.isscalar(fill) for fill in attrs.values()):
        return NotImplemented
    if copy or (x._type().scalar and x._type().shape == ()):
        return call_or_write(NAN_TO_NUM, None, x, **attrs)
    if not isinstance(x, Handle):
        return NotImplemented
    write_checked(NAN_TO_NUM_IN_PLACE, x, [], attrs)
    return x[()] if x._type().shape == () else x
