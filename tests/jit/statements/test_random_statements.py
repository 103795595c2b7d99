"""Random statements on large arrays, with views, aliases and errstate, do under jit what they do without it."""

import os
import types

import pytest

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.jit.statements.random_statements import Writer, observe, random_arguments
from tests.support.marks import needs_block_loop

PROGRAMS = int(os.environ.get("STATEMENT_PROGRAMS", "120"))  # for each test
FIRST_SEED = int(os.environ.get("STATEMENT_SEED", "0"))


def check(seed, folder):
    """Whether anything in the program was fused."""
    source, module = Writer(seed).source(), types.ModuleType("random_program")
    module.__file__ = str(path := folder / f"program{seed}.py")
    path.write_text(source)
    exec(compile(source, path, "exec"), vars(module))
    fast = ae.jit(module.function, wait=True)
    for stretch, action in (0, "always"), (3, "always"), (0, "error"):
        expected, actual = (
            observe(function, module, random_arguments(seed, module, stretch), action)
            for function in (module.function, fast)
        )
        for aspect in expected:
            assert actual[aspect] == expected[aspect], f"seed {seed}:\n{source[source.index('def function') :]}"
    path.unlink()
    return "fused" in fast.explain()


@needs_block_loop
@pytest.mark.parametrize("generates_code", [False, True])
def test_random_statements(use_executor, tmp_path, generates_code, caplog):
    if generates_code:
        pytest.importorskip("llvmlite")
    use_executor([Cpu(2)], jit=generates_code)
    first = FIRST_SEED + generates_code * 10**6
    count = PROGRAMS // 4 if generates_code else PROGRAMS
    fused = sum(check(seed, tmp_path) for seed in range(first, first + count))
    print(f"{fused} of {count} programs were fused")
    assert fused > 0.75 * count
    assert not [record for record in caplog.records if record.exc_info]
