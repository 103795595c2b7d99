"""The one lock that users' threads take to enqueue."""

from __future__ import annotations

from collections.abc import Callable

from .._base.locks import fork_safe_lock

# Makes a caller's few steps atomic: admitting a node, finding a kept copy, giving an array its next value.
# Its holder never waits for anything. It is re-entrant, since a finaliser may enqueue at any point.
CALL_LOCK = fork_safe_lock()
holds_call_lock: Callable[[], bool] = CALL_LOCK._is_owned  # type: ignore[attr-defined]
