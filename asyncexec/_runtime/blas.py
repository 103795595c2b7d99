"""Large BLAS calls take turns: each already uses every core, and together they only fight for them."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from typing import Any

# In elementwise additions: about a quarter of a millisecond. Smaller calls do not wait behind large ones.
HEAVY_COST = 1_000_000

_turn = threading.RLock()

if hasattr(os, "register_at_fork"):
    # OpenBLAS stops its threads before a fork, which hangs a call that is using them.
    os.register_at_fork(before=_turn.acquire, after_in_parent=_turn.release, after_in_child=_turn._at_fork_reinit)  # type: ignore[attr-defined]


def blas_turn() -> contextlib.AbstractContextManager[Any]:
    libraries = _libraries()
    single_threaded = libraries and all(library.num_threads == 1 for library in libraries)
    return contextlib.nullcontext() if single_threaded else _turn


@functools.cache
def _libraries() -> list[Any]:
    import threadpoolctl

    return list(threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers)
