"""Lets ``import asyncexec.numpy.lib.stride_tricks`` and the like give NumPy's own modules, which work on handles."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_PREFIX = "asyncexec.numpy."


class Importer:
    """It must come before the usual ones, which would run a file of NumPy's a second time under our name."""

    def find_spec(self, name: str, path: list[str] | None = None, target: object = None) -> ModuleSpec | None:
        if not name.startswith(_PREFIX):
            return None
        if "." not in name.removeprefix(_PREFIX) and PathFinder.find_spec(name, path) is not None:
            return None  # one of ours
        exists = importlib.util.find_spec(name.removeprefix("asyncexec.")) is not None
        return ModuleSpec(name, self) if exists else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """The usual kind of module will do, since it is thrown away."""

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(module.__name__.removeprefix("asyncexec."))
