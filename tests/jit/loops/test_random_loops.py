"""Random programs with loops do under jit what they do without it."""

import os

from tests.support import loop_programs
from tests.support.marks import needs_native_loops

PROGRAMS = int(os.environ.get("JIT_PROGRAMS", 300))


@needs_native_loops
def test_random_programs_are_unchanged_and_most_run_natively(executor):
    native = sum(map(loop_programs.check, range(PROGRAMS)))
    print(f"{native} of {PROGRAMS} programs ran natively")
    assert native > PROGRAMS / 2
