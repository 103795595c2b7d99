"""The one lock that users' threads take to enqueue."""

from __future__ import annotations

from collections.abc import Callable

from .._vocabulary.locks import fork_safe_lock

# Makes a caller's few steps atomic: admitting a node, finding a kept copy, giving an array its next value.
# Its holder never waits for anything. It is re-entrant, since a finaliser may enqueue at any point.
GATE = fork_safe_lock()
holds_gate: Callable[[], bool] = GATE._is_owned  # type: ignore[attr-defined]
