"""Each line in ``uses`` gives on handles what it gives on arrays, unless its comment says otherwise."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.timeout(300)
def test_no_use_of_an_array_does_worse_than_its_line_says():
    """In a process of its own, where SciPy has its default settings."""
    environment = {name: text for name, text in os.environ.items() if name != "SCIPY_ARRAY_API"}
    command = [sys.executable, "-m", "tests.support.uses"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2], env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(done.stdout.split()[0]) > 800, done.stdout
