"""The lanes of CI. `nox -l` lists them, `nox -s NAME` runs one, and `.ci/run` runs all on two cores.

A lane that needs a build makes it in a copy of the checkout, so none touches the checkout's `.venv` or built modules.
"""

import os
import re
import shutil
import tempfile
from pathlib import Path

import nox

nox.options.default_venv_backend = "venv"
nox.options.error_on_missing_interpreters = True

ROOT = Path(__file__).parent
PROJECT = nox.project.load_toml(ROOT / "pyproject.toml")["project"]
REQUIRED, EXTRAS = PROJECT["dependencies"], PROJECT["optional-dependencies"]
OLDEST, NEWEST, FREE_THREADED = "3.11", "3.15", "3.14"

# Compiling takes minutes, so the lanes of one run share their builds through this folder.
SCRATCH = tempfile.TemporaryDirectory(prefix="asyncexec-")
TREES = Path(os.environ.get("ASYNCEXEC_CI_TREES", SCRATCH.name))

TEST_TOOLS = ["hypothesis", "ml_dtypes", "pytest", "pytest-asyncio", "pytest-timeout", "scipy", "trio"]
FEWER_PROGRAMS = {"FUSION_PROGRAMS": "40", "JIT_PROGRAMS": "150", "STATEMENT_PROGRAMS": "30"}
QUICK_BUILD = {"CFLAGS": "-O0"}
CORE_TESTS = ["tests/array", "tests/fusion", "tests/handle", "tests/jit", "tests/runtime"]


def enter_copy(session, source=ROOT, ignore=("*.so", "*.egg-info")):
    """A copy of the checkout becomes the working directory."""
    leftovers = shutil.ignore_patterns(
        ".*_cache", ".git", ".hypothesis", ".nox", ".venv", "__pycache__", "build", *ignore
    )
    session.chdir(shutil.copytree(source, TREES / session.name, ignore=leftovers))


def check_build(session, *, compiled):
    """A failed build installs the library uncompiled, and the tests of compiled code would then skip."""
    session.run("python", "-c", f"from asyncexec._base.ndarrays import COMPILED; assert COMPILED is {compiled}")


def enter_built_copy(session):
    """Reuses the build of `readme` if that lane has got so far. pip always builds against the newest NumPy."""
    if any(TREES.glob("readme/.venv/lib/*/site-packages/asyncexec-*.dist-info")):
        enter_copy(session, TREES / "readme", ignore=())
    else:
        enter_copy(session)
        session.install("--no-deps", "-e", ".")


def run_tests(session, *tests):
    selection = session.posargs or [*tests, "-k", "not test_a_very_long_chain"]
    session.run("python", "-m", "pytest", "-q", *selection, env=FEWER_PROGRAMS)


@nox.session(python=False)
def readme(session):
    """The whole test suite, by the README's command as it is written there."""
    [command] = re.findall(r"^.*\.venv/bin/pytest.*$", (ROOT / "README.md").read_text(), re.MULTILINE)
    enter_copy(session)
    # Some tests skip without PyTorch or the type checkers, which the README leaves out for their size.
    session.run("python3", "-m", "venv", ".venv")
    session.run(".venv/bin/pip", "install", "-q", "torch==2.13.0", *EXTRAS["lint"])
    session.run("bash", "-c", command)
    session.run("bash", "-c", ".venv/bin/python -m asyncexec info | grep -x 'compiled: yes'")


@nox.session
def lint(session):
    """ruff on all the code, and strict mypy and the order of the layers on the package."""
    session.install(*REQUIRED, "import-linter", "mypy", "ruff", "trio")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def docs(session):
    """Builds the manual into site/. A broken link or a malformed docstring fails it."""
    session.install(*EXTRAS["docs"])
    session.run("mkdocs", "build", "--strict")


@nox.session(python=NEWEST, venv_backend="micromamba")
def newest(session):
    """The newest Python and NumPy. These tests cover the code that reads bytecode, frames or NumPy's internals."""
    enter_copy(session)
    session.install("-e", ".[jit]", *TEST_TOOLS, env=QUICK_BUILD)
    check_build(session, compiled=True)
    run_tests(session, *CORE_TESTS, "tests/base", "tests/numpy", "tests/ops", "tests/tracing")


@nox.session(python=FREE_THREADED, venv_backend="micromamba", venv_params=["python-freethreading"])
def free_threaded(session):
    """Python without the interpreter lock, which no compiled module may turn on again."""
    enter_copy(session)
    session.install("-e", ".[jit]", *TEST_TOOLS, env=QUICK_BUILD)
    check_build(session, compiled=True)
    modules = [".".join(path.with_suffix("").parts) for path in Path("asyncexec").rglob("*.pyx")]
    session.run("python", "-c", f"import sys, {', '.join(modules)}; assert not sys._is_gil_enabled()")
    run_tests(session, *CORE_TESTS)


@nox.session(python=OLDEST)
def lowest(session):
    """The lowest version of each dependency that pyproject.toml allows."""
    enter_built_copy(session)
    session.install(*(name.replace(">=", "==") for name in REQUIRED + EXTRAS["dask"] + EXTRAS["jit"]), *TEST_TOOLS)
    check_build(session, compiled=True)
    users_of_anyio = ["tests/runtime/test_waits.py", "tests/serving/test_requests.py", "tests/serving/test_threads.py"]
    run_tests(session, "tests/fusion", "tests/jit", *users_of_anyio, "tests/devices/test_dask.py")


@nox.session
def uncompiled(session):
    """The library as it installs where there is no C compiler."""
    enter_copy(session)
    session.install(*REQUIRED, *EXTRAS["jit"], *TEST_TOOLS, "setuptools>=77")
    session.run("python", "-c", "import setuptools; setuptools.setup()", "-q", "egg_info")  # for the package's version
    check_build(session, compiled=False)
    run_tests(session, "tests/array", "tests/fusion", "tests/handle", "tests/jit", "tests/runtime/test_fused_run.py")


@nox.session(python=OLDEST)
def asan(session):
    """The native code under AddressSanitizer. It needs GCC on Linux."""
    enter_built_copy(session)
    session.install(*REQUIRED, *EXTRAS["jit"], *TEST_TOOLS, "cython", "setuptools")
    selection = session.posargs or ["-k", "not test_generated and not test_machine_code"]
    session.run(".ci/asan", *selection, env={**FEWER_PROGRAMS, "PYTHON": "python"}, external=True)
