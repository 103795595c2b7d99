import _warnings
import gc
import os
import warnings
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import pytest

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.support.stall import Stall

# SciPy reads this when it is first imported.
os.environ.setdefault("SCIPY_ARRAY_API", "1")

MODES = ("auto", "queued", "blocking")


def pytest_sessionstart():
    """A built module shadows its source, so after an edit the tests would pass or fail on the old code."""
    for built in Path(ae.__file__).parent.rglob(f"*{EXTENSION_SUFFIXES[0]}"):
        name = built.name.partition(".")[0]
        native, typed = built.with_name(f"{name}.pyx"), built.with_name(f"{name}.pxd")
        sources = [built.with_name(f"{name}.py"), typed]
        if native.exists():
            sources = [native, *(part for part in built.parent.glob("*.pxi") if part.name in native.read_text())]
        if any(not source.exists() or source.stat().st_mtime > built.stat().st_mtime for source in sources):
            pytest.exit(f"{built} is older than its source. Run `pip install -e .` again, or delete that file.", 2)


@pytest.fixture(autouse=True)
def outside_catch_warnings(monkeypatch):
    """Pytest runs each test in such a block, where no op is put off. The tests must see what programs get."""
    monkeypatch.setattr(_warnings, "filters", warnings.filters)


@pytest.fixture
def make_executor():
    """Makes executors (on two host workers unless told otherwise), and closes them afterwards."""
    made = []

    def make(devices=None, **options):
        made.append(ae.Executor([Cpu(2)] if devices is None else devices, **options))
        return made[-1]

    yield make
    for executor in made:
        executor.close(cancel=True)


@pytest.fixture
def use_executor(make_executor):
    """Like ``make_executor``, and the executor becomes the default, so that every thread and task sees it."""

    def use(devices=None, **options):
        executor = make_executor(devices, **options)
        ae.set_default_executor(executor)
        return executor

    yield use
    ae.set_default_executor(None)


@pytest.fixture
def executor(use_executor):
    return use_executor()


@pytest.fixture(params=MODES)
def any_mode(request, use_executor):
    return use_executor(execution=request.param)


@pytest.fixture
def make_stall(make_executor):
    """Depends on ``make_executor`` so that stalls are released before the executors close."""
    stalls = []
    yield lambda: stalls.append(Stall()) or stalls[-1]
    for stall in stalls:
        stall.release()


@pytest.fixture
def stall(make_stall):
    return make_stall()


@pytest.fixture
def no_gc():
    gc.collect()
    gc.disable()
    yield
    gc.enable()
