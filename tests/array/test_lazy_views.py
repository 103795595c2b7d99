"""Random programs of views and writes equal NumPy, however they are run."""

import contextlib
import os
import random

import pytest

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import assert_same_bits
from tests.support.view_programs import random_view_program, run_steps

SEEDS = range(int(os.environ.get("ASYNCEXEC_VIEW_PROGRAMS", 40)))


def check(seed, start, release=lambda: None, peek=False, scope=contextlib.nullcontext):
    inputs, steps, expected = random_view_program(seed)
    originals = [array.copy() for array in inputs]
    handles = [start(array) for array in inputs]
    rng = random.Random(seed)
    seen = []
    for step in steps:
        with scope():
            run_steps([step], handles)
        if peek:
            array = rng.choice(handles).resolve()
            seen.append((array, array.copy()))
            assert rng.choice(handles).ndim >= 0  # from here on its shape is known
    release()
    for position, (handle, value) in enumerate(zip(handles, expected, strict=True)):
        assert_same_bits(handle, value, f"seed {seed}, value {position}")
    for array, copy in [*seen, *zip(inputs, originals, strict=True)]:
        assert_same_bits(array, copy, f"seed {seed}: a write reached a resolved array or the caller's")


def test_in_every_mode(any_mode):
    for seed in SEEDS:
        check(seed, ae.asarray)


def test_without_a_snapshot_and_with_results_kept(any_mode):
    for seed in SEEDS:
        check(1000 + seed, lambda array: ae.asarray(array, copy=False), peek=True)


def test_with_the_base_pending(executor, make_stall):
    for seed in SEEDS:
        stall = make_stall()
        # Outside ``no_blocking`` a write would wait to check an index that is pending.
        check(2000 + seed, lambda array, stall=stall: stall(array, wait=False), stall.release, scope=ae.no_blocking)


@pytest.mark.parametrize("peek", [False, True])
def test_with_unknown_shapes_and_dtypes(any_mode, peek):
    for seed in SEEDS[::2]:
        check(3000 + seed, lambda array: ae.submit(lambda x: x.copy("K"), ae.asarray(array)), peek=peek)


@pytest.mark.parametrize("peek", [False, True])
def test_on_a_device_with_its_own_memory(use_executor, peek):
    use_executor([Cpu(1), Emulated()])
    for seed in SEEDS:
        check(4000 + seed, lambda array: ae.asarray(array, device="GPU:0"), peek=peek)
