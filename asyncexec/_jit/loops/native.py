"""What is left of ``native.pyx`` uncompiled: nothing could enter native code, so loops stay Python."""

from __future__ import annotations

from typing import Any

IS_COMPILED = False


class Unit:
    """The base of a compiled loop, of which there are none."""

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(name)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(name)


def __getattr__(name: str) -> Any:
    raise AttributeError(f"{name} needs the compiled library")
