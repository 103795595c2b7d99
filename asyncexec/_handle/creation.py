"""Handles for NumPy's fresh results, and explicit copies."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._array import adoption
from .._array.array import values
from .._array.transfers import move
from .._base.device_spec import HOST
from .._base.ndarrays import is_number
from .._placement.scope import current_scope
from .handle import Handle, asarray, wrap


def adopt(fresh: Any) -> Handle:
    """A handle for what NumPy has just made and nobody else holds, placed by the scopes in force."""
    if type(fresh) is np.ndarray or is_number(fresh):
        return adoption.adopt(fresh)  # type: ignore[return-value]
    return asarray(fresh)[()] if isinstance(fresh, np.generic) else asarray(fresh)


def identity(x: Any) -> Handle:
    """Copy an array to the requested device, or to the host if none is requested. No policy refuses this copy.

    Args:
        x: A handle, a variable, or anything that ``asarray`` takes.

    Returns:
        A handle that is pinned to that device, so that ops on it follow it there.

    Raises:
        PlacementError: The executor has no such device.
    """
    return wrap(move(values(x)[0], current_scope().request or HOST, "identity", otherwise_to_host=True))
