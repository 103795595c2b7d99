"""The private modules that older pickles name, and that have since moved."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Each stands for the public names, and is made when a pickle asks for it. So are the packages that it was in.
_MOVED_PACKAGES = ("_arrays", "_backends", "_graphs", "_variables", "_vocabulary")
_MOVED_MODULES = ("_array.creation", "_array.handle", "_array.submit")
_HOMES = ("asyncexec", "asyncexec.devices", "asyncexec._tracing.function", "asyncexec._tracing.graph")


class _Importer:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        if package == "asyncexec" and (rest.partition(".")[0] in _MOVED_PACKAGES or rest in _MOVED_MODULES):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """The usual kind of module will do."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = _moved


def _moved(name: str) -> Any:
    for home in () if name.startswith("_") else _HOMES:
        if (found := getattr(importlib.import_module(home), name, None)) is not None:
            return found
    raise AttributeError(f"asyncexec has no {name!r}")


def register_old_modules() -> None:
    """Pickle imports ``asyncexec`` first. The importer comes last, and so is asked only for what no file provides."""
    sys.meta_path.append(_Importer())
