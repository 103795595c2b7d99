"""Measuring a process's memory. The figures come from /proc, so this needs Linux."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


def in_fresh_process(function, *arguments):
    """Earlier work would leave free memory in the allocator, and objects for the collector to visit."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def resident_bytes(process="self"):
    return _status("VmRSS", process)


def peak_resident_bytes():
    # Not ru_maxrss, which a new process inherits from its parent.
    return _status("VmHWM")


def _status(field, process="self"):
    return 1024 * int(re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())[1])
