"""How plain ``np.`` calls reach the op table."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from .._array.array import Array, has_own_arithmetic
from .._array.calls import call, call_many
from .._array.fallback import call_numpy
from .._array.handle import Handle
from .._array.table import FUNCTIONS, method
from .._base.op_def import OpDef
from .elementwise import ufunc_op
from .outputs import call_into

_COMMON = frozenset({Handle, float, int})
# NumPy's own ufuncs of one or two operands and one result.
_simple_ops: dict[np.ufunc, OpDef] = {}


def _overrides(cls: type, protocol: str) -> bool:
    """Whether ``cls`` is another library's array, such as a Series, that decides for itself what a call gives."""
    if issubclass(cls, np.ndarray):
        return has_own_arithmetic(cls) and (protocol == "__array_ufunc__" or not issubclass(cls, np.matrix))
    return hasattr(cls, protocol) and not issubclass(cls, Array)


def _gives_objects(ufunc: np.ufunc) -> bool:
    return ufunc.ntypes == 1 and ufunc.types[0].endswith("O")  # as from np.frompyfunc


@method("__array_ufunc__")
def _array_ufunc(self: Array, ufunc: np.ufunc, name: str, *inputs: Any, **options: Any) -> Any:
    result: Any
    if not options and name == "__call__" and (op := _simple_ops.get(ufunc)) and _COMMON.issuperset(map(type, inputs)):
        return call(op, *inputs)
    if _gives_objects(ufunc) or any(_overrides(type(x), "__array_ufunc__") for x in inputs):
        result = NotImplemented
    elif name == "__call__":
        result = _call_ufunc(ufunc, inputs, dict(options))
    else:
        # A family registers a ufunc method as np.ufunc.reduce, say, and gets the ufunc as its first argument.
        function = FUNCTIONS.get(getattr(np.ufunc, name))
        result = NotImplemented if function is None else function(ufunc, *inputs, **options)
    if result is NotImplemented:
        return call_numpy(getattr(ufunc, name), inputs, options, writes_first=name == "at")
    return result


def _call_ufunc(ufunc: np.ufunc, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    op = ufunc_op(ufunc)
    out, where = options.pop("out", None), options.pop("where", True)
    if out is None and where is True:
        if ufunc.nout == 1 and ufunc.nin <= 2 and getattr(np, ufunc.__name__, None) is ufunc:
            _simple_ops[ufunc] = op
        return call(op, *inputs, **options) if ufunc.nout == 1 else call_many(op, *inputs, **options)
    if out is not None and ufunc.nout == 1 and isinstance(out[0], Handle):
        return call_into(out[0], op, inputs, options, where)
    return NotImplemented


@method("__array_function__")
def _array_function(
    self: Array, function: Callable[..., Any], types: Collection[type], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    if len(types) > 1 and any(_overrides(cls, "__array_function__") for cls in types):
        # A subclass of ndarray, such as a Quantity, declines beside a handle, and accepts beside its array.
        is_known = all(issubclass(cls, Array | np.ndarray) for cls in types)
        return call_numpy(function, args, kwargs) if is_known else NotImplemented
    implementation = FUNCTIONS.get(function)
    result = NotImplemented if implementation is None else implementation(*args, **kwargs)
    return call_numpy(function, args, kwargs) if result is NotImplemented else result
