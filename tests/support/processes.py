"""Running a script in a real interpreter."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[2]


def environment(**extra):
    """This process's environment, in which the checkout can be imported."""
    return {**os.environ, "PYTHONPATH": str(ROOT), **extra}


def run_python(*arguments, timeout=90, **extra_environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=timeout, env=environment(**extra_environment)
    )


def run_script(code, **options):
    """Run source text, and give its output. It must succeed."""
    result = run_python("-c", textwrap.dedent(code), **options)
    assert result.returncode == 0, result.stderr
    return result
