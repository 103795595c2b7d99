"""``numpy.fft``, on handles."""

import numpy.fft as _original

from ._namespace import fill as _fill

_fill(globals(), _original)
__path__: list[str] = []  # so that NumPy's modules under it can be imported
