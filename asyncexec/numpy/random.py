"""``numpy.random``, on handles."""

import numpy.random as _original

from ._generator import Generator, default_rng  # noqa: F401
from ._legacy_random import LEGACY as _LEGACY
from ._namespace import fill as _fill

globals().update(_LEGACY)
_fill(globals(), _original)
__path__: list[str] = []  # so that NumPy's modules under it can be imported
