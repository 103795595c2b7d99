"""Marks for tests that only some interpreters can pass."""

import sysconfig

import pytest

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))

needs_prompt_frees = pytest.mark.skipif(
    FREE_THREADED,
    reason="free-threaded Python frees an object only when the thread that made it next runs",
)
