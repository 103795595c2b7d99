import itertools

import anyio
import numpy as np
import pytest

import asyncexec as ae
from asyncexec._runtime import loop_watch


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
@pytest.mark.parametrize(("gap", "turns", "warnings"), [(0.001, False, 1), (0.001, True, 0), (60, False, 1)])
def test_only_ops_that_keep_the_loop_from_turning_are_reported_once(monkeypatch, caplog, backend, gap, turns, warnings):
    now = [0.0]
    monkeypatch.setattr(loop_watch, "monotonic", lambda: now[0])
    monkeypatch.setattr(loop_watch, "_warned", set())

    async def main():
        for step in range(600):
            now[0] += gap
            loop_watch.note_inline_work()
            assert step > 10 or not caplog.records
            if (turns and step % 50 == 0) or step == 300:
                await anyio.wait_all_tasks_blocked()

    anyio.run(main, backend=backend)
    assert len(caplog.records) == warnings
    assert all(__file__ in message and "ae.to_thread" in message for message in caplog.messages)


@pytest.mark.parametrize("step", [lambda x: x + 1, np.cumsum], ids=["operator", "function"])
async def test_a_loop_of_cheap_ops_is_reported_unless_it_is_in_to_thread(executor, monkeypatch, caplog, step):
    monkeypatch.setattr(loop_watch, "monotonic", itertools.count(step=0.005).__next__)
    monkeypatch.setattr(loop_watch, "_warned", set())

    def work():
        x = ae.asarray(np.zeros(4))
        for _ in range(20_000):
            x = step(x)

    await ae.to_thread(work)
    assert not caplog.records
    work()
    [message] = caplog.messages
    assert __file__ in message and "ae.to_thread" in message


async def test_a_loop_of_short_waits_is_reported(executor, monkeypatch, caplog):
    monkeypatch.setattr(loop_watch, "monotonic", itertools.count(step=0.005).__next__)
    monkeypatch.setattr(loop_watch, "_warned", set())
    x = ae.asarray(np.ones(300_000))
    for _ in range(60):
        x = x * 0.5 + 1
        assert x[0] < 5
    assert [__file__ in message and "ae.to_thread" in message for message in caplog.messages] == [True]
