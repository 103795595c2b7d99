"""Random programs, on random layouts, give NumPy's bits and complaints, and write nowhere but in their outputs."""

import os

import numpy as np
import pytest

from asyncexec._fusion.program import Control, Program, ignored_flags
from tests.support.fused import (
    assisted,
    messages,
    pick,
    random_domain,
    random_layout,
    random_recording,
    random_values,
    run_generated,
    same_bits,
)

PROGRAMS = int(os.environ.get("FUSION_PROGRAMS", "300"))  # for each seed
WORDS = {"divide": "divide", "over": "overflow", "under": "underflow", "invalid": "invalid"}


def owner(array):
    while array.base is not None:
        array = array.base
    return array


def random_target(rng, recording, domain, value):
    """A new array or an input, which may overlap the other inputs at any offset."""
    if len(domain) > 1 and value.shape == (*domain[:-1], 1) and rng.random() < 0.7:
        domain = pick(rng, [value.shape, domain[:-1]])
    alike = [x for x in recording.inputs if type(x) is np.ndarray and (x.shape, x.dtype) == (domain, value.dtype)]
    if alike and rng.random() < 0.5:
        target = pick(rng, alike)
        return target.T if target.shape == target.shape[::-1] and rng.random() < 0.3 else target
    return random_layout(rng, random_values(rng, domain, value.dtype, special=False))


def check(rng, team, run_program):
    """The run, or None if it was refused."""
    domain = random_domain(rng)
    recording = random_recording(rng, domain)
    last = len(recording.values) - 1
    registers = [last] + [int(rng.integers(len(recording.inputs), last + 1)) for _ in range(pick(rng, [0, 0, 1, 2]))]
    values = [recording.values[register].copy() for register in registers]
    targets = [random_target(rng, recording, domain, value) for value in values]
    memory = [owner(x) for x in (*recording.inputs, *targets) if type(x) is np.ndarray]
    before = [block.copy() for block in memory]
    old_contents = [target.copy() for target in targets]
    errstate = {key: pick(rng, ["warn", "warn", "ignore"]) for key in WORDS}

    control = Control(pause_after=pick(rng, [0, 0, 1e-9]))
    program = recording.program(registers)
    run = run_program(
        program, domain, recording.inputs, targets, team=team, control=control, ignore=ignored_flags(errstate)
    )
    if run is not None:
        while run.paused:
            run.resume()
        for target, value in zip(targets, values, strict=True):
            expected = np.broadcast_to(value[..., 0] if target.ndim < value.ndim else value, target.shape)
            assert same_bits(target, expected), recording.instructions
        ignored = tuple(WORDS[key] for key in errstate if errstate[key] == "ignore")
        wanted = {(at, text) for at, text in recording.messages if not text.startswith(ignored)}
        assert messages(run) == wanted, recording.instructions
        for target, contents in zip(targets, old_contents, strict=True):
            target[...] = contents
    assert all(block.tobytes() == old.tobytes() for block, old in zip(memory, before, strict=True))
    return run


def check_many(seed, run_program):
    runs = []
    with assisted() as team:
        for number in range(PROGRAMS):
            try:
                runs.append(check(np.random.default_rng([seed, number]), team if number % 2 else None, run_program))
            except AssertionError as error:
                error.add_note(f"seed {seed}, program {number}")
                raise
    accepted = [run for run in runs if run is not None]
    assert len(accepted) > 0.7 * PROGRAMS
    return accepted


@pytest.mark.parametrize("seed", range(3))
def test_random_programs(native, seed):
    check_many(seed, Program.run)


@pytest.mark.parametrize("seed", range(3, 5))
def test_random_programs_with_generated_code(jit, seed, caplog):
    runs = check_many(seed, run_generated)
    assert sum(bool(run.generated) for run in runs) > PROGRAMS / 4
    assert not caplog.records
