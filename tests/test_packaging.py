"""Installed outside the checkout, from a wheel and from a git URL, the package is whole and the quick start runs."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.support.processes import ROOT

pytestmark = pytest.mark.timeout(600)  # pip fetches the build backend, and NumPy

FUSED_PROGRAM = """
import numpy as np, asyncexec as ae
x = np.linspace(0, 1, 2**21)
print((np.exp(ae.asarray(x) * 2) + 1).tobytes() == (np.exp(x * 2) + 1).tobytes())
"""


def run(*command, cwd):
    """Nothing of the checkout is in sight, nor of a git command that runs these tests from a hook."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHONPATH", "GIT_"))}
    result = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a repository of its own, so that what is not committed yet is tested too."""
    if not shutil.which("git"):
        pytest.skip("needs git")
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "asyncexec", folder / "asyncexec", ignore=shutil.ignore_patterns("*.so", "__pycache__"))
    for path in ROOT.iterdir():
        if path.is_file() and path.name != ".git":
            shutil.copy(path, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for command in ["init"], ["add", "."], ["commit", "--no-verify", "-m", "The working tree"]:
        run(*git, *command, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """An environment that gets only what the package itself declares."""
    folder = tmp_path_factory.mktemp("environment")
    venv.create(folder, with_pip=True, symlinks=os.name != "nt")
    return folder / ("Scripts" if sys.platform == "win32" else "bin") / "python"


def package_files(folder):
    return {path.relative_to(folder) for pattern in ("*.py", "py.typed") for path in folder.rglob(pattern)}


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_quick_start_runs_after_installing(repository, python, tmp_path, monkeypatch, source):
    """The wheel is built from the git URL too, so one compilation serves for both."""
    pip, url = [python, "-m", "pip", "--disable-pip-version-check"], f"git+{repository.as_uri()}"
    if source == "wheel":
        monkeypatch.setenv("CFLAGS", "-O0")  # which compiles sooner
        run(*pip, "wheel", "--no-deps", url, cwd=tmp_path)
        [wheel] = tmp_path.glob("asyncexec-*.whl")
        requirement = f"{wheel}[jit]"
    else:
        monkeypatch.setenv("CC", "false")  # as on a machine with no compiler
        requirement = f"asyncexec[jit] @ git+file://localhost{repository.as_uri().removeprefix('file://')}"
    run(*pip, "uninstall", "-y", "asyncexec", cwd=tmp_path)
    run(*pip, "install", "--no-compile", requirement, cwd=tmp_path)

    installed = Path(run(python, "-c", "import asyncexec; print(*asyncexec.__path__)", cwd=tmp_path).stdout.strip())
    assert installed.is_relative_to(python.parents[1])
    assert (installed / "py.typed").is_file()
    assert package_files(installed) == package_files(ROOT / "asyncexec")
    compiled = "compiled: yes" if source == "wheel" and shutil.which("cc") else "compiled: no"
    assert compiled in run(python, "-m", "asyncexec", "info", cwd=tmp_path).stdout.splitlines()
    assert run(python, "-c", FUSED_PROGRAM, cwd=tmp_path).stdout == "True\n"

    result = run(python, shutil.copy(ROOT / "docs" / "examples" / "quickstart.py", tmp_path), cwd=tmp_path)
    assert "The same bits: True" in result.stdout
    assert ("loop compiled" in result.stdout) == (compiled == "compiled: yes")
    assert not result.stderr
