"""What decides a kernel's bits and memory without being passed to it: the floating-point mode, and NumPy's allocator.

This is the uncompiled twin of thread_modes.pyx.
"""

from __future__ import annotations

import ctypes
import os
import sys

from numpy._core.multiarray import get_handler_name

_C_LIBRARY = ctypes.PyDLL("ucrtbase" if os.name == "nt" else None)
_FENV_BYTES = 64  # at least those of an fenv_t


def float_mode() -> int:
    """Stands for this thread's rounding, and for whether it flushes subnormal numbers to zero."""
    environment = ctypes.create_string_buffer(_FENV_BYTES)
    _C_LIBRARY.fegetenv(environment)
    return int.from_bytes(environment.raw, sys.byteorder)


def swap_float_mode(mode: int) -> int:
    """Put this thread in a mode that ``float_mode`` gave, and give the one that it was in."""
    previous = float_mode()
    if previous != mode:
        _C_LIBRARY.fesetenv(mode.to_bytes(_FENV_BYTES, sys.byteorder))
    return previous


def has_users_allocator() -> bool:
    """Whether this context's memory handler (NEP 49) is neither NumPy's default nor our pool."""
    return get_handler_name() not in ("default_allocator", "asyncexec_pool")
