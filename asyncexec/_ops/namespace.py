"""How Array API clients find the namespace of a handle."""

from __future__ import annotations

import importlib
from types import ModuleType

from .._array.table import method

_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")


@method("__array_namespace__")
def _array_namespace(api_version: str | None) -> ModuleType:
    if api_version is not None and api_version not in _VERSIONS:
        raise ValueError(f"version {api_version!r} of the Array API standard is not one of {', '.join(_VERSIONS)}")
    return importlib.import_module("asyncexec.array_api")  # by name: it is built on the ops, and loaded on first use
