"""NumPy's floating-point warnings, moved from the library's line to the user's.

NumPy warns at the innermost Python frame. So while a kernel runs, its mode "warn" is swapped for "log", and what was
logged is warned of afterwards. ``np.errstate`` would take longer than a small op, hence NumPy's private names.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import copy_context
from threading import get_ident
from typing import Any

import numpy as np
from numpy._core.umath import _extobj_contextvar as _errstate

from .call_site import Site, user_site, warn_at

_logged: dict[int, list[str]] = {}  # by thread
_logging_states: dict[object, Any] = {}


class _Log:
    def write(self, message: str) -> None:
        _logged.setdefault(get_ident(), []).append(message.removeprefix("Warning: ").strip())


def call_for_user(function: Callable[..., Any], arguments: Sequence[Any], site: Site | None) -> Any:
    """``site`` is None if the user's frame is on this thread's stack."""
    # In a context of its own: Python 3.11 crashes if a finaliser sets a variable in the middle of another such change.
    try:
        return copy_context().run(_call_logging, function, arguments)
    finally:
        if _logged:
            for message in _logged.pop(get_ident(), ()):
                warn_at(site or user_site(), message, RuntimeWarning)


def _call_logging(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    state = _errstate.get()
    logging_state = _logging_states.get(state)
    _errstate.set(_logging_state_for(state) if logging_state is None else logging_state)
    return function(*arguments)


def _logging_state_for(state: object) -> Any:
    if len(_logging_states) > 64:
        _logging_states.clear()
    modes: Any = np.geterr()
    logging_state = state  # the one place for a callback may be the user's
    if "call" not in modes.values() and "log" not in modes.values():
        with np.errstate(call=_Log(), **{kind: "log" if mode == "warn" else mode for kind, mode in modes.items()}):
            logging_state = _errstate.get()
    _logging_states[state] = logging_state
    return logging_state


def errstate_in(context: Any) -> object:
    """Stands for the ``np.errstate`` of a context. Equal ones mean equal modes."""
    return context.get(_errstate)
