"""Indexing by arrays, in terms of ``take``. Libraries differ on all else: mixed keys, masks, bytes as indices."""

from __future__ import annotations

import math
from typing import Any

from ..._base.array_spec import Shape
from . import views
from .layout import Resident
from .library import Library
from .unsupported import require

_ALL = slice(None)


def is_mask(entry: Any) -> bool:
    return type(entry) is Resident and entry.dtype.kind == "b"


def index_array(library: Library, index: Resident, length: int, axis: int) -> Any:
    """Indices that are safe to use. One that is out of range fails the call afterwards."""
    require(index.dtype.kind in "iu")
    array = library.load(index, library.index_dtype)
    library.check_bounds(array, length, axis)
    return array % length


def split_key(library: Library, base: Resident, key: tuple[Any, ...]) -> tuple[Resident, dict[int, Any], int]:
    """The view that the key's slices select, an index array for some of its axes, and where those put their own."""
    widths = [0 if entry is None or entry is ... else entry.ndim if is_mask(entry) else 1 for entry in key]
    slices: list[Any] = []
    picks: dict[int, Any] = {}
    picking = []
    axis = 0
    for position, (entry, width) in enumerate(zip(key, widths, strict=True)):
        if entry is ...:
            width = base.ndim - sum(widths)
            slices += [_ALL] * width
        elif entry is None or type(entry) is slice:
            slices.append(entry)
        else:
            for array in _index_arrays(library, entry, base.shape[axis : axis + width], axis):
                picks[len(slices)] = array
                slices.append(_ALL)
            picking.append(position)
        axis += width
    together = picking[-1] - picking[0] < len(picking)
    return views.select(base, tuple(slices)), picks, min(picks) if together else 0


def _index_arrays(library: Library, entry: Any, lengths: Shape, axis: int) -> list[Any]:
    if is_mask(entry):
        require(entry.shape == lengths)
        return list(library.xp.nonzero(library.load(entry)))
    if type(entry) is Resident:
        return [index_array(library, entry, lengths[0], axis)]
    require(-lengths[0] <= entry < lengths[0])
    return [library.load(entry % lengths[0], library.index_dtype)]


def gather(xp: Any, array: Any, picks: dict[int, Any], at: int) -> Any:
    """``array`` indexed along the axes of ``picks``. The axes of the indices go to position ``at``."""
    linear = None
    for axis, index in picks.items():
        linear = index if linear is None else linear * array.shape[axis] + index
    assert linear is not None
    others = [axis for axis in range(array.ndim) if axis not in picks]
    before, after = ([array.shape[axis] for axis in axes] for axes in (others[:at], others[at:]))
    array = xp.permute_dims(array, (*others[:at], *picks, *others[at:]))
    array = xp.reshape(array, (*before, math.prod(array.shape[at : at + len(picks)]), *after))
    return xp.reshape(xp.take(array, xp.reshape(linear, (-1,)), axis=at), (*before, *linear.shape, *after))


def selected(library: Library, base: Resident, key: tuple[Any, ...]) -> Any:
    if views.is_basic(key):
        return library.load(views.select(base, key))
    view, picks, at = split_key(library, base, key)
    return gather(library.xp, library.load(view), picks, at)


def positions(library: Library, view: Resident, picks: dict[int, Any] | None = None, at: int = 0) -> Any:
    """Where in the buffer each element of ``view`` is, or each one that ``gather`` would pick."""
    xp, itemsize = library.xp, view.dtype.itemsize
    picks = picks or {}
    found = library.load(view.offset // itemsize, library.index_dtype)
    for axis, index in picks.items():
        found = found + index * (view.strides[axis] // itemsize)
    others = [axis for axis in range(view.ndim) if axis not in picks]
    picked = found.ndim
    found = xp.reshape(found, (*[1] * at, *found.shape, *[1] * (len(others) - at)))
    for place, axis in enumerate(others):
        shape = [1] * found.ndim
        shape[place if place < at else place + picked] = -1
        found = found + xp.reshape(library.arange(view.shape[axis]), tuple(shape)) * (view.strides[axis] // itemsize)
    return found


def assign_selected(library: Library, target: Resident, key: tuple[Any, ...], value: Any) -> None:
    """``target[key] = value``, where the key holds arrays."""
    xp = library.xp
    require(target.size and target.dtype == target.buffer.dtype)
    if len(key) == 1 and is_mask(mask := key[0]) and not getattr(value, "ndim", 0):
        require(mask.shape == target.shape[: mask.ndim])
        chosen = xp.reshape(library.load(mask), mask.shape + (1,) * (target.ndim - mask.ndim))
        library.assign(target, xp.where(chosen, library.load(value, target.dtype), library.load(target)))
        return
    # For a mask of every axis, NumPy takes no value of more than one.
    require(not (is_mask(key[0]) and key[0].ndim == target.ndim) or getattr(value, "ndim", 0) <= 1)
    places = positions(library, *split_key(library, target, key))
    values = library.conform(value, target.dtype, tuple(places.shape))
    if math.prod(places.shape):
        library.scatter(target.buffer, library.flatten(places), library.flatten(values))


def last_writes(xp: Any, places: Any, wanted: Any) -> Any:
    """For each of ``wanted``, the position of its last occurrence in ``places``, if it has one."""
    order = xp.argsort(places, stable=True)
    slots = xp.searchsorted(xp.take(places, order), wanted, side="right")
    return xp.take(order, (slots - 1) % places.shape[0])
