"""A family's entries for the op table."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


class Family:
    """Within a family a later entry replaces an earlier one, which it may wrap."""

    def __init__(self) -> None:
        self.functions: dict[Any, Callable[..., Any]] = {}
        self.members: dict[str, Callable[..., Any]] = {}
        self.operators: dict[str, Any] = {}

    def implements(self, *numpy_functions: Any) -> Callable[[F], F]:
        return _adding(self.functions, numpy_functions)

    def method(self, *names: str) -> Callable[[F], F]:
        return _adding(self.members, names)


def _adding(entries: dict[Any, Any], keys: tuple[Any, ...]) -> Callable[[F], F]:
    def add(function: F) -> F:
        entries.update(dict.fromkeys(keys, function))
        return function

    return add
