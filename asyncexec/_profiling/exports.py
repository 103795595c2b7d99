"""A recording in other tools' formats."""

from __future__ import annotations

import json
from typing import Any

from .recording import Recording


def run_metadata(recording: Recording) -> dict[str, Any]:
    def micros(moment: float) -> int:
        # Each moment is rounded, not each duration, so that nodes that follow one another never overlap.
        return round(recording.epoch * 1e6) + round((moment - recording.origin) * 1e6)

    node_stats: dict[str, list[dict[str, Any]]] = {device.name: [] for device in recording.devices}
    for trace in recording.ran():
        duration = micros(trace.end) - micros(trace.start)
        node_stats[(trace.source or trace.device).name].append(
            {
                "node_name": trace.name,
                "all_start_micros": micros(trace.start),
                "op_end_rel_micros": duration,
                "all_end_rel_micros": duration,
                "timeline_label": trace.label,
            }
        )
    return {"step_stats": {"dev_stats": [{"device": name, "node_stats": stats} for name, stats in node_stats.items()]}}


def chrome_trace(recording: Recording) -> str:
    """A process for each device, and a thread for each of its workers."""
    processes = {device: pid for pid, device in enumerate(recording.devices, 1)}
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": device.name}}
        for device, pid in processes.items()
    ]
    for tid, row in enumerate(recording.rows(), len(processes) + 1):
        thread = {"pid": processes[row.device], "tid": tid}
        events.append({"ph": "M", "name": "thread_name", **thread, "args": {"name": row.worker}})
        for span in row.spans:
            start, end = round(span.start * 1e6), round(span.end * 1e6)
            events.append(
                {"ph": "X", "name": span.name, "cat": span.category, **thread, "ts": start, "dur": end - start}
                | {"args": span.facts()}
            )
    # Viewers paste traces into HTML, where "</script>" in a name would end the script.
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}).replace("<", "\\u003c")
