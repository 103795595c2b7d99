"""NumPy's floating-point warnings, moved from the library's line to the user's.

NumPy warns at the innermost Python frame. So while a kernel runs, its mode "warn" is swapped for "log", and what was
logged is warned of afterwards. ``np.errstate`` would take longer than a small op, hence NumPy's private names.
"""

from __future__ import annotations

import _warnings
import warnings
from collections.abc import Callable, Sequence
from contextvars import Context, copy_context
from threading import get_ident
from typing import Any

import numpy as np
from numpy._core.umath import _extobj_contextvar as _errstate

from .call_site import Site, user_site, warn_at

_DEFAULT_STATE = Context().run(_errstate.get)

_logged: dict[int, list[str]] = {}  # by thread
_logging_states: dict[object, Any] = {}


class _Log:
    def write(self, message: str) -> None:
        _logged.setdefault(get_ident(), []).append(message.removeprefix("Warning: ").strip())


def call_for_user(function: Callable[..., Any], arguments: Sequence[Any], site: Site | None) -> Any:
    """``site`` is None if the user's frame is on this thread's stack."""
    try:
        return _call_logging(_errstate.get(), function, arguments)
    finally:
        if _logged:
            for message in _logged.pop(get_ident(), ()):
                warn_at(site or user_site(), message, RuntimeWarning)


def call_in_errstate(state: object, function: Callable[..., Any], arguments: Sequence[Any], site: Site | None) -> Any:
    """For a call that was put off. Without a site it gives no warnings."""
    try:
        return _call_logging(state, function, arguments)
    finally:
        if _logged:
            for message in _logged.pop(get_ident(), ()):
                if site is not None:
                    warn_at(site, message, RuntimeWarning)


def _call_logging(state: object, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    # In a context of its own: Python 3.11 crashes if a finaliser sets a variable in the middle of another such change.
    context = copy_context()
    logging_state = _logging_states.get(state)
    if logging_state is None:
        logging_state = context.run(_logging_state_for, state)
    context.run(_errstate.set, logging_state)
    return context.run(function, *arguments)


def _logging_state_for(state: object) -> Any:
    if len(_logging_states) > 64:
        _logging_states.clear()
    modes = _enter(state)
    logging_state = state  # the one place for a callback may be the user's
    if "call" not in modes.values() and "log" not in modes.values():
        with np.errstate(call=_Log(), **{kind: "log" if mode == "warn" else mode for kind, mode in modes.items()}):
            logging_state = _errstate.get()
    _logging_states[state] = logging_state
    return logging_state


def _enter(state: Any) -> Any:
    _errstate.set(state)
    return np.geterr()


def modes_of(state: object) -> Any:
    """What ``np.geterr()`` gives in that state."""
    return copy_context().run(_enter, state)


def is_catching_warnings() -> bool:
    """Whether a ``warnings.catch_warnings`` block is open. Each puts a copy in place of the first list of filters."""
    return warnings.filters is not _warnings.filters


def current_errstate() -> object:
    return _errstate.get()


def errstate_in(context: Any) -> object:
    """Stands for the ``np.errstate`` of a context. Equal ones mean equal modes."""
    return context.get(_errstate, _DEFAULT_STATE)
