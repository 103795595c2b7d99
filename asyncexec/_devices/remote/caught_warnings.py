"""Catching one thread's warnings. ``warnings.catch_warnings`` would take those of a Dask worker's other tasks too."""

from __future__ import annotations

import contextlib
import functools
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any


class _ThisThread(threading.local):
    caught: list[Warning] | None = None


_this_thread = _ThisThread()


class _MatchesWhileCatching(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _this_thread.caught is not None


class _Caught(Warning, metaclass=_MatchesWhileCatching):
    """As a filter's category, this matches every warning of a thread that is catching, and no other."""


def _show(others: Callable[..., None], message: Warning, *details: Any, **options: Any) -> None:
    if _this_thread.caught is None:
        others(message, *details, **options)
    else:
        _this_thread.caught.append(message)


@contextlib.contextmanager
def catching(caught: list[Warning]) -> Iterator[None]:
    if not warnings.filters or warnings.filters[0][2] is not _Caught:
        warnings.simplefilter("always", _Caught)
    if getattr(warnings.showwarning, "func", None) is not _show:
        warnings.showwarning = functools.partial(_show, warnings.showwarning)
    _this_thread.caught = caught
    try:
        yield
    finally:
        _this_thread.caught = None
