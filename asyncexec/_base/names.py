"""The limit on the names that users give, each of which is copied into messages, profiles and pictures."""

from __future__ import annotations

MAX_NAME_LENGTH = 65_535


def checked_name(what: str, name: str) -> str:
    if len(name) > MAX_NAME_LENGTH:
        raise ValueError(f"{what} has at most {MAX_NAME_LENGTH:,} characters, but {name[:40]!r}... has {len(name):,}")
    return name
