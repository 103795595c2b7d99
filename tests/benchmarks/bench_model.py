"""The forward pass of all-MiniLM-L6-v2: one function, on arrays and on handles."""

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.benchmarks.timing import Row, show, take_turns
from tests.support.checks import assert_same_bits
from tests.support.examples import load_model, make_batch


def compare(sentences, tokens, at_least, rounds):
    on_arrays = load_model()
    ids, mask = make_batch(sentences, tokens)
    with ae.Executor([Cpu()]):
        on_handles = on_arrays.convert(ae.asarray)
        sides = {
            "NumPy": lambda: on_arrays(ids, mask),
            "asyncexec": lambda: on_handles(ae.asarray(ids), ae.asarray(mask)).resolve(),
        }
        assert_same_bits(sides["asyncexec"](), sides["NumPy"]())
        times = take_turns(sides, rounds)
    work = f"The model on {sentences} sentence{'s' * (sentences > 1)} of {tokens} tokens"
    return Row(work, times["NumPy"] / times["asyncexec"], "times NumPy's speed", show(times), at_least=at_least)


def run():
    yield compare(16, 64, at_least=1.2, rounds=41)
    yield compare(1, 16, at_least=0.9, rounds=100)
