"""Telling which calls are alike, so that a call's length can be guessed before it begins."""

from __future__ import annotations

import functools
import math
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._handle.handle import Handle

_LEARNING_RATE = 0.3
_MOST_SURPRISE = 4
_SIZED = frozenset([bytes, bytearray, str, list])


class Kind:
    """The calls of one function, in one kind of request, on arguments of about one size. The pool's lock guards it."""

    __slots__ = ("begun", "seconds", "waiting")

    def __init__(self, *key: object) -> None:
        self.seconds: float | None = None  # the threads' time in such a call, once one has ended
        self.begun = 0
        self.waiting: OrderedDict[Any, None] = OrderedDict()

    def learn(self, seconds: float, was_cut_short: bool) -> None:
        if not self.seconds:
            self.seconds = seconds
        elif seconds > self.seconds or not was_cut_short:
            # One call that met a pause must not send a short kind to the back of the line.
            self.seconds += _LEARNING_RATE * (min(seconds, _MOST_SURPRISE * self.seconds) - self.seconds)


# A function's name, the id of its code, and a class of size. An id that is used again only spoils a guess.
Signature = tuple[str, int, int]


def signature_of(fn: Callable[..., Any], arguments: Iterable[Any] = ()) -> Signature:
    """It never waits, and runs none of the arguments' code."""
    size = _size(arguments)
    while type(fn) is functools.partial:
        size += _size(fn.args) + _size(fn.keywords.values())
        fn = fn.func
    if cells := getattr(fn, "__closure__", None):  # a lambda carries its arguments there
        try:
            size += _size([cell.cell_contents for cell in cells])
        except ValueError:  # a name that is not bound yet
            pass
    name = getattr(fn, "__qualname__", None)
    code = getattr(fn, "__code__", None)
    return name if type(name) is str else type(fn).__qualname__, id(code), max(size.bit_length(), 10) // 2


def _size(arguments: Iterable[Any]) -> int:
    size = 0
    for argument in arguments:
        cls = type(argument)
        if cls is np.ndarray:
            size += argument.size
        elif cls is Handle:
            size += math.prod(argument._type().shape or ())
        elif cls in _SIZED:
            size += len(argument)
    return size
