"""The public decorator."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar, overload

from .._fusion.compiler import COMPILER
from .entry import Jitted

P = ParamSpec("P")
Q = ParamSpec("Q")
S = TypeVar("S")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class JitFunction(Protocol[P, T_co]):
    """What type checkers see: the function's own signature, and ``explain``."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> T_co: ...

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(self: JitFunction[Concatenate[S, Q], T], instance: S, owner: type, /) -> JitFunction[Q, T]: ...

    def explain(self) -> str:
        """Say, by file and line, what is compiled, what is fused, and why each other hot loop is neither."""


@overload
def jit(fn: Callable[P, T], *, wait: bool = False) -> JitFunction[P, T]: ...
@overload
def jit(fn: None = None, *, wait: bool = False) -> Callable[[Callable[P, T]], JitFunction[P, T]]: ...
def jit(fn: Any = None, *, wait: bool = False) -> Any:
    """Make a function on plain NumPy arrays faster, and change nothing else about it.

    Hot loops are compiled, and hot array statements are fused, in `fn` and in the functions of your own that it calls.
    The result has the same types, bits and layouts, and the same errors and warnings come from the same lines. What
    cannot be sped up runs as it is. Compiled loops free the interpreter lock, and stop when their call is cancelled.

    Args:
        fn: A function, method, generator function or other callable. Leave it out to write `@jit(wait=True)`.
        wait: Compile code when it is first reached, which suits tests and benchmarks. By default only hot code is
            compiled, on another thread, while the call goes on.

    Returns:
        A callable with the signature of `fn`. Its method `explain()` gives a text that says, by file and line, what
        has been compiled or fused, and why a hot loop has not.

    Raises:
        TypeError: If `fn` is not callable, or is an `async def`.

    Examples:
        >>> import numpy as np
        >>> import asyncexec as ae
        >>> @ae.jit
        ... def smooth(x, weight):
        ...     for i in range(1, len(x)):
        ...         x[i] += weight * (x[i - 1] - x[i])
        ...     return x
        >>> smooth(np.array([4.0, 0.0, 0.0]), 0.5)
        array([4., 2., 1.])
    """
    if fn is None:
        return functools.partial(jit, wait=wait)
    if isinstance(fn, staticmethod | classmethod):
        return type(fn)(jit(fn.__func__, wait=wait))
    if not callable(fn):
        raise TypeError(f"jit() takes a function, not {type(fn).__name__}. Write jit(fn)(*args), not jit(fn(*args)).")
    for target in (fn, type(fn).__call__):
        if inspect.iscoroutinefunction(target) or inspect.isasyncgenfunction(target):
            raise TypeError(
                "jit() takes an ordinary function, not an async def. Move the array code into a plain function, "
                "decorate that, and call it with `await asyncexec.to_thread(function, ...)`."
            )
    COMPILER.warm_up()
    return Jitted(fn, bool(wait))


jit.__module__ = "asyncexec"  # pickles name it
