"""A recording as text: time by op, copies by the user's line, and the time and waits of requests and calls."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from .._base.call_site import site_text
from .._base.device_spec import short_name
from .._runtime.records import NodeRecord, ServingRecord
from .recording import Recording, name_text
from .text import duration, printable


def summary(recording: Recording) -> str:
    ops: dict[tuple[str, str], list[NodeRecord]] = defaultdict(list)
    copies: dict[tuple[str, str, str], list[NodeRecord]] = defaultdict(list)
    traces = recording.traces
    for trace in traces:
        if not trace.worker:
            continue
        device = short_name(trace.device.name)
        if trace.source is None:
            ops[trace.name, device].append(trace)
        else:
            copies[site_text(trace.site), short_name(trace.source.name), device].append(trace)
    parts = [_by_op(ops) if ops else "No ops ran.", _by_line(copies) if copies else "No copies."]
    if failed := sum(trace.failed for trace in traces if trace.worker):
        parts.append(f"Failed: {failed}.")
    if skipped := sum(not trace.worker for trace in traces):
        parts.append(f"Not run (dropped, cancelled, or after a failure): {skipped}.")
    requests: dict[str, list[ServingRecord]] = defaultdict(list)
    calls: dict[tuple[str, str], list[ServingRecord]] = defaultdict(list)
    for record in sorted(recording.served, key=lambda record: record.made - record.end):  # the slowest first
        name = name_text(record.name)
        (requests[name] if record.kind == "request" else calls[name, record.kind]).append(record)
    if requests:
        parts.append(_by_request(requests))
    if calls:
        parts.append(_by_function(calls))
    return "\n\n".join(parts)


def _by_request(requests: dict[str, list[ServingRecord]]) -> str:
    rows = [
        (
            name,
            f"{len(records):,}",
            f"{sum(bool(record.outcome) for record in records):,}",
            _mean(record.end - record.made for record in records),
            _mean(record.figures["queued seconds"] for record in records),
            _mean(record.figures["busy seconds"] for record in records),
            f"#{records[0].requests[0][1]}: {duration(records[0].end - records[0].made)}",
        )
        for name, records in requests.items()
    ]
    return _table(("Request", "Count", "Failed", "Mean", "Queued", "Busy", "Slowest"), rows, names=1)


def _by_function(calls: dict[tuple[str, str], list[ServingRecord]]) -> str:
    rows = [
        (
            *key,
            f"{len(records):,}",
            _mean((record.start or record.end) - record.made for record in records),
            _mean(record.end - (record.start or record.end) for record in records),
            _mean(sum(end - start for _, start, end in record.waits) for record in records),
        )
        for key, records in calls.items()
    ]
    return _table(("Function", "Kind", "Count", "Queued", "On a thread", "Waiting there"), rows, names=2)


def _mean(seconds: Iterable[float]) -> str:
    return duration(fmean(seconds))


def _by_op(ops: dict[tuple[str, str], list[NodeRecord]]) -> str:
    total = sum(map(_seconds, ops.values())) or 1.0
    rows = [
        (*key, f"{len(traces):,}", duration(_seconds(traces)), f"{_seconds(traces) / total:.1%}", *_ways(traces))
        for key, traces in sorted(ops.items(), key=lambda item: -_seconds(item[1]))
    ]
    return _table(("Op", "Device", "Calls", "Time", "Share", "Fused", "Generated"), rows, names=2)


def _ways(traces: list[NodeRecord]) -> tuple[str, str]:
    """How many calls ran in fused programs, and how many of those as generated code."""
    ways = [trace.how for trace in traces if trace.how]
    return f"{len(ways):,}", f"{ways.count('generated'):,}"


def _by_line(copies: dict[tuple[str, str, str], list[NodeRecord]]) -> str:
    rows = [
        (*key, f"{len(traces):,}", f"{_nbytes(traces):,}", duration(_seconds(traces)))
        for key, traces in sorted(copies.items(), key=lambda item: -_nbytes(item[1]))
    ]
    return _table(("Line", "From", "To", "Copies", "Bytes", "Time"), rows, names=3)


def _seconds(traces: list[NodeRecord]) -> float:
    return sum(trace.end - trace.start for trace in traces)


def _nbytes(traces: list[NodeRecord]) -> int:
    return sum(trace.nbytes for trace in traces)


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]], names: int) -> str:
    """The first ``names`` columns hold names, and the rest numbers."""
    lines = [[printable(cell) for cell in row] for row in (heads, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(cell.ljust(widths[i]) if i < names else cell.rjust(widths[i]) for i, cell in enumerate(line))
        for line in lines
    )
