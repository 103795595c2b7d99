"""A service under load, beside the same NumPy function under ``asyncio.to_thread``.

``to_thread`` has asyncio's default pool, and does not copy its arguments. Nor does asyncexec here (``copy=False``),
except where a row says so. The sides take turns, and each row pools its rounds.
"""

import asyncio
import functools
import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.benchmarks.memory import in_fresh_process, peak_resident_bytes, resident_bytes
from tests.benchmarks.timing import Row, show, take_turns

LARGE = 2_000_000
SMALL = 50_000  # too large to run on the caller, which would decide the comparison by itself
NODES_PER_REQUEST = 10
ROUNDS = 3
ROUND_SECONDS = 1.5
MIB = 2**20


def work(x):
    """One request: a tanh GELU, and a sum."""
    return (0.5 * x * (1 + np.tanh(0.7978846 * (x + 0.044715 * x * x * x)))).sum()


@functools.cache
def data(size):
    return np.random.default_rng(0).standard_normal(size, np.float32)


async def with_asyncexec(x, copy=False):
    with ae.group():
        return await work(ae.asarray(x, copy=copy))


async def with_to_thread(x):
    return await asyncio.to_thread(work, x)


SIDES = {"asyncexec": with_asyncexec, "to_thread": with_to_thread}


def run_round(main, **limits):
    """Each round has a new loop, pool and executor, so that none inherits a backlog."""
    with ae.Executor([Cpu()], **limits):
        return asyncio.run(main)


async def under_load(serve, clients, probe):
    """What ``probe`` gives, and the large requests answered each second, while ``clients`` send them back to back."""
    answers = []
    stopping = False

    async def client():
        while not stopping:
            await serve(data(LARGE))
            answers.append(time.perf_counter())

    async with asyncio.TaskGroup() as tasks:
        for _ in range(clients):
            tasks.create_task(client())
        await asyncio.sleep(0.2)
        start = time.perf_counter()
        result = await probe(serve)
        end = time.perf_counter()
        stopping = True
    return result, sum(start <= moment <= end for moment in answers) / (end - start)


async def at_random_moments(rate, seconds, request):
    """Start ``request(due)`` at Poisson arrivals, answered or not: a slow side must not slow down its own load."""
    gaps = random.Random(0)
    start = due = time.perf_counter()
    async with asyncio.TaskGroup() as tasks:
        started = []
        while (due := due + gaps.expovariate(rate)) < start + seconds:
            if (ahead := due - time.perf_counter()) > 0:
                await asyncio.sleep(ahead)
            started.append(tasks.create_task(request(due)))
    return [task.result() for task in started]


async def heartbeat_delays(serve):
    delays = []
    end = time.perf_counter() + ROUND_SECONDS
    while (due := time.perf_counter() + 0.001) < end:
        await asyncio.sleep(0.001)
        delays.append(time.perf_counter() - due)
    return delays


async def small_latencies(serve):
    async def request(due):
        await serve(data(SMALL))
        return time.perf_counter() - due

    return await at_random_moments(100, ROUND_SECONDS, request)


def compare_p99(title, probe, clients, sides=SIDES, at_most=1):
    samples, rates = {name: [] for name in sides}, dict.fromkeys(sides, 0)
    for _, (name, serve) in itertools.product(range(ROUNDS), sides.items()):
        found, rate = run_round(under_load(serve, clients, probe))
        samples[name] += found
        rates[name] += rate / ROUNDS
    p99 = {name: np.percentile(found, 99) for name, found in samples.items()}
    served = " and ".join(f"{rate:.0f}" for rate in rates.values())
    detail = f"{show(p99)}; {served} large requests a second"
    return Row(title, p99["asyncexec"] / p99["to_thread"], "times to_thread's", detail, at_most=at_most)


AT_ONCE = 4  # requests admitted together, on each side that sheds


def shedding_with_throttle(max_wait):
    async def serve(x):
        async with asyncio.timeout(max_wait):
            await ae.throttle()
        return await with_asyncexec(x)

    return serve


def shedding_with_semaphore(max_wait):
    room = asyncio.Semaphore(AT_ONCE)

    async def serve(x):
        async with asyncio.timeout(max_wait):
            await room.acquire()
        try:
            return await with_to_thread(x)
        finally:
            room.release()

    return serve


async def answered_in_time(serve, rate, timeout):
    """Answers a second. A request's time counts from when it was due, even if the loop was late to start it."""

    async def request(due):
        try:
            async with asyncio.timeout(due + timeout - time.perf_counter()):
                await serve(data(LARGE))
        except TimeoutError:
            return False
        return time.perf_counter() - due <= timeout

    start = time.perf_counter()
    answered = sum(await at_random_moments(rate, 2 * ROUND_SECONDS, request))
    return answered / (time.perf_counter() - start)


def compare_overload():
    """Each side is offered twice its own capacity, and a request may take as long as 20 would at that capacity."""
    rivals = {
        "asyncexec": ("asyncexec", shedding_with_throttle),
        "to_thread": ("to_thread", lambda max_wait: with_to_thread),
        "to_thread behind a semaphore": ("to_thread", shedding_with_semaphore),
    }
    capacities, answers = dict.fromkeys(SIDES, 0), dict.fromkeys(rivals, 0)
    rounds = 2 * ROUNDS  # the machine's speed drifts between measuring a capacity and offering twice that
    for _ in range(rounds):
        capacity = {}
        for name, serve in SIDES.items():
            _, capacity[name] = run_round(under_load(serve, AT_ONCE, lambda _: asyncio.sleep(ROUND_SECONDS)))
            capacities[name] += capacity[name] / rounds
        for name, (side, make) in rivals.items():
            timeout = 20 / capacity[side]
            offered = answered_in_time(make(max_wait=timeout / 4), 2 * capacity[side], timeout)
            answers[name] += run_round(offered, max_pending_nodes=2 * AT_ONCE * NODES_PER_REQUEST) / rounds
    shares = {name: 100 * answers[name] / capacities[side] for name, (side, _) in rivals.items()}
    detail = ", ".join(f"{name} {answers[name]:.0f} a second ({share:.0f}%)" for name, share in shares.items())
    return Row("Answered in time at twice the load", shares["asyncexec"], "% of capacity", detail, at_least=80)


# On top of the limit come the arrays that the producer and the running kernels work on, and what malloc keeps.
MEMORY_LIMIT = 256 * MIB
CHUNKS = 80
CONSUMERS = 2  # with many more, no producer could be ten times faster


def consume(chunk):
    return np.sort(chunk, kind="stable").sum()


def peak_while_producing(side, interval):
    """Bytes above the idle process."""
    base = np.random.default_rng(0).random(2**20)

    def pauses():
        start = time.perf_counter()
        return ((number, max(0, start + number * interval - time.perf_counter())) for number in range(CHUNKS))

    def from_a_script():
        results = []
        for number, pause in pauses():
            time.sleep(pause)
            results.append(consume(ae.asarray(base + number)))
        return ae.sync.gather(*results)

    async def from_a_task():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(CONSUMERS))
        results = []
        for number, pause in pauses():
            await asyncio.sleep(pause)
            if side == "to_thread":
                results.append(asyncio.create_task(asyncio.to_thread(consume, base + number)))
            else:
                await ae.throttle()
                results.append(consume(ae.asarray(base + number)))
        return await asyncio.gather(*results)

    with ae.Executor([Cpu(CONSUMERS)], max_pending_bytes=MEMORY_LIMIT):
        idle = resident_bytes()
        totals = from_a_script() if side == "block" else asyncio.run(from_a_task())
    np.testing.assert_allclose(totals, base.sum() + base.size * np.arange(CHUNKS))
    return peak_resident_bytes() - idle


def compare_memory():
    chunk = np.random.default_rng(0).random(2**20)
    interval = take_turns({"": lambda: consume(chunk)}, rounds=3)[""] / CONSUMERS / 10
    rival = in_fresh_process(peak_while_producing, "to_thread", interval)
    for side, manner in ("throttle", "awaits throttle()"), ("block", "blocks at the limit"):
        peak = in_fresh_process(peak_while_producing, side, interval)
        detail = (
            f"asyncexec {peak / MIB:.0f} MiB, to_thread {rival / MIB:.0f} MiB; "
            f"{CHUNKS} arrays of {chunk.nbytes // MIB} MiB, a limit of {MEMORY_LIMIT // MIB} MiB"
        )
        title = f"Peak memory, with a producer ten times too fast that {manner}"
        yield Row(title, peak / MEMORY_LIMIT, "times the limit", detail, at_most=1.25)


def run():
    for size in SMALL, LARGE:
        assert run_round(with_asyncexec(data(size))) == work(data(size))
    yield compare_p99("Loop delay at p99, under 8 clients", heartbeat_delays, 8)
    copying = {**SIDES, "asyncexec": functools.partial(with_asyncexec, copy=True)}
    yield compare_p99("The same, with a snapshot of each 8 MB input", heartbeat_delays, 8, copying, at_most=None)
    # The pool has at least five threads: a small request finds a free one beside 4 clients, and may not beside 16.
    for clients in 4, 16:
        yield compare_p99(f"A small request at p99, among {clients} large ones", small_latencies, clients)
    yield compare_overload()
    yield from compare_memory()
