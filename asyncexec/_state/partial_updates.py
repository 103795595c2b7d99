"""The ops behind ``assign_at`` and ``assign_add_at``.

An update is two nodes. The first makes a *patch*, the new values of the selected elements. It does all that can fail,
and changes nothing. The second writes the patch into the variable's buffer, or nothing if there is no patch. If it must
copy that buffer first and has no memory to, the scheduler passes the old value on, and fails its other, tiny result.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._array.keys import Canonical
from .._array.planner import spec_of
from .._base.array_spec import Result, Shape, Spec
from .._base.errors import NodeCancelledError
from .._base.op_def import OpDef
from .._base.thresholds import CHEAP, SHORT_COST
from .._ops.index_keys import build_index, check_bounds, selection
from .._runtime.call_lock import CALL_LOCK
from .ops import ASSIGN, ASSIGN_ADD, NO_VALUE, casting_for

Key = tuple[Any, ...]


def _key(index: Canonical, operands: Sequence[Any]) -> Key:
    """With an ellipsis, so that even one element is selected as an array."""
    return build_index(index if Ellipsis in index else (*index, Ellipsis), operands)


def _check_fits(given: Shape, selected: Shape) -> None:
    extra = max(0, len(given) - len(selected))
    lengths = zip(reversed(given), reversed(selected), strict=False)
    if math.prod(given[:extra]) != 1 or any(length not in (1, wanted) for length, wanted in lengths):
        raise ValueError(f"could not broadcast the value from shape {given} into the selected shape {selected}")


def _cost(old: Spec, value: Spec, *specs: Spec, index: Canonical) -> float:
    # Never on the caller if the variable is large: see ``_patch``.
    least = SHORT_COST if math.prod(old.shape) > CHEAP else 0
    return max(least, 4 * selection(old.shape, index, specs)[1])


def _patch(make_patch: Callable[[Any, Key, Any], Any], old: Any, value: Any, *operands: Any, index: Canonical) -> Any:
    # The caller holds the old value until it leaves the lock. A write that began sooner would have to copy that.
    with CALL_LOCK:
        pass
    patch = make_patch(old, _key(index, operands), value)
    return [patch, patch.reshape(-1)[:0].copy()]


def _patching(name: str, whole: OpDef, make_patch: Callable[[Any, Key, Any], Any]) -> OpDef:
    """Its results are the patch and an empty array. It casts as ``whole`` does."""

    def infer(old: Spec, value: Spec, *specs: Spec, index: Canonical) -> list[Result]:
        known = all(spec.shape is not None and spec.dtype is not None for spec in specs)
        shape = selection(old.shape, index, specs)[0] if known else None
        if shape is not None and value.shape is not None:
            _check_fits(value.shape, shape)
        whole.infer(old, value._replace(shape=()))
        return [(shape, old.dtype), ((0,), old.dtype)]

    def check(old: Spec, value: Any, *operands: Any, index: Canonical) -> None:
        specs = tuple(operand if type(operand) is Spec else spec_of(operand) for operand in operands)
        check_bounds(old.shape, selection(old.shape, index, specs)[2], operands)
        assert whole.check is not None
        whole.check(old, value)

    kernel = functools.partial(_patch, make_patch)
    traits: Any = {"picks_in_place": True, "scalar_result": False, "anchors": (0,), "pure": False}
    return OpDef(name, kernel, infer, 2, infer, check, _cost, **traits)


def _assigned(old: Any, key: Key, value: Any) -> Any:
    patch = np.empty_like(old[key])
    np.copyto(patch, value, casting=casting_for(patch))
    return patch


def _added(old: Any, key: Key, value: Any) -> Any:
    """Where the key names an element several times, each of its places in the patch gets the whole sum."""
    patch = old[key].copy()
    # np.add.at itself would make any cast.
    ASSIGN_ADD.kernel(np.empty(0, old.dtype), value if np.isscalar(value) else np.empty(0, value.dtype))
    _check_fits(np.shape(value), patch.shape)
    if np.ndim(value):
        value = np.broadcast_to(value.reshape(value.shape[max(0, value.ndim - patch.ndim) :]), patch.shape)
    if not patch.size or not any(np.ndim(entry) and entry.dtype.kind != "b" for entry in key):
        np.add.at(patch, (), value)
        return patch
    places, axis = _places(old.shape, key, patch.ndim)
    _, first, inverse = np.unique(places.ravel(), return_index=True, return_inverse=True)
    firsts: Any = (*[slice(None)] * axis, *np.unravel_index(first[inverse].reshape(places.shape), places.shape))
    np.add.at(patch, firsts, value)
    return patch[firsts]


def _places(shape: Shape, key: Key, selected_ndim: int) -> tuple[Any, int]:
    """A number for each place that the key's arrays pick together, and the axis where those stand in the selection."""
    is_basic = [entry is None or entry is Ellipsis or type(entry) is slice for entry in key]
    widths = [
        int(type(entry) is slice) if basic else np.ndim(entry) if np.asarray(entry).dtype.kind == "b" else 1
        for entry, basic in zip(key, is_basic, strict=True)
    ]
    widths[[entry is Ellipsis for entry in key].index(True)] = len(shape) - sum(widths)
    places: Any = 0
    axis = 0
    for entry, basic, width in zip(key, is_basic, widths, strict=True):
        if not basic and width:
            size, array = math.prod(shape[axis : axis + width]), np.asarray(entry)
            places = places * size + (np.flatnonzero(array) if array.dtype.kind == "b" else array.astype(int) % size)
        axis += width
    start, stop = is_basic.index(False), len(key) - is_basic[::-1].index(False)
    if any(is_basic[start:stop]):
        return places, 0  # arrays that are apart put their axes first
    if any(entry is Ellipsis for entry in key[:start]):
        return places, selected_ndim - places.ndim - (len(key) - stop)
    return places, start


def _apply_patch(old: Any, patch: Any, *operands: Any, index: Canonical) -> Any:
    if old is None or old.dtype == object:  # which is what a copy of None has
        raise NodeCancelledError(NO_VALUE)
    corner = old[(*[slice(1)] * old.ndim, ...)].copy()  # not empty, which other libraries' devices leave to NumPy
    if patch is not None:
        old[_key(index, operands)] = patch
    return [old, corner]


def _like_old(old: Spec, *others: Any, index: Canonical) -> list[Result]:
    return [(old.shape, old.dtype), (tuple(min(1, length) for length in old.shape), old.dtype)]


ASSIGN_AT = _patching("assign_at", ASSIGN, _assigned)
ASSIGN_ADD_AT = _patching("assign_add_at", ASSIGN_ADD, _added)
APPLY_PATCH = OpDef(
    "patch_variable",
    _apply_patch,
    _like_old,
    outputs=2,
    infer_partly=_like_old,
    cost=_cost,
    picks_in_place=True,
    scalar_result=False,
    anchors=(0,),
    resources=(0,),
    mutates=1,
    pure=False,
    tolerant=True,
)
