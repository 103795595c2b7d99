"""What is left of ``native.pyx`` uncompiled: nothing could enter native code, so loops stay Python."""

from __future__ import annotations

from typing import Any

IS_COMPILED = False


def __getattr__(name: str) -> Any:
    raise AttributeError(f"{name} needs the compiled library")
