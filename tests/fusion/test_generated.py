"""Generated loops: each operation on special values, and when code is made, kept and freed."""

import itertools
import os
import threading
import weakref

import numpy as np
import pytest

from asyncexec._fusion import compiler, machine_code, program
from asyncexec._fusion.compiler import COMPILER, Compiler
from asyncexec._fusion.llvm_ir import is_exact
from asyncexec._fusion.program import CAST, WHERE
from asyncexec._fusion.steps import Lowered
from tests.fusion.special_values import KINDS, special_values
from tests.support.fused import UFUNCS, Recording, messages, record, run_generated, same_bits, type_of
from tests.support.processes import run_script

X = np.linspace(1, 2, 100)


def every_exact_instruction(x, y):
    """Each result is also an output."""
    recording = Recording([x, y])
    for ufunc in UFUNCS:
        trial = Recording([x, y])
        try:
            supported = trial.add(ufunc, *range(ufunc.nin))
        except (TypeError, ValueError):
            continue
        lowered = supported and Lowered(list(map(type_of, trial.inputs)), trial.instructions, [])
        if lowered and all(is_exact(step, lowered.dtypes) for step in lowered.steps):
            recording.add(ufunc, *range(ufunc.nin))
    for dtype in KINDS:
        recording.add(CAST, 0, dtype=dtype)
    recording.add(WHERE, 0, 1, 0)
    return recording


@pytest.mark.parametrize("dtype", KINDS, ids=str)
def test_every_exact_operation_on_special_values(jit, dtype):
    pairs = list(itertools.product(range(len(special_values(dtype))), repeat=2))
    every = every_exact_instruction(*special_values(dtype)[np.transpose(pairs)])
    registers = list(range(2, len(every.values)))
    fused = every.program(registers)
    # Row by row, with every flag ignored, the bits are those of generated code. Short rows have a loop of their own.
    for (row, pair), length, ignore in itertools.product(enumerate(pairs), (3, 70), (15, 0)):
        inputs = [special_values(dtype)[[at] * length] for at in pair]
        outputs = [np.empty(length, every.values[register].dtype) for register in registers]
        run = run_generated(fused, (length,), inputs, outputs, ignore=ignore)
        assert len(run.generated) == len(registers)
        for register, output in zip(registers, outputs, strict=True):
            assert same_bits(output, every.values[register][[row] * length]), (every.instructions[register - 2], inputs)


@pytest.mark.parametrize("dtype", KINDS, ids=str)
def test_every_exact_operation_raises_numpys_flags(jit, dtype):
    """One at a time, since any flag has NumPy's loops do the block again, which would hide another's silence."""
    values = special_values(dtype)
    every = every_exact_instruction(values, values)
    # Integers raise nothing, so there the operations cannot hide one another.
    for instructions in [[one] for one in every.instructions] if dtype.kind == "f" else [every.instructions]:
        fused = None
        for pair, length in itertools.product(itertools.product(range(len(values)), repeat=2), (3, 70)):
            recording = Recording([values[[at] * length] for at in pair])
            for function, operands, result, _ in [*instructions, (CAST, (0,), dtype, ())]:  # one step gets no code
                recording.add(function, *operands, dtype=result)
            fused = fused or recording.program()
            run = run_generated(fused, (length,), recording.inputs, [np.empty(length, dtype)])
            assert run.generated
            assert messages(run) == recording.messages, (instructions, recording.inputs)


@pytest.mark.parametrize(
    "formula",
    [
        lambda x: np.where(x != 0, 1 / x, 0.0),
        lambda x: (np.sqrt(-x), x * 2)[1],
        lambda x: 1 / (x * 1e308 * 4 + 1),
        lambda x: (x * 1e-308 * 1e-10 > 5) & (x < 1),
        lambda x: np.abs(np.tanh(1 / x) + 1),
    ],
)
@pytest.mark.parametrize("length", [3, 100, 9000])
def test_flags_that_do_not_show_in_the_result_are_reported(jit, formula, length):
    x = np.linspace(1, 0, length)
    recording = record(formula, x)
    expected = recording.values[-1]
    out = x if expected.dtype == x.dtype else np.empty_like(expected)  # in place, so a block cannot simply be repeated
    run = run_generated(recording.program(), x.shape, recording.inputs, [out])
    assert run.generated
    assert messages(run) == recording.messages != set()
    assert same_bits(out, expected)


def affine():
    return record(lambda x: np.exp(x * 2.0 + 1.0), X).program()


def run_affine(fused, x=X, scale=2.0, **options):
    out = np.empty(x.shape)
    run = fused.run(x.shape, [x, scale, 1.0], [out], **{"jit": True, **options})
    assert same_bits(out, np.exp(x * scale + 1.0))
    return run


def warmed():
    fused = affine()
    run_affine(fused)
    COMPILER.wait()
    return fused


@pytest.fixture
def compilations(monkeypatch):
    """For each, the thread and a weak reference to the owner of the code."""
    seen = []

    def compile_loops(*arguments):
        loops = machine_code.compile_loops(*arguments)
        seen.append((threading.current_thread(), weakref.ref(loops[0].owner)))
        return loops

    monkeypatch.setattr(program, "compile_loops", compile_loops)
    return seen


def test_scalars_lengths_and_strides_compile_nothing_new(jit, compilations):
    fused = warmed()
    for x, scale in (X[:7], 3.0), (X[::3], -1.5), (X.reshape(10, 10)[1:, 2:], 0.1), (X.reshape(10, 10).T, 4.0):
        assert run_affine(fused, x, scale).generated == {0, 1}
    assert not run_affine(fused, jit=False).generated
    COMPILER.wait()
    assert len(compilations) == 1
    assert compilations[0][0] is not threading.current_thread()


def test_only_a_program_that_recurs_and_has_worked_is_compiled(native, compilations, monkeypatch):
    pytest.importorskip("llvmlite")
    monkeypatch.setattr(compiler, "WORK_TO_PAY", 1e6)
    small, large, x = affine(), affine(), np.linspace(1, 2, 100_000)
    run_affine(large, x)
    for _ in range(20):
        run_affine(small)
    COMPILER.wait()
    assert not compilations
    for _ in range(compiler.RUNS_TO_RECUR):
        run_affine(large, x)
    COMPILER.wait()
    assert run_affine(large, x).generated


def test_runs_go_on_while_the_compiler_works(jit, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(program, "compile_loops", lambda *given: release.wait() and machine_code.compile_loops(*given))
    fused = affine()
    generated = [run_affine(fused).generated for _ in range(3)]
    release.set()
    COMPILER.wait()
    assert not any(generated)
    assert run_affine(fused).generated


def test_old_code_is_freed_once_no_run_uses_it(jit, compilations, monkeypatch):
    monkeypatch.setattr(compiler, "MAX_KERNELS", 2)
    programs = [warmed()]
    run = run_affine(programs[0])
    programs += [warmed() for _ in range(3)]
    assert [bool(owner()) for _, owner in compilations] == [True, False, True, True]
    del run
    [(engine, _)] = machine_code._unused
    run_affine(programs[0])
    COMPILER.wait()
    assert engine.closed
    assert run_affine(programs[0]).generated


@pytest.mark.parametrize("error", [RuntimeError, ImportError])
def test_a_failure_is_logged_once_and_changes_no_result(jit, monkeypatch, caplog, error):
    def fail(*_):
        raise error("broken")

    monkeypatch.setattr(program, "COMPILER", Compiler())
    monkeypatch.setattr(program, "compile_loops", fail)
    for _ in range(3):
        assert not run_affine(warmed()).generated
    [logged] = caplog.records
    assert logged.exc_info[0] is error


SCRIPT = """
    import os, sys
    from asyncexec._fusion import compiler
    from tests.fusion.test_generated import *

    run_affine(affine())
    assert "llvmlite.binding" not in sys.modules
    compiler.WORK_TO_PAY = compiler.RUNS_TO_RECUR = 0
    old, waiting = warmed(), [affine() for _ in range(8)]
    for fused in waiting:
        run_affine(fused)
"""


def test_the_process_can_exit_while_compiling(jit):
    assert not run_script(SCRIPT).stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_while_compiling_keeps_old_code_and_makes_new(jit):
    run_script(
        SCRIPT
        + """
    child = os.fork()
    for fused in waiting:
        run_affine(fused)
    COMPILER.wait()
    assert all(run_affine(fused).generated for fused in [old, *waiting, warmed()])
    assert not child or os.waitpid(child, 0)[1] == 0
    """
    )
