"""Marks for tests that only some interpreters can pass."""

import sysconfig

import pytest

from asyncexec._fusion.block_loop import Kernel
from asyncexec._fusion.machine_code import why_unavailable

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))

needs_block_loop = pytest.mark.skipif(Kernel is None, reason="uncompiled, nothing is fused")
needs_native_loops = pytest.mark.skipif(
    Kernel is None or why_unavailable() is not None, reason="loops need the compiled library and llvmlite"
)
needs_prompt_frees = pytest.mark.skipif(
    FREE_THREADED,
    reason="free-threaded Python frees an object only when the thread that made it next runs",
)
