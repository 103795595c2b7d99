import threading

import anyio
import pytest

from asyncexec._serving import slots
from tests.support.stall import PATIENCE


@pytest.fixture(params=["asyncio", "trio"])
def run(request):
    """As a decorator, runs an async function at once, under each library in turn."""
    return lambda main: anyio.run(main, backend=request.param)


@pytest.fixture
def no_rescue(monkeypatch):
    """Waiting long never lets a call begin, so one that begins had a slot."""
    monkeypatch.setattr(slots, "_BLOCKED_SECONDS", 600)
    monkeypatch.setattr(slots, "_TURN_SECONDS", 600)


@pytest.fixture
def nothing_is_long(monkeypatch):
    """However slow the machine, no call is passed for its length."""
    monkeypatch.setattr(slots, "_LONG_SECONDS", 600)


class Gate:
    """A function that blocks its thread, by means that asyncexec cannot see, until the test opens it."""

    def __init__(self):
        self.reached, self._open = threading.Event(), threading.Event()

    def __call__(self, result=None):
        self.reached.set()
        assert self._open.wait(PATIENCE), "the test never opened its gate"
        return result

    def open(self):
        self._open.set()


@pytest.fixture
def gate(make_executor):
    """Depends on ``make_executor`` so that it opens before the executors close."""
    gate = Gate()
    yield gate
    gate.open()
