"""Numbers and names as people read them."""

from __future__ import annotations


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "us")
    return f"{seconds:.0f} s" if seconds >= 100 else f"{seconds * scale:.3g} {unit}"


def printable(name: str) -> str:
    """With escapes for control characters and lone surrogates, which terminals obey and XML forbids."""
    if name.isprintable():
        return name
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in name)
