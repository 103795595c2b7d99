"""The one lock that users' threads take."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable

# Makes a caller's few steps atomic: admitting a node, finding a kept copy, giving an array its next value.
# Its holder never waits for anything. It is re-entrant, since a finaliser may enqueue at any point.
GATE = threading.RLock()
holds_gate: Callable[[], bool] = GATE._is_owned  # type: ignore[attr-defined]

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=GATE.acquire, after_in_parent=GATE.release, after_in_child=GATE._at_fork_reinit)  # type: ignore[attr-defined]
