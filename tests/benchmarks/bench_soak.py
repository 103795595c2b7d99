"""The example server's memory, threads and open files, after a tenth of a long run of mixed requests and at its end.

It runs only when named, for ASYNCEXEC_SOAK_SECONDS: by default ten minutes. The figures come from /proc.
"""

import asyncio
import os
import random
import time
from collections import Counter

import httpx

from tests.benchmarks.memory import resident_bytes
from tests.benchmarks.timing import Row
from tests.support.examples import SAMPLE
from tests.support.preloaded_server import preloaded_server

CLIENTS = 8
SETTLING_SECONDS = 3  # for connections to close, and for threads that were started on demand to end
LINES = SAMPLE.read_text(encoding="utf-8").splitlines()


def mixed_request(client, rng):
    texts = {"texts": rng.sample(LINES, rng.choice([1, 1, 2, 8]))}
    kinds = {
        lambda: client.post("/embed", json=texts): 12,
        lambda: client.post("/embed", json=texts, timeout=rng.uniform(0.001, 0.03)): 3,  # a client that leaves
        lambda: client.post("/insert", json=texts): 2,  # until the table is full
        lambda: client.post("/search", json=texts): 4,
        lambda: client.post("/search", json=texts, timeout=rng.uniform(0.001, 0.03)): 1,
        lambda: client.get(rng.choice(["/stats", "/metrics"])): 1,
        lambda: client.post("/embed", content=b"{"): 1,
        lambda: client.post("/embed", json={"texts": ["a"] * 10_000}): 1,
    }
    return rng.choices(list(kinds), list(kinds.values()))[0]()


async def load(address, seconds, outcomes):
    deadline = time.monotonic() + seconds

    async def one_client(rng):
        async with httpx.AsyncClient(base_url=address, timeout=60, trust_env=False) as client:
            while time.monotonic() < deadline:
                try:
                    outcomes[(await mixed_request(client, rng)).status_code] += 1
                except httpx.TimeoutException:
                    outcomes["left"] += 1

    await asyncio.gather(*(one_client(random.Random(outcomes.total() + seed)) for seed in range(CLIENTS)))
    await asyncio.sleep(SETTLING_SECONDS)


def usage(process):
    return {
        "memory in MiB": resident_bytes(process) // 2**20,
        "threads": len(os.listdir(f"/proc/{process}/task")),
        "open files": len(os.listdir(f"/proc/{process}/fd")),
    }


def run():
    seconds, outcomes = float(os.environ.get("ASYNCEXEC_SOAK_SECONDS", 600)), Counter()
    with preloaded_server(workers=1) as (address, [worker]):
        asyncio.run(load(address, seconds / 10, outcomes))
        early = usage(worker)
        asyncio.run(load(address, seconds * 9 / 10, outcomes))
        late = usage(worker)
    assert outcomes[200] and not outcomes[500], outcomes
    for name in early:
        yield Row(
            f"After {seconds:g} s and {outcomes.total():,} requests: {name}",
            late[name] / early[name],
            f"times that after {seconds / 10:g} s",
            f"{early[name]}, then {late[name]}",
            at_most=1.05 if name.startswith("memory") else 1,
        )
