"""What each of NumPy's names stands for. A function that is not named here follows the op table."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from .._ops.table import OPS
from . import _creation as creation
from ._lifting import Function, Ufunc, aliasing, computing, joining
from ._types import asmatrix, formatting, isfortran, isscalar, ndarray, nditer


def _functions(names: str) -> list[Any]:
    return [functools.reduce(getattr, name.split("."), np) for name in names.split()]


def _same(function: Any) -> Any:
    return function


def _unless_copied(args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return not kwargs.get("copy", True)


# They change their first argument or give a Python value, whatever they are given. Handles reach the table by NumPy.
_UNCHANGED = _functions(
    "copyto fill_diagonal place put put_along_axis putmask "
    "can_cast common_type iscomplexobj isrealobj ndim result_type shape size"
)
VIEWS = _functions(
    "array_split atleast_1d atleast_2d atleast_3d broadcast_arrays broadcast_to diagonal dsplit expand_dims flip "
    "fliplr flipud hsplit imag ix_ matrix_transpose moveaxis ravel real real_if_close reshape rollaxis rot90 split "
    "squeeze swapaxes transpose trim_zeros unstack vsplit linalg.diagonal linalg.matrix_transpose"
)
# Whether these arguments would make it alias or change a NumPy array.
_SOMETIMES_VIEWS: dict[Any, Callable[[tuple[Any, ...], dict[str, Any]], bool]] = {
    np.astype: _unless_copied,
    np.diag: lambda args, kwargs: np.ndim(args[0] if args else kwargs.get("v", ())) == 2,
    np.einsum: lambda args, kwargs: _is_einsum_view(*args),
    np.meshgrid: _unless_copied,
    np.nan_to_num: lambda args, kwargs: not args[1] if len(args) > 1 else _unless_copied(args, kwargs),
}
# Their first argument is a sequence of arrays, and must not be stacked into one.
_JOINING = _functions(
    "block column_stack concatenate dstack histogramdd hstack lexsort ravel_multi_index select stack vstack "
    "linalg.multi_dot"
)
# They take no array that they could alias, and have no op: NumPy runs them at the call.
_MAKERS = _functions(
    "bartlett blackman diag_indices fromfile fromiter fromregex fromstring genfromtxt hamming hanning indices kaiser "
    "load loadtxt mask_indices tri tril_indices triu_indices"
)


def _is_einsum_view(*args: Any) -> bool:
    """With one operand and no sum, which its subscripts alone decide."""
    operands = [item for item in args if type(item) is np.ndarray]
    if len(operands) != 1 or len(args) > (2 if isinstance(args[0], str) else 3):
        return False
    small: Any = np.zeros((1,) * operands[0].ndim)
    return bool(np.may_share_memory(small, np.einsum(*(small if item is operands[0] else item for item in args))))


_SPECIAL: dict[Any, Callable[[Any], Any]] = {
    **dict.fromkeys(_UNCHANGED, _same),
    **dict.fromkeys(VIEWS, aliasing),
    **{function: functools.partial(computing, aliases=rule) for function, rule in _SOMETIMES_VIEWS.items()},
    **dict.fromkeys(_JOINING, joining),
    **dict.fromkeys(_MAKERS, creation.making),
    **dict.fromkeys(_functions("zeros ones empty full"), creation.filling),
    **dict.fromkeys(_functions("zeros_like ones_like empty_like full_like"), creation.imitating),
    **dict.fromkeys(_functions("arange eye identity linspace logspace geomspace"), creation.ranging),
    **dict.fromkeys(_functions("fft.fftfreq fft.rfftfreq"), creation.ranging),
    **dict.fromkeys(
        _functions("array asarray asanyarray ascontiguousarray asfortranarray require"), creation.converting
    ),
    **dict.fromkeys(_functions("format_float_positional format_float_scientific"), formatting),
    np.asarray_chkfinite: creation.checking,
    np.fromfunction: creation.calling_back,
    np.asmatrix: lambda function: asmatrix,
    np.nditer: lambda function: nditer,
    np.isfortran: lambda function: isfortran,
    np.isscalar: lambda function: isscalar,
}
_INDEX_TRICKS = ("c_", "mgrid", "ogrid", "r_")


@functools.cache
def _counterpart(original: Any, module: str) -> Any:
    if isinstance(original, np.ufunc):
        return Ufunc(original)
    if original is np.ndarray:
        return ndarray
    lift: Function = computing if original in OPS else _same
    made: Function = _SPECIAL.get(original, lift)(original)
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
