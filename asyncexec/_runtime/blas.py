"""Large BLAS calls take turns: each already uses every core, and together they only fight for them."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

from .._base.locks import IMPORTING, fork_safe_lock

# OpenBLAS stops its threads before a fork, which would hang a call that is using them.
_turn = fork_safe_lock()


def blas_turn() -> contextlib.AbstractContextManager[Any]:
    libraries = _libraries()
    single_threaded = libraries and all(library.num_threads == 1 for library in libraries)
    return contextlib.nullcontext() if single_threaded else _turn


def describe_blas() -> str:
    libraries = [f"{blas.internal_api} {blas.version}, threads={blas.num_threads}" for blas in _libraries()]
    return "; ".join(libraries) or "unknown"


@functools.cache
def _libraries() -> list[Any]:
    with IMPORTING:
        import threadpoolctl

        return list(threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers)
