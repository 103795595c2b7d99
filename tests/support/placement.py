"""Conformance cases, and reading devices and copies off handles and profiles."""

import json

from tests.support.processes import ROOT

LOCAL = "/job:localhost/replica:0/task:0/device:"


def conformance_cases(name):
    return json.loads((ROOT / "tests" / "conformance" / f"{name}.json").read_text())["cases"]


def short(device):
    return str(device).removeprefix(LOCAL)


def where(handle):
    """Its device, and that of its memory."""
    return short(handle.device), short(handle.backing_device)


def recorded(profile):
    """The device and the stats of each node."""
    devices = profile.run_metadata()["step_stats"]["dev_stats"]
    return [(short(entry["device"]), stats) for entry in devices for stats in entry["node_stats"]]


def sends(profile):
    """The source device and the input's node id of each copy, sorted."""
    labels = ((device, stats["timeline_label"]) for device, stats in recorded(profile) if stats["node_name"] == "_Send")
    return sorted((device, int(label.split("(n")[1].rstrip(")"))) for device, label in labels)
