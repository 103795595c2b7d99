"""All of NumPy, on handles: ``import asyncexec.numpy as np``."""

import numpy as _numpy

from . import fft, linalg, random  # noqa: F401
from ._namespace import fill as _fill

_fill(globals(), _numpy)
