"""The forward pass of all-MiniLM-L6-v2: one function, on arrays and on handles."""

import importlib.util

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.benchmarks.timing import Row, show, take_turns
from tests.support.checks import assert_same_bits
from tests.support.examples import load_model, make_batch


def compare(sentences, tokens, at_least, rounds, jit=False):
    on_arrays = load_model()
    ids, mask = make_batch(sentences, tokens)
    with ae.Executor([Cpu()], jit=jit):
        on_handles = on_arrays.convert(ae.asarray)
        sides = {
            "NumPy": lambda: on_arrays(ids, mask),
            "asyncexec": lambda: on_handles(ae.asarray(ids), ae.asarray(mask)).resolve(),
        }
        assert_same_bits(sides["asyncexec"](), sides["NumPy"]())
        times = take_turns(sides, rounds)
    work = f"The model on {sentences} sentence{'s' * (sentences > 1)} of {tokens} tokens" + ", with jit" * jit
    return Row(work, times["NumPy"] / times["asyncexec"], "times NumPy's speed", show(times), at_least=at_least)


def run():
    yield compare(16, 64, at_least=1.5, rounds=21)
    if importlib.util.find_spec("llvmlite"):
        yield compare(16, 64, at_least=1.7, rounds=21, jit=True)
    yield compare(1, 16, at_least=0.92, rounds=100)
