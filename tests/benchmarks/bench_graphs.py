"""Traced functions and loops against the same code run eagerly."""

import statistics
import time

import numpy as np

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.benchmarks.timing import Row, show, take_turns
from tests.support.checks import assert_same_bits
from tests.support.examples import load_model, make_batch
from tests.support.stall import Stall


def five_hundred_ops(x):
    for _ in range(125):
        x = np.tanh(x * 0.5 + 0.25) - x
    return x


def four_ops(x):
    return np.tanh(x * 0.5 + 0.25) - x


def cost_of_a_call(code, ops, limits, rounds):
    """Only the call is timed. Its input stays pending until it has returned."""
    sides = {"eager": code, "recorded": ae.function(code), "pure": ae.function(code, pure=True)}
    samples = {name: [] for name in sides}
    x = np.linspace(0, 1, 16)
    with ae.Executor([Cpu()]):
        for _ in range(rounds):
            for name, side in sides.items():
                stall = Stall()
                pending = stall(x)
                start = time.perf_counter()
                result = side(pending)
                samples[name].append(time.perf_counter() - start)
                stall.release()
                assert_same_bits(result, code(x))
    times = {name: statistics.median(seconds) for name, seconds in samples.items()}
    for name, limit in zip(("recorded", "pure"), limits, strict=True):
        work = f"Calling a {name} function of {ops} ops on a pending input"
        yield Row(work, times[name] / times["eager"], "of the eager calls' time", show(times), at_most=limit)


def model(sentences, tokens, rounds):
    ids, mask = make_batch(sentences, tokens)
    with ae.Executor([Cpu()]):
        eager = load_model().convert(ae.asarray)
        traced = ae.function(lambda ids, mask: eager(ids, mask), pure=True)
        sides = {
            name: lambda run=run: run(ae.asarray(ids), ae.asarray(mask)).resolve()
            for name, run in {"eager": eager, "traced": traced}.items()
        }
        assert_same_bits(sides["traced"](), load_model()(ids, mask))
        times = take_turns(sides, rounds)
    work = f"The traced model on {sentences} sentence{'s' * (sentences > 1)} of {tokens} tokens"
    return Row(work, times["eager"] / times["traced"], "times the eager speed", show(times), at_least=1)


def loop(size, turns):
    def goes_on(state):
        return state[0] < turns

    def turn(state):
        return state[0] + 1, np.cos(state[1]) * 0.5 + state[1] * 0.5

    def in_python(state):
        while goes_on(state):
            state = turn(state)
        return np.asarray(state[1])

    x = np.zeros(size)
    with ae.Executor([Cpu()]):
        traced = ae.function(lambda x: ae.while_loop(goes_on, turn, (0, x))[1], pure=True)
        sides = {"NumPy": lambda: in_python((np.int64(0), x)), "while_loop": lambda: traced(x).resolve()}
        assert_same_bits(sides["while_loop"](), sides["NumPy"]())
        times = take_turns(sides, rounds=7)
    work = f"A loop of {turns:,} turns on {size:,} elements"
    return Row(work, times["NumPy"] / times["while_loop"], "times NumPy's speed", show(times))


def propagation():
    def chain(count):
        graph = ae.Graph()
        for number in reversed(range(1, count)):
            graph.add(str(number), "Identity", [str(number - 1)])
        graph.add("0", "Placeholder", assigned_device="GPU:0")
        ae.propagate_devices(graph)

    times = take_turns({"10,000": lambda: chain(10_000), "100,000": lambda: chain(100_000)}, rounds=3)
    ratio = times["100,000"] / times["10,000"]
    return Row("Building and placing 100,000 nodes", ratio, "times as long as 10,000", show(times), at_most=20)


def run():
    yield from cost_of_a_call(five_hundred_ops, 500, (1.5, 1 / 20), rounds=40)
    yield from cost_of_a_call(four_ops, 4, (None, None), rounds=400)
    yield model(16, 64, rounds=31)
    yield model(1, 16, rounds=200)
    yield loop(16, 2000)
    yield loop(2**20, 10)
    yield propagation()
