"""Turns LLVM's text into code for this CPU. Only the compiler's thread calls into LLVM."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

# Earlier ones have LLVM 20, which aborts the process on a comparison of floats for AVX-512.
OLDEST_LLVMLITE = "0.48"

_unused: list[tuple[Any, Any]] = []  # engines and their contexts


class _Owner:
    """The code lasts as long as this."""


class Loop(NamedTuple):
    address: int
    owner: _Owner


def why_unavailable() -> str | None:
    """Why no code can be generated with this installation, or None if it can. It does not load LLVM."""
    try:
        from llvmlite import __version__ as version
    except ImportError:
        return "llvmlite is not installed"
    if _release(version) < _release(OLDEST_LLVMLITE):
        return f"llvmlite {version} is installed, and {OLDEST_LLVMLITE} or later is needed"
    return None


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


def is_llvm_free(timeout: float) -> bool:
    """Whether llvmlite's one lock came free in time. Numba takes it too, and a fork copies it held."""
    binding = sys.modules.get("llvmlite.binding")
    if binding is None:
        return True
    if getattr(binding.__spec__, "_initializing", False):  # the same goes for the lock of its import
        return False
    lock = binding.ffi.lib._lock._lock
    if not lock.acquire(timeout=timeout):
        return False
    lock.release()
    return True


def _preload() -> None:
    """llvmlite loads its large library with the interpreter lock held, which would stall an event loop."""
    import ctypes

    import llvmlite.utils

    with contextlib.suppress(AttributeError, OSError, TypeError):  # no dlopen here
        path = os.path.join(llvmlite.__path__[0], "binding", llvmlite.utils.get_library_name())
        ctypes.CDLL(None).dlopen(os.fsencode(path), os.RTLD_NOW)


@functools.cache
def load_llvm() -> Any:
    _preload()
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.check_jit_execution()  # a security policy may forbid it, and the first call would then crash
    return llvm


@functools.cache
def _host_machines() -> Any:
    """Each call into LLVM gives up the interpreter lock, which can take 5 ms to get back, so these are made once."""
    llvm = load_llvm()
    create = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine
    return functools.partial(
        create, cpu=llvm.get_host_cpu_name(), features=llvm.get_host_cpu_features().flatten(), jit=True
    )


def warm_up() -> None:
    _host_machines()


def compile_loops(text: str, names: Sequence[str], simplifies: bool = False, is_draft: bool = False) -> list[Loop]:
    """The text is already vectorised. ``simplifies`` is for text that keeps its variables on the stack.

    A draft is slower code, which LLVM generates in a seventh of the time.
    """
    llvm = load_llvm()
    machine = _host_machines()(opt=0 if is_draft else 2)
    context = llvm.create_context()  # a shared one would only ever grow
    module = llvm.parse_assembly(text, context)
    module.verify()
    if simplifies:
        _simplify(llvm, module, machine, is_draft)
    engine = llvm.create_mcjit_compiler(module, machine)
    owner = _Owner()
    # Not freed on the spot: that takes llvmlite's lock, and whoever drops the last run must not wait for a compilation.
    weakref.finalize(owner, _unused.append, (engine, context)).atexit = False
    engine.finalize_object()
    loops = [Loop(engine.get_function_address(name), owner) for name in names]
    if not all(loop.address for loop in loops):
        raise RuntimeError("LLVM gave no code for a loop")
    return loops


def _simplify(llvm: Any, module: Any, machine: Any, is_draft: bool) -> None:
    """Loops over arrays are vectorised already, and unrolling would only lengthen the compilation."""
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    with llvm.create_pipeline_tuning_options(speed_level=2) as options:
        if not is_draft:
            options.loop_vectorization = options.slp_vectorization = False
            options.loop_unrolling = options.loop_interleaving = False
        with (
            llvm.create_pass_builder(machine, options) as builder,
            llvm.create_new_module_pass_manager() if is_draft else builder.getModulePassManager() as passes,
        ):
            if is_draft:
                passes.add_simplify_cfg_pass()
                passes.add_sroa_pass()
            passes.run(module, builder)


def free_unused() -> None:
    while _unused:
        engine, context = _unused.pop()
        engine.close()
        context.close()
