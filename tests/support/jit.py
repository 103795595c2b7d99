"""Comparing a function under ``ae.jit`` with itself."""

import asyncexec as ae
from tests.support.harness import assert_same_under_jit


def explained(function, *arguments):
    """Checks that it does the same under jit, and gives what became of it."""
    assert_same_under_jit(function, *arguments)
    return ae.jit(function, wait=True).explain()  # twins are shared, so this knows of the calls above


def assert_all_native(function, *arguments):
    text = explained(function, *arguments)
    assert "loop compiled" in text and "not compiled" not in text and "leaves" not in text, text
