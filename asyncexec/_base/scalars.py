"""Shortcuts for loops over single elements, which make up for the cost of a handle.

Compiled, scalars.pyx stands in. None as a result means that the caller must ask NumPy.
"""

from __future__ import annotations

import operator
from contextvars import ContextVar
from typing import Any

# The operators that ``operate`` knows, by their codes. It knows none by the code 0.
OPERATORS = (None, operator.add, operator.sub, operator.mul, operator.truediv, *(
    operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne,
))  # fmt: skip


def operate(code: int, first: Any, second: Any) -> Any:
    """That operator on a float64 and a float64 or Python float, unless NumPy might raise a floating-point flag."""
    return None


def element_at(array: Any, key: Any) -> Any:
    """``array[key]``, if the key is a Python int within bounds for each axis. No other thread runs meanwhile."""
    return None


def context_value(variable: ContextVar[Any]) -> Any:
    """``variable.get()``."""
    return variable.get()
