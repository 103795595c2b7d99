"""``random.rand`` and the other functions of NumPy's global state, which they use at the call."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import numpy.random

from .._handle.handle import Handle
from ._creation import making
from ._lifting import Function

_NO_ARRAYS = ("bytes", "get_state", "seed", "set_state")


def _shuffle(x: Any) -> None:
    if isinstance(x, Handle):
        x[...] = x[np.random.permutation(len(x))]  # the same swaps
    else:
        np.random.shuffle(x)


def _counterpart(name: str) -> Function:
    original = getattr(np.random, name)
    made: Function = functools.wraps(original)(_shuffle if name == "shuffle" else making(original))
    made.__module__, made.__qualname__ = "asyncexec.numpy.random", name
    return made


LEGACY = {
    name: _counterpart(name)
    for name in np.random.__all__
    if name.islower() and name not in (*_NO_ARRAYS, "default_rng")
}
