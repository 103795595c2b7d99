"""The ``function`` decorator."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, overload

from .._array.array import values
from .._base import trees
from .executable import Executable
from .graph import Graph
from .recording import call_recorded, runtime_of
from .signatures import argument_names, is_device
from .trace_cache import TraceCache
from .tracer import ARRAYS, Tracer, holds_no_handle, open_tracer, value_of

_P = ParamSpec("_P")
_Rest = ParamSpec("_Rest")
_R = TypeVar("_R")
_R_co = TypeVar("_R_co", covariant=True)
_Instance = TypeVar("_Instance")


class Method(Protocol[_P, _R_co]):
    """A traced function, bound to an instance."""

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R_co: ...

    def graph(self, *args: _P.args, **kwargs: _P.kwargs) -> Graph: ...

    def clear(self) -> None: ...


class Function(Generic[_P, _R_co]):
    """A function whose ops are enqueued as one node. ``asyncexec.function`` makes it."""

    def __init__(self, fn: Callable[_P, _R_co], pure: bool = False) -> None:
        if not callable(fn):
            raise TypeError(f"function() takes a function, not {type(fn).__name__}")
        self._name = str(getattr(fn, "__name__", type(fn).__name__))
        if inspect.iscoroutinefunction(fn) or inspect.isasyncgenfunction(fn):
            raise TypeError(f"{self._name} is async def, but traced code cannot wait. Use def, and await its results.")
        if inspect.isgeneratorfunction(fn):
            raise TypeError(f"{self._name} is a generator, whose code would run after its trace. Return a list.")
        functools.update_wrapper(self, fn, updated=())
        self._fn: Callable[..., Any] = fn
        self._cache = TraceCache(self._name, fn) if pure else None

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R_co:
        result: _R_co
        if self._cache is not None and open_tracer() is None:
            result = self._cache.call(args, kwargs)
        else:
            result = call_recorded(self._name, self._fn, args, kwargs)
        return result

    def graph(self, /, *args: _P.args, **kwargs: _P.kwargs) -> Graph:
        """Run the Python code, and give the placed graph of the ops that a call would enqueue. No op runs.

        Args:
            *args: The arguments of that call.
            **kwargs: Its keyword arguments.
        """
        is_leaf = holds_no_handle if self._cache is None else is_device
        names = argument_names(self._fn, len(args), tuple(kwargs))
        arrays = {
            trees.label(name, path): leaf
            for name, argument in zip(names, (*args, *kwargs.values()), strict=True)
            for path, leaf in trees.leaves_by_path(argument, is_leaf).items()
            if issubclass(type(leaf), ARRAYS)
        }
        given = values(*arrays.values())
        tracer = Tracer(runtime_of(given), self._name)

        def code() -> list[Any]:
            firsts: dict[int, Any] = {}  # an array that is given twice is one handle, as in a call
            parameters = map(firsts.setdefault, map(id, arrays.values()), map(tracer.parameter, given))
            positional, named = trees.map_with_paths(
                lambda path, leaf: next(parameters) if issubclass(type(leaf), ARRAYS) else leaf, (args, kwargs), is_leaf
            )
            return [tracer.symbol_for(value_of(array)) for array in trees.find(self._fn(*positional, **named), ARRAYS)]

        return Executable(tracer, self._name, tracer.run(code)).graph(list(arrays))

    def clear(self) -> None:
        """Forget a pure function's traces, of all instances, and free what they hold. Calls already made go on."""
        if self._cache is not None:
            self._cache.clear()

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(
        self: Function[Concatenate[_Instance, _Rest], _R], instance: _Instance, owner: type | None = None
    ) -> Method[_Rest, _R]: ...

    def __get__(self: Function[..., Any], instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        method: Any = functools.update_wrapper(functools.partial(self, instance), self._fn, updated=())
        method.graph = functools.partial(self.graph, instance)
        method.clear = self.clear
        return method

    def __reduce__(self) -> str | tuple[Any, ...]:
        # Where it has taken the plain function's name, pickle could not find that one. Traces stay behind.
        name: str = getattr(self, "__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        return name if found is self else (Function, (self._fn, self._cache is not None))

    def __repr__(self) -> str:
        return f"<function {self._name}, traced>"


@overload
def function(fn: Callable[_P, _R], *, pure: bool = False) -> Function[_P, _R]: ...


@overload
def function(fn: None = None, *, pure: bool = False) -> Callable[[Callable[_P, _R]], Function[_P, _R]]: ...


def function(fn: Callable[..., Any] | None = None, *, pure: bool = False) -> Any:
    """Make each call of ``fn`` one node, which reads and assigns its variables in one atomic step.

    The Python code runs at every call, and its ops are recorded in place of being enqueued. So it cannot wait for
    their results, and cannot write to an argument or to a handle from outside. It gets a handle for each NumPy array
    among its arguments.

    Args:
        fn: A function, method or other callable. Without it, this gives a decorator.
        pure: A promise that ``fn`` depends on its arguments alone. It is then traced once for each set of shapes,
            dtypes, devices and other values, and a call costs one enqueue. Arguments must be arrays, variables,
            immutable values or containers of those.

    Returns:
        A callable with the signature of ``fn``, and the methods ``graph`` and ``clear``.

    Raises:
        TypeError: ``fn`` is not callable, or is an ``async def`` or a generator function.

    Examples:
        >>> import numpy as np, asyncexec as ae
        >>> @ae.function(pure=True)
        ... def centred(x):
        ...     return x - x.mean()
        >>> centred(np.array([1.0, 3.0])).tolist()
        [-1.0, 1.0]
    """
    return functools.partial(Function, pure=pure) if fn is None else Function(fn, pure)
