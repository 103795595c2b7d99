import asyncio
import contextvars
import threading
from contextvars import Context

import numpy as np
import pytest
import trio

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import check_invariants, is_set_aside
from tests.support.marks import needs_prompt_frees


@pytest.fixture(autouse=True)
def one_worker(use_executor):
    executor = use_executor([Cpu(1)])
    yield executor
    check_invariants(executor)


def is_cancelled(handle):
    try:
        handle.resolve(30)
    except ae.NodeCancelledError:
        return True
    return False


def test_cancel_ends_a_node_and_its_dependents(stall):
    running = stall()
    first, sibling = running + 1, running + 2
    second = first * sibling
    assert not running.cancel()
    assert first.cancel()
    assert first.cancel()
    assert first.done()
    assert second.done()
    stall.release()
    assert [is_cancelled(h) for h in (running, first, sibling, second, second + 1)] == [False, True, False, True, True]
    assert not sibling.cancel()


async def test_a_timeout_cancels_the_requests_queue(one_worker, stall):
    ran = []
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.01):
            with ae.group():
                y = stall()
                for _ in range(500):
                    y = ae.submit(lambda y: ran.append(1) or y, y)
                await y
    assert one_worker.stats().pending_nodes == 1
    stall.release()
    assert await ae.submit(lambda: 5) == 5
    assert not ran


def test_a_trio_cancellation_cancels_the_group(stall):
    async def main():
        with trio.move_on_after(0.01), ae.group():
            y = stall() + 1
            await y
        return y

    assert is_set_aside(trio.run(main))


def test_a_normal_exit_cancels_nothing(stall):
    with ae.group():
        y = stall() + 1
    stall.release()
    assert not is_cancelled(y)


def test_what_a_live_node_outside_needs_is_spared(stall):
    running = stall()
    outside = []
    with pytest.raises(KeyError), ae.group():
        needed = running + 1
        shared, abandoned = needed + 1, needed + 2
        after = shared + 1
        thread = threading.Thread(target=Context().run, args=[lambda: outside.append(shared * 2) or abandoned * 2])
        thread.start()
        thread.join()
        raise KeyError
    assert [is_set_aside(h) for h in (needed, shared, abandoned, after)] == [False, False, True, True]
    stall.release()
    assert outside[0].tolist() == [6.0] * 4


def test_nested_groups(stall):
    running = stall()
    with pytest.raises(KeyError), ae.group():
        outer = running + 1
        with pytest.raises(KeyError), ae.group():
            inner = outer + 1
            raise KeyError
        assert is_set_aside(inner)
        assert not is_set_aside(outer)
        with ae.group():
            passed_on = running + 2
        raise KeyError
    assert is_set_aside(outer)
    assert is_set_aside(passed_on)


async def test_a_task_that_outlives_its_group_is_not_cancelled(stall):
    running = stall()

    async def straggler():
        return running + 1

    with pytest.raises(KeyError), ae.group():
        task = asyncio.create_task(straggler())
        raise KeyError
    y = await task
    stall.release()
    assert (await y).tolist() == [2.0] * 4


async def test_waiting_for_a_device_value_does_not_shield_it(use_executor, stall):
    use_executor([Cpu(1), Emulated()])
    with pytest.raises(TimeoutError), ae.group():
        y = stall() + 1
        await asyncio.wait_for(y, 0.01)
    assert is_set_aside(y)


def test_a_bad_priority_is_refused():
    with pytest.raises(TypeError, match="priority"), ae.group("high"):
        pass


@needs_prompt_frees
def test_unreachable_pure_work_is_dropped_unrun(one_worker, stall, caplog):
    ran = []
    pure = ae.op(lambda x: ran.append("pure") or 1 / 0, pure=True)
    impure = ae.op(lambda x: ran.append("impure") or x)
    running = stall()
    pure(pure(running) + 1)
    impure(running + 1)
    ae.submit(lambda x: ran.append("submit") or x, running)
    stall.release()
    ae.sync.drain()
    assert ran == ["impure", "submit"]
    assert one_worker.stats().dropped == 3
    assert not caplog.records


@pytest.mark.parametrize("ending", ["fail", "cancel", pytest.param("drop", marks=needs_prompt_frees), "finish"])
def test_a_very_long_chain_needs_no_recursion(use_executor, stall, ending):
    executor = use_executor([Cpu(1)], max_pending_nodes=200_000)
    first = y = ae.op(lambda x: x[9 if ending == "fail" else ...], infer=lambda x: x, pure=True)(stall())
    for _ in range(100_000):
        y = y + 1
    if ending == "cancel":
        first.cancel()
    elif ending == "drop":
        y = None
    stall.release()
    ae.sync.drain()
    stats = executor.stats()
    counts = {"fail": stats.failed, "cancel": stats.cancelled, "drop": stats.dropped, "finish": stats.completed}
    assert counts[ending] >= 100_000
    if ending == "fail":
        with pytest.raises(IndexError):
            y.resolve()
    elif ending == "finish":
        assert np.all(y.resolve() == 100_001)


def test_no_enclosing_group_cancels_shielded_ops(executor, stall):
    source = stall()
    with pytest.raises(KeyError), ae.group():
        needed, unneeded = source + 1, source + 2
        with ae.group(shield=True):
            kept = needed * 2
        with pytest.raises(KeyError), ae.group(shield=True):
            failed_itself = source + 3
            raise KeyError
        raise KeyError
    stall.release()
    assert kept.resolve().tolist() == [4] * 4
    assert is_set_aside(unneeded) and is_set_aside(failed_itself)


def test_closing_a_generator_inside_its_group_spares_the_consumers_ops(stall):
    def rows():
        with ae.group():
            yield 1

    source, generator = stall(), rows()
    next(generator)
    own = ae.submit(np.add, source, 1)
    generator.close()
    stall.release()
    assert own.tolist() == [2] * 4


async def first_completed(*handles):
    async for handle in ae.as_completed(handles):
        await handle


@pytest.mark.parametrize("wait", [ae.gather, ae.wait, first_completed])
@pytest.mark.parametrize("outside", [True, False])
async def test_cancellation_spares_all_that_a_task_outside_the_group_waits_for(executor, stall, wait, outside):
    source, context = stall(), contextvars.copy_context()
    with pytest.raises(KeyError), ae.group():
        first, second = ae.submit(np.add, source, 1), ae.submit(np.add, source, 2) * 2
        waiter = asyncio.create_task(wait(first, second), context=context if outside else None)
        await asyncio.sleep(0)
        raise KeyError
    stall.release()
    if outside:
        await waiter
        assert (await second).tolist() == [6] * 4
    else:
        with pytest.raises(ae.NodeCancelledError):
            await waiter
