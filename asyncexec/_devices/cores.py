"""How many cores the process may keep busy."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_VARIABLE = "ASYNCEXEC_NUM_THREADS"
# Each is a thread that starts at once, so a mistyped number must not use up the system's.
MAX_WORKERS = 4096


def default_workers() -> int:
    text = os.environ.get(_VARIABLE, "").strip()
    if text:
        if not (text.isdecimal() and len(text) < 20 and 0 < int(text) <= MAX_WORKERS):
            raise ValueError(f"{_VARIABLE} must be a positive integer of at most {MAX_WORKERS}, not {text[:40]!r}")
        return int(text)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(cores, cpu_quota()))


def cpu_quota(process: Path = Path("/proc/self")) -> float:
    """In cores: the least quota of the process's control group and those around it. Infinite if there is none."""
    return min(map(_quota_of, _control_groups(process)), default=math.inf)


def _control_groups(process: Path) -> Iterator[Path]:
    """The folders of the groups that can limit the process's CPU time, under version 1 or 2."""
    groups = {}
    for line in _read(process / "cgroup").splitlines():
        controllers, _, group = line.partition(":")[2].partition(":")
        if not controllers or "cpu" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = PurePosixPath(group)
    for line in _read(process / "mountinfo").splitlines():
        mount, _, file_system = (part.split(" ") for part in line.partition(" - "))
        version, options = file_system[0], file_system[-1].split(",")
        if version not in groups or (version == "cgroup" and "cpu" not in options):
            continue
        root, top = map(_unescaped, mount[3:5])
        # A container may see only its own group, mounted at the top, under a name that the path does not match.
        inside = groups[version].relative_to(root) if groups[version].is_relative_to(root) else PurePosixPath()
        yield from (Path(top, folder) for folder in (inside, *inside.parents))


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _quota_of(group: Path) -> float:
    text = _read(group / "cpu.max") or f"{_read(group / 'cpu.cfs_quota_us')} {_read(group / 'cpu.cfs_period_us')}"
    try:
        quota, period = map(int, text.split())
    except ValueError:  # "max", or no such files
        return math.inf
    return quota / period if quota > 0 and period > 0 else math.inf


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
