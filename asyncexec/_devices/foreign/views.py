"""The NumPy calls that give views, or only look at a layout. NumPy makes them itself, on phantoms."""

from __future__ import annotations

import operator
from typing import Any, Protocol

import numpy as np

from ..._base import trees
from .calls import residents_in
from .layout import Order, Resident
from .unsupported import require


class Interpreter(Protocol):
    def relaid(self, resident: Resident, order: Order | None = None) -> Resident: ...


QUESTIONS = frozenset({np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj, np.may_share_memory})

_ALWAYS_VIEWS = frozenset({
    np.transpose, np.matrix_transpose, np.linalg.matrix_transpose, np.swapaxes, np.moveaxis, np.rollaxis, np.squeeze,
    np.expand_dims, np.flip, np.flipud, np.fliplr, np.rot90, np.broadcast_to, np.diagonal, np.linalg.diagonal, np.real,
    np.imag, np.atleast_1d, np.atleast_2d, np.atleast_3d, np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit,
    np.unstack, np.lib.stride_tricks.sliding_window_view, np.ndarray.view,
})  # fmt: skip
MAKERS = _ALWAYS_VIEWS | {operator.getitem, np.reshape, np.ravel, np.ndarray.flatten, np.einsum}


def answer(function: Any, args: Any, options: dict[str, Any]) -> Any:
    if function is np.may_share_memory:
        return args[0].buffer is args[1].buffer
    return function(*trees.replace(args, Resident, Resident.phantom), **options)


def make(interpreter: Interpreter, function: Any, args: Any, options: dict[str, Any]) -> Any:
    """The result of one of the ``MAKERS``, or None if this call computes."""
    if function is np.einsum:
        return _rearranged(*args) if len(args) == 2 and not options else None
    base, *rest = args
    require(type(base) is Resident)
    if function is operator.getitem:
        if not is_basic(rest[0]):
            return None
        view = select(base, rest[0])
        return view if view.ndim or Ellipsis in rest[0] else interpreter.relaid(view)
    require(not residents_in((rest, options)))
    if function is np.reshape:
        return _reshape(interpreter, base, *rest, **options)
    if function not in _ALWAYS_VIEWS:
        return _ravel(interpreter, base, *rest, copy=function is not np.ravel, **options)
    phantom = base.phantom()
    made = function(phantom, *rest, **options)
    if isinstance(made, tuple | list):
        return type(made)(_located(base, view, phantom) for view in made)
    return _located(base, made, phantom)


def is_basic(key: tuple[Any, ...]) -> bool:
    return Resident not in map(type, key)


def select(base: Resident, key: tuple[Any, ...]) -> Resident:
    phantom = base.phantom()
    return _located(base, phantom[key if Ellipsis in key else (*key, ...)], phantom)


def miniature_key(key: tuple[Any, ...]) -> tuple[Any, ...]:
    """A key that selects from a miniature as ``key`` does from the array."""
    return tuple(slice(None) if type(entry) is slice else 0 if isinstance(entry, int) else entry for entry in key)


def _located(base: Resident, view: Any, phantom: Any) -> Resident:
    located = base.viewed_as(view, phantom) if type(view) is np.ndarray else None
    require(located is not None)
    return located  # type: ignore[return-value]


def _rearranged(subscripts: str, base: Resident) -> Resident | None:
    small = base.miniature()
    if not np.may_share_memory(np.einsum(subscripts, small), small):
        return None
    phantom = base.phantom()
    return _located(base, np.einsum(subscripts, phantom), phantom)


def _reshape(interpreter: Interpreter, base: Resident, shape: Any, order: Any = "C", copy: Any = None) -> Resident:
    phantom = base.phantom()
    order = (order or "C").upper()
    fortran = order == "F" or (order == "A" and phantom.flags.fnc)
    try:
        if not copy:
            return _located(base, phantom.reshape(shape, order=order, copy=False), phantom)
    except ValueError:
        if copy is False:
            raise
    base = interpreter.relaid(base, tuple(reversed(range(base.ndim))) if fortran else None)
    return _reshape(interpreter, base, shape, "F" if fortran else "C", copy=False)


def _ravel(interpreter: Interpreter, base: Resident, order: Any = "C", *, copy: bool) -> Resident:
    phantom = base.phantom()
    order = (order or "C").upper()
    require(order != "K" or 0 not in base.strides)
    if order == "K":
        turned = phantom.transpose(base.order())
    else:
        turned = phantom.T if order == "F" or (order == "A" and phantom.flags.fnc) else phantom
    view = _located(base, turned, phantom)
    return _reshape(interpreter, view, -1, copy=copy or not turned.flags.c_contiguous)
