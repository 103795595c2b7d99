"""NumPy's warnings, moved from the library's line to the user's, and from the worker's filters to that line's.

NumPy warns at the innermost Python frame, or a fixed number of frames above. So a kernel's warnings are noted, and
given afterwards. For floating-point errors its mode "warn" is swapped for "log"; ``np.errstate`` would take longer than
a small op, hence NumPy's private names. A listener hears the others.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import Context, copy_context
from threading import get_ident
from types import WrapperDescriptorType
from typing import Any

import numpy as np
from numpy._core.umath import _extobj_contextvar as _errstate

from .call_site import Site, is_error_at, user_site, warn_at
from .warning_listener import IS_CONTEXT_AWARE, call_listening

_DEFAULT_STATE = Context().run(_errstate.get)
with np.errstate(all="ignore"):
    _IGNORING_STATE = _errstate.get()
_MOST_ATTEMPTS = 3

_calls: dict[int, _Heard | None] = {}  # by thread
_logging_states: dict[object, Any] = {}


class _Log:
    def write(self, message: str) -> None:
        call = _calls.get(get_ident())
        if call is not None:
            call.heard.append((RuntimeWarning, message.removeprefix("Warning: ").strip()))


class _Heard:
    """One call's warnings."""

    __slots__ = ("has_raised", "heard", "site")

    def __init__(self, site: Site | None) -> None:
        self.site = site
        self.heard: list[tuple[type[Warning], str]] = []
        self.has_raised = False

    def __call__(self, category: type[Warning], text: str, module: str) -> bool:
        if is_error_at(self.site or user_site(), text, category):
            self.has_raised = True
            raise category(text)  # at once, since NumPy would then leave its output as it was
        self.heard.append((category, text))
        return True

    def run(self, state: object, function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
        # A context of its own: Python 3.11 crashes if a finaliser sets a variable while another is being set.
        context = copy_context()
        logging_state = _logging_states.get(state)
        if logging_state is None:
            logging_state = context.run(_logging_state_for, state)
        context.run(_errstate.set, logging_state)
        thread = get_ident()
        outer = _calls.get(thread)
        try:
            _calls[thread] = self
            for attempt in range(_MOST_ATTEMPTS):
                try:
                    return call_listening(self, context, function, arguments)
                except Warning:
                    # Another thread may have put an "error" filter ahead of the listener.
                    if self.has_raised or self.site is None or self.site[3].has_warnings_in_force():
                        raise
                    if attempt + 1 == _MOST_ATTEMPTS:
                        raise
                    self.heard.clear()
        finally:
            if outer is None:
                _calls.pop(thread, None)
            else:
                _calls[thread] = outer


def call_for_user(function: Callable[..., Any], arguments: Sequence[Any], site: Site | None) -> Any:
    """``site`` is None if the user's frame is on this thread's stack."""
    return call_in_errstate(_errstate.get(), function, arguments, site)


def call_in_errstate(state: object, function: Callable[..., Any], arguments: Sequence[Any], site: Site | None) -> Any:
    call = _Heard(site)
    try:
        return call.run(state, function, arguments)
    finally:
        for category, text in call.heard:
            warn_at(site or user_site(), text, category)


def call_users_kernel(function: Callable[..., Any], arguments: Sequence[Any], site: Site) -> Any:
    """Its warnings take their usual course, unless they would name the library, or the filters have changed since."""
    call = _Heard(site)

    def hear(category: type[Warning], text: str, module: str) -> bool:
        is_misplaced = module.startswith("asyncexec.") or not (IS_CONTEXT_AWARE or site[3].has_warnings_in_force())
        # Only a warning that is no more than its text can be made again.
        return is_misplaced and type(category.__init__) is WrapperDescriptorType and call(category, text, module)

    try:
        return call_listening(hear, copy_context(), function, arguments)
    finally:
        for category, text in call.heard:
            warn_at(site, text, category)


def call_quietly(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """For a call whose warnings are given elsewhere."""
    return call_listening(_forget, _ignoring_context(), function, arguments)


def call_as_trial(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """For a call on dummies. It raises a warning that is an error, and leaves the others to the real call."""
    return call_listening(_Heard(None), _ignoring_context(), function, arguments)


def _ignoring_context() -> Context:
    context = copy_context()
    context.run(_errstate.set, _IGNORING_STATE)
    return context


def _forget(category: type[Warning], text: str, module: str) -> bool:
    return True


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


def current_errstate() -> object:
    return _errstate.get()


def errstate_in(context: Any) -> object:
    """Stands for the ``np.errstate`` of a context. Equal ones mean equal modes."""
    return context.get(_errstate, _DEFAULT_STATE)
