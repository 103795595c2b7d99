"""The text of ``explain()``."""

from __future__ import annotations

from .registry import Twin


def explain(entry: Twin | None) -> str:
    if entry is None:
        return "It runs as it is, since it is no Python function."
    twins, rows = [entry], set()
    for twin in twins:
        twins += [callee for callee in twin.callees if callee not in twins]
        if twin.code is None:
            rows.add((twin.filename, twin.line, f"{twin.name} runs as it is, since {twin.reason}"))
        rows.update((twin.filename, site.first_line, text) for site in twin.sites if (text := site.explain()))
    lines = [f"{filename}:{line}: {text}" for filename, line, text in sorted(rows)]
    return "\n".join(lines) or f"{entry.filename}:{entry.line}: nothing in {entry.name} has been hot yet"
