"""Telling an op's own error from one that a signal handler raised in the middle of it.

On the main thread such an exception can arrive inside any ``try``. Taken for the op's own, it would be swallowed, or
stored as the result's failure. So each ``except Exception`` that can run on a user's thread begins with
``raise_if_foreign``, unless it raises the same error again anyway.
"""

from __future__ import annotations

import sys
from types import FrameType

from .errors import Error

# What NumPy's functions and ours raise. Any other type was injected by another thread, if it has left no frame.
_OWN_TYPES = (
    *(ArithmeticError, AssertionError, AttributeError, BufferError, LookupError, MemoryError),
    *(RuntimeError, SyntaxError, SystemError, TypeError, ValueError, Warning, Error),
)
_OWN_PACKAGES = frozenset({"asyncexec", "numpy", *sys.stdlib_module_names})


def raise_if_foreign(error: Exception) -> None:
    """Raise ``error`` again unless NumPy's code or ours has raised it.

    A signal handler leaves its frame in the traceback. So does a callback of the program's, such as that of
    ``np.errstate``, whose error NumPy too would raise at the call.
    """
    if not isinstance(error, _OWN_TYPES) or not all(map(_is_own, _frames(error))):
        raise error


def raise_if_from_handler(error: Exception) -> None:
    """For a ``try`` around another library's or the user's code, where a foreign frame proves nothing.

    A signal handler is known by its argument, which is the frame that it has interrupted.
    """
    for frame in _frames(error):
        for local in list(frame.f_locals.values()):
            items = local if type(local) is tuple and len(local) == 2 else (local,)
            if frame.f_back is not None and any(item is frame.f_back for item in items):
                raise error


def _frames(error: Exception) -> list[FrameType]:
    frames, entry = [], error.__traceback__
    while entry is not None:
        frames.append(entry.tb_frame)
        entry = entry.tb_next
    return frames


def _is_own(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _OWN_PACKAGES
