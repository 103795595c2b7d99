"""Which llvmlite is used, and how LLVM is shared with other libraries."""

import os

import pytest

import asyncexec as ae
from asyncexec.__main__ import _print_info
from tests.support.harness import needs, on_x86, run


@pytest.mark.parametrize("version", ["0.45.1", "0.47.0", "0.9.0", "0+unknown"])
def test_an_old_llvmlite_is_not_used_and_info_says_why(make_executor, monkeypatch, capsys, version):
    monkeypatch.setattr(pytest.importorskip("llvmlite"), "__version__", version)
    reason = f"llvmlite {version} is installed, and 0.48 or later is needed"
    assert not make_executor()._runtime.settings.jit
    with pytest.raises(ImportError) as refusal:
        ae.Executor(jit=True)
    assert reason in str(refusal.value)
    _print_info()
    assert f"jit: no ({reason})" in capsys.readouterr().out


@pytest.mark.parametrize("version", ["0.48.0rc1", "0.100.0", "1.0.0"])
def test_a_new_llvmlite_is_used(make_executor, monkeypatch, version):
    monkeypatch.setattr(pytest.importorskip("llvmlite"), "__version__", version)
    assert make_executor()._runtime.settings.jit


@on_x86
@pytest.mark.parametrize("cpu", ["x86-64", "haswell", "skylake-avx512"])
def test_every_exact_operation_compiles_for_other_cpus(jit, cpu):
    """In a process of its own, since LLVM aborts on what it cannot compile."""
    run(f"""
        import llvmlite.binding as llvm
        from tests.fusion.test_generated import *
        from asyncexec._fusion.llvm_ir import module_text
        from asyncexec._fusion.stretches import gather_stretches

        llvm.get_host_cpu_name, llvm.get_host_cpu_features = lambda: {cpu!r}, llvm.targets.FeatureMap
        for dtype in KINDS:
            every = every_exact_instruction(special_values(dtype), special_values(dtype))
            lowered = Lowered([dtype, dtype], every.instructions, range(2, len(every.values)))
            varying = range(len(lowered.dtypes))
            [stretch] = gather_stretches(lowered, varying)
            assert machine_code.compile_loops(module_text({{"loop": stretch}}, lowered.dtypes, varying), ["loop"])
    """)


@needs("llvmlite")
@on_x86
def test_a_float_comparison_compiles_for_avx512(native):
    """Fails with llvmlite 0.45 to 0.47 (LLVM 20), and passes with 0.50. The code is compiled, and never run."""
    run("""
        import threading
        import llvmlite.binding as llvm
        import numpy as np
        import asyncexec as ae

        asked = threading.Event()
        llvm.get_host_cpu_name = lambda: asked.set() or "skylake-avx512"
        llvm.get_host_cpu_features = llvm.targets.FeatureMap
        llvm.ExecutionEngine.get_function_address = lambda engine, name: 0  # this CPU may lack the instructions

        with ae.Executor(jit=True):
            x = ae.asarray(np.linspace(-1, 1, 4_000_000))
            for _ in range(500):
                if not asked.is_set():
                    np.where(x > 0, x, 0.01 * x).resolve()
            assert asked.is_set(), "nothing was compiled"
            for thread in threading.enumerate():
                if "compiler" in thread.name:
                    thread.join()
    """)


@needs("numba")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_while_numba_compiles_is_not_held_up(native):
    """Numba's thread holds llvmlite's lock at the fork, so the child's compiler could wait for it for ever."""
    run("""
        import os, threading, time
        import llvmlite.binding as llvm
        import numba
        import numpy as np
        import asyncexec as ae

        inside, forked = threading.Event(), threading.Event()

        def pause():  # only makes the timing certain
            if threading.current_thread().name == "numba" and not inside.is_set():
                inside.set()
                forked.wait(2)

        llvm.ffi.register_lock_callback(pause, lambda: None)
        threading.Thread(target=numba.njit(lambda: 1), name="numba").start()
        inside.wait()
        if child := os.fork():
            forked.set()
            assert os.waitpid(child, 0)[1] == 0
        else:
            with ae.Executor(jit=True):
                x = ae.asarray(np.linspace(-1, 1, 4_000_000))
                for _ in range(100):
                    ((x * x + 1) * x - 2).resolve()
            start = time.monotonic()
            if not os.fork():
                os._exit(0)
            seconds = time.monotonic() - start
            print(f"a fork in the child took {seconds:.1f} s", flush=True)
            os._exit(seconds > 2)
    """)
