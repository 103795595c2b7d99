"""``numpy.linalg``, on handles."""

import numpy.linalg as _original

from ._namespace import fill as _fill

_fill(globals(), _original)
