"""What is in force at an op's line, and may have changed by the time it runs, or be otherwise on a worker.

``np.errstate`` and the memory handler travel in the op's context. The floating-point mode belongs to a thread, and the
warning filters mostly to the process, so each op keeps an ``Environment``. Ops share one until something changes.
"""

from __future__ import annotations

import _warnings
import warnings
from typing import Any

from .thread_modes import float_mode, has_users_allocator
from .warning_listener import IS_CONTEXT_AWARE, LISTENER, filters_in_force

_warnings_module: Any = warnings


class Environment:
    """Immutable, apart from its record of the warnings that it has shown."""

    __slots__ = ("_filters", "_shown", "_showwarning", "_sink", "float_mode", "has_users_allocator", "may_raise")

    def __init__(self) -> None:
        self.float_mode = float_mode()
        self.has_users_allocator = has_users_allocator()
        self._filters = [entry for entry in filters_in_force() if entry is not LISTENER]
        self._showwarning = warnings.showwarning
        self._sink = _sink()
        self._shown: set[tuple[Any, ...]] = set()
        self.may_raise = _may_raise(self._filters)  # a filter may make an error of a RuntimeWarning

    def has_warnings_in_force(self) -> bool:
        """Whether a warning would now be filtered and shown as it was then."""
        if warnings.showwarning is not self._showwarning or _sink() is not self._sink:
            return False
        position = 0
        for entry in filters_in_force():
            if entry is not LISTENER:
                if position == len(self._filters) or entry is not self._filters[position]:
                    return False
                position += 1
        return position == len(self._filters)

    def action(self, text: str, category: type[Warning], module: str, line: int) -> str:
        for action, message, base, modules, number in self._filters:
            if (
                _matches(message, text)
                and issubclass(category, base)
                and _matches(modules, module)
                and number in (0, line)
            ):
                return action  # type: ignore[no-any-return]
        return _warnings_module.defaultaction  # type: ignore[no-any-return]

    def warn(self, warning: Warning, filename: str, line: int, names: dict[str, Any]) -> None:
        """As ``warnings.warn`` would have on that line, of the module that has those global ``names``."""
        text, category, module = str(warning), type(warning), module_name(names)
        action = self.action(text, category, module, line)
        if action == "error":
            raise warning
        if action == "ignore":
            return
        if self.has_warnings_in_force():
            warnings.warn_explicit(
                warning, category, filename, line, module, names.setdefault("__warningregistry__", {})
            )
            return
        key = (text, category, action != "once" and module, action == "default" and line)
        if action not in ("always", "all") and key in self._shown:
            return
        self._shown.add(key)
        if self._showwarning is not _warnings_module._showwarning_orig:
            self._showwarning(warning, category, filename, line, None, None)
        else:
            show = self._sink.append if type(self._sink) is list else self._sink
            show(warnings.WarningMessage(warning, category, filename, line))


def _sink() -> Any:
    """The list or function that gets what is shown, unless ``warnings.showwarning`` has been replaced."""
    log = _warnings_module._get_context().log if IS_CONTEXT_AWARE else None
    return _warnings_module._showwarnmsg_impl if log is None else log


def _matches(pattern: Any, text: str) -> bool:
    return pattern is None or bool(pattern == text if type(pattern) is str else pattern.match(text))


def _may_raise(filters: list[Any]) -> bool:
    for action, message, base, modules, number in filters:
        if action == "error" and (issubclass(RuntimeWarning, base) or issubclass(base, RuntimeWarning)):
            return True
        if issubclass(RuntimeWarning, base) and message is None and modules is None and not number:
            return False
    return False


def module_name(names: dict[str, Any]) -> str:
    name = names.get("__name__")
    return name if isinstance(name, str) else "<string>"


_latest = Environment()


def current_environment() -> Environment:
    global _latest
    found = _latest
    is_same = found.float_mode == float_mode() and found.has_users_allocator == has_users_allocator()
    if not (is_same and found.has_warnings_in_force()):
        found = _latest = Environment()
    return found


def with_float_mode_of(environment: Environment, other: Environment) -> Environment:
    """The warnings of the one, with the floating-point mode and the allocator of the other."""
    made = Environment.__new__(Environment)
    made._filters, made._shown, made.may_raise = environment._filters, environment._shown, environment.may_raise
    made._showwarning, made._sink = environment._showwarning, environment._sink
    made.float_mode, made.has_users_allocator = other.float_mode, other.has_users_allocator
    return made


def is_catching_warnings() -> bool:
    """Whether a ``warnings.catch_warnings`` block is open. Each puts a copy in place of the first list of filters."""
    return filters_in_force() is not _warnings.filters
