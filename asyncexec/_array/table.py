"""How handles reach the ops, which are built on them. ``_ops.table`` fills these tables."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

# For each NumPy function that gives handles, one with its signature. That may give NotImplemented, and the call waits.
FUNCTIONS: dict[Any, Callable[..., Any]] = {}
# By name, the op of an operator, for operands that are handles or Python floats and ints.
OPERATORS: dict[str, Any] = {}
# By name, what a member of Handle does when the ready path cannot.
MEMBERS: dict[str, Callable[..., Any]] = {}
