"""Requests, calls and batches in a profile."""

import asyncio
import json
import re
import xml.etree.ElementTree as ET
from itertools import pairwise

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.support.tasks import until


@pytest.fixture
async def profile(use_executor, stall):
    """Two requests share a batch, and then one waits in a call for a stalled op. A third is refused meanwhile."""
    executor = use_executor([Cpu(1)], max_pending_nodes=8)

    @ae.batched(max_batch_size=2, max_delay=600)
    def doubled(rows):
        return ae.asarray(np.stack(rows)) * 2

    def total(x):
        return sum(stall() for _ in range(4)).sum()

    async def handle(name):
        async with ae.request(name=name):
            x = await doubled(np.ones(3))
            if name == "slow":
                await ae.to_thread(total, x)
            else:
                assert [value async for value in ae.stream(iter, "a")] == ["a"]

    with ae.profile() as profile:
        requests = asyncio.gather(handle("slow"), handle("quick"))
        await until(lambda: executor.stats().pending_nodes >= 7)
        with pytest.raises(ae.OverloadError):
            async with ae.request(name="refused", max_wait=0.05):
                pass
        stall.release()
        await requests
    await ae.drain()
    return profile


def test_a_trace_shows_calls_and_their_waits_with_the_request_of_each(profile, tmp_path):
    profile.save(tmp_path / "trace.json")
    events = [event for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"] if event["ph"] == "X"]

    def requests_of(category, name):
        found = [event for event in events if event["cat"] == category and event["name"].endswith(name)]
        return {re.sub(r" #\d+", "", event["args"].get("request", "")) for event in found}

    assert requests_of("batch", "doubled") == requests_of("op", "multiply") == {"slow, quick"}
    assert requests_of("call", "total") == requests_of("op", "sum") == {"slow"}
    assert requests_of("step", "iter") == {"quick"}
    assert requests_of("wait", "for admission") == {"slow", "quick", "refused"}
    assert requests_of("request", "") == {"slow", "quick"}
    assert requests_of("wait", "for a thread") == {"slow, quick", "slow", "quick"}
    waits = [event for event in events if event["name"] == "waiting for results" and "call" in event["args"]]
    assert sum(event["dur"] for event in waits) >= 20_000
    for lane in {event["tid"] for event in events}:
        for left, right in pairwise(event for event in events if event["tid"] == lane):
            assert left["ts"] <= left["ts"] + left["dur"] <= right["ts"]


def test_the_text_and_the_picture_show_them_too(profile):
    rows = {line.split()[0].rpartition(".")[2]: line.split()[1:] for line in str(profile).splitlines() if line}
    assert (rows["slow"][:2], rows["refused"][:2]) == (["1", "0"], ["1", "1"])
    assert (rows["doubled"][:2], rows["total"][:2], rows["iter"][:2]) == (["batch", "1"], ["call", "1"], ["step", "2"])
    assert {"requests", "queued calls", "calls", "waiting"} <= set(ET.fromstring(profile._repr_svg_()).itertext())
