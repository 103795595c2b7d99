"""Which functions count as the user's own: all but installed ones, and the packages of decorated functions."""

from __future__ import annotations

import functools
import os
from types import FunctionType

from .._base.exception_handlers import is_installed

_OWN_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_admitted: set[str] = set()  # folders of packages, and files of lone modules


def admit_package_of(function: FunctionType) -> None:
    path = function.__code__.co_filename
    if is_installed(path):
        depth = len(package.split(".")) if (package := function.__globals__.get("__package__")) else 0
        for _ in range(depth):
            path = os.path.dirname(path)
        _admitted.add(path + os.sep if depth else path)
        is_in_reach.cache_clear()


@functools.lru_cache(maxsize=4096)
def is_in_reach(filename: str) -> bool:
    return not filename.startswith(_OWN_FOLDER) and (
        filename.startswith(tuple(_admitted)) or not is_installed(filename)
    )
