"""How handles reach the ops, which are built on them. ``_ops`` fills these tables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# For each NumPy function that gives handles, one with its signature. That may give NotImplemented, and the call waits.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}
# By name, what a member of Handle does when the ready path cannot.
MEMBERS: dict[str, Callable[..., Any]] = {}


def implements(*numpy_functions: Any) -> Callable[[F], F]:
    def register(function: F) -> F:
        FUNCTIONS.update(dict.fromkeys(numpy_functions, function))
        return function

    return register


def method(*names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        MEMBERS.update(dict.fromkeys(names, function))
        return function

    return register
