"""All of NumPy, on handles: ``import asyncexec.numpy as np``."""

import sys as _sys

import numpy as _numpy

from . import fft, linalg, random  # noqa: F401
from ._namespace import fill as _fill
from ._subpackages import Importer as _Importer

_fill(globals(), _numpy)
_sys.meta_path.insert(0, _Importer())
