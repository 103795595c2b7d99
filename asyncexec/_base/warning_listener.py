"""Hearing the warnings that one thread gives, in place of having them filtered and shown.

``warnings.catch_warnings`` would act on all threads, unless Python has context-aware warnings. So for the length of a
call, a filter stands first that matches only on a listening thread. Python passes a warning's text and module to
a filter's two patterns, and then its class to the filter's category, and so those hear it.
"""

from __future__ import annotations

import _warnings
import sys
import warnings
from collections.abc import Callable, Sequence
from contextvars import Context
from threading import get_ident
from typing import Any

# Takes a warning's class, text and module, and tells whether it has dealt with it.
Hear = Callable[[type[Warning], str, str], bool]

_warnings_module: Any = warnings
IS_CONTEXT_AWARE = bool(getattr(sys.flags, "context_aware_warnings", False))

_listeners: dict[int, Hear | None] = {}  # by thread
_texts: dict[int, list[str]] = {}


class _AnyText:
    pattern = ""  # for code that copies the filters, as scikit-learn does

    def match(self, text: str) -> bool:
        if _listeners.get(get_ident()) is None:
            return False
        _texts.setdefault(get_ident(), []).append(text)
        return True


class _Hears(type):
    def __subclasscheck__(cls, category: Any) -> bool:
        texts, hear = _texts.pop(get_ident(), None), _listeners.get(get_ident())
        return texts is not None and hear is not None and hear(category, texts[0], texts[-1])


class _AnyWarning(Warning, metaclass=_Hears):
    pass


LISTENER = ("ignore", _AnyText(), _AnyWarning, _AnyText(), 0)


def filters_in_force() -> list[Any]:
    return _warnings_module._get_filters() if IS_CONTEXT_AWARE else warnings.filters  # type: ignore[return-value]


def call_listening(hear: Hear, context: Context, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """Call ``function`` in ``context``, which is a copy made for this call. ``hear`` may raise."""
    thread = get_ident()
    outer = _listeners.get(thread)
    inner: Any = None
    first: Any = None
    try:
        _listeners[thread] = hear
        if IS_CONTEXT_AWARE:
            listening = _warnings_module._get_context().copy()
            listening._filters.insert(0, LISTENER)
            context.run(_warnings_module._warnings_context.set, listening)
        else:
            inner = warnings.filters
            inner.insert(0, LISTENER)
            if inner is not _warnings.filters:  # another thread may leave its catch_warnings meanwhile
                first = _warnings.filters
                first.insert(0, LISTENER)
        return context.run(function, *arguments)
    finally:
        if outer is None:
            _listeners.pop(thread, None)
        else:
            _listeners[thread] = outer
        _take_out(inner)
        _take_out(first)


def _take_out(filters: list[Any] | None) -> None:
    if filters is not None:
        try:
            filters.remove(LISTENER)
        except ValueError:
            pass  # the filters have been reset
