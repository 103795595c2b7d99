import threading

import anyio
import pytest

from tests.support.stall import PATIENCE


@pytest.fixture(params=["asyncio", "trio"])
def run(request):
    """As a decorator, runs an async function at once, under each library in turn."""
    return lambda main: anyio.run(main, backend=request.param)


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
