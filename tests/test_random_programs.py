"""Random programs equal NumPy bit for bit, however they are run."""

import numpy as np
import pytest

import asyncexec as ae
from tests.support.checks import assert_same_bits
from tests.support.programs import random_program
from tests.support.stall import Stall

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def run(program, held_back):
    inputs, steps, expected, kept = program
    stall = Stall()
    # Behind a stall the whole program is pending before it starts, which gives fusion the most to do.
    values = [stall(array, wait=False) if held_back else ae.asarray(array) for array in inputs]
    try:
        with np.errstate(all="ignore"):
            for step in steps:
                values.append(step(values))
        results = {position: values[position] for position in kept}
        del values
    finally:
        stall.release()
    for position, handle in results.items():
        assert_same_bits(handle, expected[position], f"value {position}")
        if np.ndim(expected[position]) > 1:
            assert handle.resolve().flags.c_contiguous == expected[position].flags.c_contiguous or position < 3


@pytest.mark.parametrize(("large", "seed"), [*((False, seed) for seed in range(60)), *((True, s) for s in range(40))])
def test_every_mode_gives_numpys_bits(make_executor, large, seed):
    program = random_program(seed, large)
    for execution in ("auto", "queued", "blocking"):
        for fuse in (True, False):
            with make_executor(execution=execution, fuse=fuse):
                run(program, held_back=False)
                if fuse and execution == "auto":
                    run(program, held_back=True)
