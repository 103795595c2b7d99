"""The three constructors of ops, and the records that one file has made with them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from .._array.op import COMPUTE, VIEW, WRITE, Op

F = TypeVar("F", bound=Callable[..., Any])


class Family:
    """Each constructor decorates the op's ``enqueue``. It takes the NumPy functions, and the other fields of ``Op``."""

    def __init__(self) -> None:
        self.ops: dict[Any, Op] = {}

    def compute(self, *functions: Any, **traits: Any) -> Callable[[F], F]:
        """For an op that gives new arrays, at least for most arguments."""
        return self._adding(functions, COMPUTE, traits)

    def view(self, *functions: Any, **traits: Any) -> Callable[[F], F]:
        """For an op that gives views. One that may have to copy, as ``ravel`` does, needs a ``weight``."""
        return self._adding(functions, VIEW, {"weight": 0, **traits})

    def write(self, *functions: Any, **traits: Any) -> Callable[[F], F]:
        """For an op that changes its first argument."""
        return self._adding(functions, WRITE, traits)

    def _adding(self, functions: tuple[Any, ...], kind: int, traits: dict[str, Any]) -> Callable[[F], F]:
        def add(enqueue: F) -> F:
            for function in functions:
                self.ops[function] = Op(function, kind, enqueue, **traits)
            return enqueue

        return add
