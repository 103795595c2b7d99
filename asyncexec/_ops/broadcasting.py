"""Views that stretch an array to a larger shape. They are read-only, since their elements share memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._array.array import values
from .._array.handle import Handle, wrap
from .._array.table import implements
from .._array.views import view, view_op
from .._base.array_spec import Result, Shape, Spec, as_shape
from .._base.errors import ObjectDtypeError
from .definitions import settled
from .inference import broadcast, phantom


def as_handles(*objects: Any) -> list[Handle]:
    """Handles as they are, and snapshots of all else."""
    return [
        item if isinstance(item, Handle) else wrap(value) for item, value in zip(objects, values(*objects), strict=True)
    ]


def _infer_broadcast_to(spec: Spec, *, shape: Shape) -> Result:
    if spec.shape is not None:
        np.broadcast_to(phantom(Spec(spec.shape, np.dtype(bool))), shape)
    return shape, spec.dtype


def _broadcast_with(array: Any, *others: Any) -> Any:
    shape = np.broadcast_shapes(array.shape, *(other.shape for other in others))
    return array if array.shape == shape else np.broadcast_to(array, shape)


def _infer_broadcast_with(*specs: Spec) -> Result:
    return broadcast(*(spec.shape for spec in specs)), specs[0].dtype


BROADCAST_TO = view_op("broadcast_to", np.broadcast_to, _infer_broadcast_to, infer_partly=_infer_broadcast_to)
# For shapes that the data decide.
BROADCAST_WITH = view_op("broadcast_arrays", _broadcast_with, _infer_broadcast_with)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Handle:
    return view(array, BROADCAST_TO, (), {"shape": as_shape(settled(shape))}, writable=False, keeps_scalar=False)


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> Any:
    try:
        handles = as_handles(*args)
    except ObjectDtypeError:  # Matplotlib broadcasts its options, None among them, beside the data
        return NotImplemented
    if any(handle._type().shape is None for handle in handles):
        return tuple(
            view(handle, BROADCAST_WITH, values(*handles[:i], *handles[i + 1 :]), keeps_scalar=False)
            for i, handle in enumerate(handles)
        )
    shape = broadcast(*(handle.shape for handle in handles))
    handles = [handle[...] if handle._type().scalar else handle for handle in handles]
    return tuple(handle if handle.shape == shape else broadcast_to(handle, shape) for handle in handles)
