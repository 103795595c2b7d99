"""What each of NumPy's names stands for. A function with an op is lifted as its record says."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from .._array import op as records
from .._ops.definitions import settled
from .._ops.table import OPS
from . import _creation as creation
from ._lifting import Function, Ufunc, aliasing, computing, joining


def _functions(names: str) -> list[Any]:
    return [functools.reduce(getattr, name.split("."), np) for name in names.split()]


def _same(function: Any) -> Any:
    return function


def _formatting(function: Function) -> Function:
    """For a function that tells how many digits a number has from its type."""
    return lambda *args, **kwargs: function(*map(settled, args), **{k: settled(v) for k, v in kwargs.items()})


# They take no array that they could alias, and have no op: NumPy runs them at the call.
_MAKERS = _functions(
    "bartlett blackman diag_indices fromfile fromiter fromregex fromstring genfromtxt hamming hanning indices kaiser "
    "load loadtxt mask_indices tri tril_indices triu_indices"
)


_SPECIAL: dict[Any, Callable[[Any], Any]] = {
    **dict.fromkeys(_MAKERS, creation.making),
    **dict.fromkeys(_functions("format_float_positional format_float_scientific"), _formatting),
    np.asarray_chkfinite: creation.checking,
    np.fromfunction: creation.calling_back,
}
_INDEX_TRICKS = ("c_", "mgrid", "ogrid", "r_")
_BY_ARGUMENTS = {
    records.ARRAYS: computing,
    records.SEQUENCE: joining,
    records.SIZES: creation.creating,
    records.PROTOTYPE: creation.imitating,
    records.ANYTHING: creation.converting,
}


def _lift_for(function: Any) -> Callable[[Any], Any]:
    if function in _SPECIAL:
        return _SPECIAL[function]
    op = OPS.get(function)
    if op is None or op.kind == records.WRITE or op.is_query:
        return _same  # NumPy brings it to the op if it is given a handle, and else there is no handle to give
    return aliasing if op.kind == records.VIEW else _BY_ARGUMENTS[op.takes]


@functools.cache
def _counterpart(original: Any, module: str) -> Any:
    if isinstance(original, np.ufunc):
        return Ufunc(original)
    made: Function = _lift_for(original)(original)
    if made is not original:
        functools.update_wrapper(made, original, updated=())
        made.__module__ = module  # for pickle
    return made


def fill(names: dict[str, Any], original: ModuleType) -> None:
    """Give a module every public name of ``original`` that it lacks."""
    module = names["__name__"]
    for name, item in list(vars(original).items()):
        if name in original.__all__ and name not in names:
            if name in _INDEX_TRICKS:
                names[name] = creation.IndexTrick(item)
            else:
                names[name] = _counterpart(item, module) if callable(item) else item
    if "row_stack" in names:
        names["row_stack"] = names["vstack"]
    names["__all__"] = list(original.__all__)
    names["__getattr__"] = lambda name: _lazy(original, module, name)
    names["__dir__"] = lambda: sorted({*names, *dir(original)})


def _lazy(original: ModuleType, module: str, name: str) -> Any:
    """NumPy imports some of its packages on first use, and explains the names that it has removed."""
    if name in ("__path__", "__wrapped__"):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return getattr(original, name)
