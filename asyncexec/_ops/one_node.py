"""The general case: a NumPy function with no op of its own runs whole, as one node."""

from __future__ import annotations

import datetime
import functools
import inspect
import math
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .._array.array import Array
from .._array.calls import call_many
from .._array.state import HandleState
from .._array.views import read_only_view
from .._base.array_spec import DType, Result, Shape, Spec, holds_objects
from .._base.numpy_warnings import call_quietly
from .._base.op_def import OpDef
from .._base.trees import check_nest
from .definitions import Function, call_with_out, op_name, settled, take_record_traits
from .family import Family

# What cannot change between the call and its kernel. Any other object makes the call wait, and NumPy sees it at once.
_CONSTANTS = (float, complex, str, bytes, slice, range, type, types.NoneType, types.EllipsisType, np.generic, np.dtype)
_CALENDARS = (datetime.date, datetime.timedelta, np.busdaycalendar)
_PURE_BUILTINS = (abs, all, any, bool, complex, float, int, len, max, min, range, round, sorted, sum)
# These write files, or read the print options.
_IMPURE = ("save", "array2string", "array_repr", "array_str")
# Three elements to an axis are enough for any function's stencil.
_PROBE_LENGTH = 3


class Operand:
    """The class itself stands for the next operand, among a call's arguments."""


class _UnknownError(Exception):
    """A rule has asked for what the data decide."""


class Pending:
    """An operand, as a rule sees it."""

    def __init__(self, spec: Spec) -> None:
        self._spec = spec

    @property
    def shape(self) -> Shape:
        if self._spec.shape is None:
            raise _UnknownError
        return self._spec.shape

    @property
    def dtype(self) -> DType:
        if self._spec.dtype is None:
            raise _UnknownError
        return self._spec.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def one(self) -> Any:
        """A number that promotes as the operand does."""
        return (self._spec.weak or self.dtype.type)(1)


def shape_of(argument: Any) -> Shape:
    """Of an argument that a rule is given, which may be a list with operands in it."""
    if type(argument) in (list, tuple) and argument:
        return len(argument), *shape_of(argument[0])
    if isinstance(argument, type):  # such as np.float32
        return ()
    return argument.shape if type(argument) is Pending else np.shape(argument)


def value_of(argument: Any) -> Any:
    """For a rule that needs an argument's elements. If they are a handle's, the rule gives no shape."""
    if any(type(leaf) is Pending for leaf in leaves(argument)):
        raise _UnknownError
    return argument


def leaves(item: Any) -> Iterator[Any]:
    if type(item) is list or type(item) is tuple:
        for entry in item:
            yield from leaves(entry)
    else:
        yield item


def without_handles(item: Any, operands: list[Any]) -> Any:
    """``item`` with ``Operand`` in place of each handle, which is added to ``operands``."""
    if isinstance(item, Array):
        operands.append(item)
        return Operand
    if type(item) is list or type(item) is tuple:
        return type(item)([without_handles(entry, operands) for entry in item])
    return item


def filled(item: Any, operands: Iterator[Any]) -> Any:
    """The reverse of ``without_handles``."""
    if item is Operand:
        return next(operands)
    if type(item) is list or type(item) is tuple:
        return type(item)([filled(entry, operands) for entry in item])
    if type(item) is dict:
        return {name: filled(entry, operands) for name, entry in item.items()}
    return item


def can_defer(item: Any) -> bool:
    """Whether a kernel that runs later would find the same in ``item``, or in its snapshot, and give no objects."""
    cls = type(item)
    if cls is list or cls is tuple or cls is dict:
        return all(map(can_defer, item.values() if cls is dict else item))
    if cls is np.ndarray:
        return not holds_objects(item.dtype)
    if issubclass(cls, int):
        return bool(-(2**63) <= item < 2**64)
    return isinstance(item, (Array, *_CONSTANTS, *_CALENDARS)) or _is_self_contained(item)


def _is_self_contained(function: Any) -> bool:
    """Whether it reads nothing but its arguments, as ``lambda x: np.sin(x) ** 2`` does."""
    if _is_numpys(function):
        return True
    if type(function) is not types.FunctionType or function.__closure__ or function.__dict__:
        return False
    code, names = function.__code__, function.__globals__
    if function.__defaults__ or function.__kwdefaults__ or types.CodeType in map(type, code.co_consts):
        return False
    # A global such as ``np`` may be rebound too, but no program does that to a module.
    return all(
        names[name] is np
        if name in names
        else name.strip("_") == name and (hasattr(np.ndarray, name) or _is_numpys(getattr(np, name, name)))
        for name in set(code.co_names) - {each.__name__ for each in _PURE_BUILTINS if each.__name__ not in names}
    )


def _is_numpys(function: Any) -> bool:
    if isinstance(function, np.ufunc):
        return getattr(np, function.__name__, None) is function
    if type(function) is type(np.sum):
        return function.__module__.startswith("numpy") and not function.__name__.startswith(_IMPURE)
    return any(function is builtin for builtin in _PURE_BUILTINS)


def _unknown(call: Any) -> None:
    return None


def _stand_in(spec: Spec) -> Any:
    if spec.weak is not None:
        return spec.weak(1)
    known = Pending(spec)
    make = np.ones if known.dtype.kind in "biufcUST" else np.zeros
    return make([min(length, _PROBE_LENGTH) for length in known.shape], known.dtype)[() if spec.scalar else ...]


def define_general(
    family: Family,
    function: Function,
    arrays: str,
    shape: Function = _unknown,
    *,
    deferred: str = "",
    dtype: Function | None = None,
    probe: dict[str, Any] | None = None,
    results: Function = _unknown,
    pack: Function = tuple,
    gives_back: Function | None = None,
    cost: float = 16,
    **traits: Any,
) -> None:
    """Add ``function`` to ``family``. ``traits`` are fields of the Op or of its OpDef.

    ``arrays`` names the parameters that NumPy turns into arrays, with a star before a sequence of them. Those in
    ``deferred`` may hold handles, and otherwise stay as they are. A handle in any other is waited for.

    The rules ``shape``, ``dtype`` and ``results`` take the call, with its arguments as attributes. ``results`` gives
    their number, or None for a bare one. The other two give an answer for each, in a list if they differ, and None
    where the data decide. By default the dtypes, and most errors, come from a call on small stand-ins, in which
    ``probe`` replaces some arguments. ``gives_back`` takes the call with its handles, and lists for each result the
    argument that NumPy gives in its place if that is an array with axes, or None.
    """
    record = {"data_decide": shape is _unknown or bool(deferred), **take_record_traits(traits), "weight": cost}
    parameters = functools.cache(lambda: inspect.signature(function))
    kinds = {name.lstrip("*"): _sequence if name[0] == "*" else _array for name in arrays.split()}
    kinds |= dict.fromkeys(deferred.split(), without_handles)

    def run(arguments: dict[str, Any], **options: Any) -> Any:
        bound = inspect.BoundArguments(parameters(), arguments)
        return function(*bound.args, **bound.kwargs, **options)

    def view_of(arguments: dict[str, Any]) -> Any:
        defaults = {
            name: () if p.kind == p.VAR_POSITIONAL else p.default for name, p in parameters().parameters.items()
        }
        return types.SimpleNamespace(**defaults | arguments)

    def dtypes(specs: Sequence[Spec], arguments: dict[str, Any], call: Any, count: int | None) -> Any:
        if dtype is not None:
            return dtype(call)
        small = filled(arguments, map(_stand_in, specs))
        small |= {name: item for name, item in (probe or {}).items() if small.get(name) is not None}
        found = call_quietly(run, [small])
        return [np.asarray(each).dtype for each in ([found] if count is None else leaves(found))]

    @functools.cache
    def op_for(count: int | None) -> OpDef:
        def kernel(*operands: Any, arguments: dict[str, Any], **out: Any) -> Any:
            # Read-only, since a function among the arguments may write to what it is given.
            given = filled(arguments, map(_guarded, operands))
            result = run(given, **out)
            if out:
                return result
            shared = [item for item in leaves([*given.values()]) if type(item) is np.ndarray]
            return _own(result, shared) if count is None else [_own(each, shared) for each in leaves(result)]

        def infer_all(*specs: Spec, arguments: dict[str, Any]) -> list[Result]:
            call = view_of(filled(arguments, map(Pending, specs)))
            found_dtypes = answers(lambda: dtypes(specs, arguments, call, count), count)
            return list(zip(answers(lambda: shape(call), count), found_dtypes, strict=True))

        def infer(*specs: Spec, arguments: dict[str, Any]) -> Any:
            found = infer_all(*specs, arguments=arguments)
            return found[0] if count is None else found

        def total_cost(*specs: Spec, arguments: dict[str, Any]) -> float:
            shapes = [found for found, _ in infer_all(*specs, arguments=arguments) if found]
            shapes += [spec.shape for spec in specs] + [shape_of(item) for item in leaves([*arguments.values()])]
            return cost * max(map(math.prod, shapes))

        return OpDef(op_name(function), kernel, infer, count, infer, cost=total_cost, **traits)

    @family.compute(function, **record)
    def enqueue(*args: Any, **kwargs: Any) -> Any:
        arguments = parameters().bind(*args, **kwargs).arguments
        out = arguments.pop("out", None)
        check_nest((*args, *kwargs.values()))
        if not can_defer(arguments):
            return NotImplemented
        call = view_of(arguments)
        count = results(call)
        operands: list[Any] = []
        for name, item in arguments.items():
            arguments[name] = kinds[name](item, operands) if name in kinds else settled(item)
        if count is None:
            made = [call_with_out(op_for(None), out, *operands, arguments=arguments)]
        elif count:
            made = list(call_many(op_for(count), *operands, arguments=arguments))
        else:
            return NotImplemented
        for position, given in enumerate(gives_back(call)[: len(made)] if gives_back else ()):
            if isinstance(given, HandleState) and (lengths := given._type().shape) != ():
                # Where only the data tell, a write must not be lost.
                made[position] = read_only_view(made[position]) if lengths is None else given
            elif type(given) is np.ndarray and given.ndim:
                made[position] = read_only_view(made[position])  # a write could not reach the caller's array
        return made[0] if count is None else pack(made)


def _array(item: Any, operands: list[Any]) -> Any:
    if item is None:
        return None
    operands.append(item)
    return Operand


def _sequence(item: Any, operands: list[Any]) -> Any:
    if type(item) is list or type(item) is tuple:
        return type(item)([_array(entry, operands) for entry in item])
    return _array(item, operands)


def answers(rule: Callable[[], Any], count: int | None) -> list[Any]:
    """The rule's answer for each result, or None for all if it needs what the data decide."""
    try:
        answer = rule()
    except _UnknownError:
        answer = None
    return answer if type(answer) is list else [answer] * (count or 1)


def _guarded(operand: Any) -> Any:
    if type(operand) is np.ndarray:
        operand = operand.view()
        operand.flags.writeable = False
    return operand


def _own(result: Any, given: Iterable[Any]) -> Any:
    """A result in memory of its own. NumPy gives back some arguments as they are, such as a histogram's edges."""
    if type(result) in (bool, int, float, complex):
        return np.asarray(result)[()]
    if type(result) is np.ndarray and (
        not result.flags.writeable or any(np.may_share_memory(result, x) for x in given)
    ):
        return result.copy(order="K")
    return result
