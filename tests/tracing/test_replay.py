"""A call among other work: cancellation, turns, limits and memory."""

import asyncio
import contextlib
import random
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu, Emulated
from tests.support.checks import assert_same_bits, check_invariants, fused_runs
from tests.support.marks import needs_block_loop, needs_prompt_frees
from tests.support.processes import run_script
from tests.support.stall import PATIENCE

LARGE = np.ones(2**18)


def same_spec(kernel, pure=True):
    return ae.op(kernel, infer=lambda x: x, pure=pure)


def endless(kind):
    """A loop without end that is under way on return."""
    started = threading.Event()
    signal = same_spec(lambda x: started.set() or x)

    def loop(body, x):
        return ae.while_loop(lambda x: x.sum() > -1, body, x)

    def code(x):
        if kind == "nested":
            return loop(lambda x: loop(lambda x: signal(x) + 1, x), x) + 1
        if kind == "impure":
            return loop(same_spec(lambda x: started.set() or x, pure=False), x)
        return loop(lambda x: x + 1, signal(x))

    handle = ae.function(code)(LARGE if kind == "large" else np.ones(2))
    assert started.wait(PATIENCE)
    return handle


KINDS = ["cheap", "large", "nested", "impure"]


def assert_idle(executor):
    ae.sync.drain(timeout=PATIENCE)
    ae.sync.drain(timeout=PATIENCE)  # for a kernel that was running when its loop ended
    check_invariants(executor)
    stats = executor.stats()
    assert stats.submitted == stats.completed + stats.failed + stats.cancelled + stats.dropped + stats.pending_nodes


@pytest.mark.parametrize("kind", KINDS)
def test_a_running_loop_lets_others_run_and_can_be_cancelled(use_executor, kind, caplog):
    executor = use_executor([Cpu(1)])
    handle = endless(kind)
    dependent = handle + 1
    for _ in range(20):
        assert ae.submit(lambda: 1).resolve(PATIENCE) == 1
        check_invariants(executor)
    assert handle.cancel()
    with pytest.raises(ae.NodeCancelledError):
        dependent.resolve(PATIENCE)
    assert_idle(executor)
    assert not caplog.records


@pytest.mark.parametrize("kind", KINDS)
async def test_a_timeout_ends_the_loop_of_its_group(executor, kind):
    with pytest.raises(TimeoutError), ae.group():
        handle = endless(kind)
        await asyncio.wait_for(handle, 0.01)
    with pytest.raises(ae.NodeCancelledError):
        await handle
    assert_idle(executor)


@pytest.mark.parametrize("kind", KINDS)
def test_closing_with_cancel_ends_a_loop(executor, kind, caplog):
    handle = endless(kind)
    executor.close(cancel=True)
    with pytest.raises(ae.NodeCancelledError):
        handle.resolve()
    assert executor.stats().pending_nodes == 0 and not caplog.records


@pytest.mark.parametrize("kind", KINDS[:-1])
def test_a_pure_loop_that_nobody_can_reach_is_dropped(executor, kind):
    endless(kind)
    assert_idle(executor)
    assert executor.stats().dropped > 0


def test_a_loop_that_another_request_needs_outlives_its_group(executor, stall):
    with pytest.raises(KeyError), ae.group():
        count = ae.while_loop(lambda i: i < 5, lambda i: stall(i, wait=False) + 1, 0)
        assert stall.started.wait(PATIENCE)
        needed = []
        thread = threading.Thread(target=Context().run, args=[lambda: needed.append(count * 2)])
        thread.start()
        thread.join()
        raise KeyError
    stall.release()
    assert needed[0].item() == 10


def test_a_cancelled_call_leaves_its_variables_as_they_were(executor, stall):
    variable = ae.Variable(0)

    def body(i):
        return stall(variable.assign_add(1), wait=False)

    handle = ae.while_loop(lambda i: i < 5, body, 0)
    assert stall.started.wait(PATIENCE) and handle.cancel()
    assert int(variable) == 0


@needs_prompt_frees
def test_a_cancelled_loop_frees_its_arrays(use_executor, no_gc, stall):
    executor = use_executor([Cpu(1), Emulated()])
    uploads = []
    spy = ae.op(lambda x: x, infer=lambda x: x, pure=True)
    spy.kernel("GPU")(lambda x: uploads.append(weakref.ref(x.base.base)) or x.sum() * x)
    handle = ae.while_loop(lambda x: x.any(), lambda x: stall(spy(LARGE) * x, wait=False), LARGE)
    assert stall.started.wait(PATIENCE)
    stall.release()
    while len(uploads) < 3:
        ae.submit(int).resolve(PATIENCE)
    assert handle.cancel()
    assert_idle(executor)
    assert uploads[0]() is None


def test_closing_finishes_a_loop(make_executor):
    with make_executor([Cpu(1), Emulated()]):
        count = ae.while_loop(lambda i: i < 100, lambda i: i + 1, 0)
    assert count.item() == 100


def test_exit_drops_a_pure_loop_and_finishes_an_impure_one():
    result = run_script("""
        import asyncexec as ae
        pure = ae.while_loop(lambda i: i >= 0, lambda i: i + 1, 0)
        last = ae.op(lambda i: (i == 299 and print("done"), i)[1], infer=lambda i: i)
        ae.while_loop(lambda i: i < 300, lambda i: last(i) + 1, 0)
    """)
    assert (result.stdout, result.stderr) == ("done\n", "")


def test_each_result_is_ready_on_its_own(executor, stall):
    slow, quick = ae.function(lambda x: (stall(x, wait=False), x + 1))(LARGE)
    assert_same_bits(quick.resolve(PATIENCE), LARGE + 1)
    check_invariants(executor)
    assert not slow.done()


def test_what_no_result_needs_does_not_run_or_hold_the_call_up(executor, stall):
    ran = []
    spy = same_spec(lambda x: ran.append(1) or x)
    f = ae.function(lambda x, unused: (spy(unused), spy(x), x + 1)[2])
    assert_same_bits(f(LARGE, stall()).resolve(PATIENCE), LARGE + 1)
    assert not ran


def test_calls_keep_their_order_and_their_priority(use_executor, stall):
    use_executor([Cpu(1)])
    order = []
    note = same_spec(lambda x: order.append(int(x)) or x)
    f = ae.function(lambda x: note(note(x)))
    stall()
    handles = [f(np.array(1)), note(np.array(2)), f(np.array(3))]
    with ae.group(priority=1):
        handles.append(f(np.array(4)))
    stall.release()
    ae.sync.wait(*handles)
    assert order == [4, 4, 1, 1, 2, 3, 3]


def test_the_node_limit_holds_inside_a_call(use_executor):
    executor = use_executor(max_pending_nodes=10, execution="queued")
    pending = []
    spy = same_spec(lambda x: pending.append(executor.stats().pending_nodes) or x)

    @ae.function
    def f(x):
        for _ in range(100):
            x = spy(x) + 1
        return x

    assert f(np.array(0)).item() == 100
    assert max(pending) <= 10


@pytest.mark.parametrize("limits", [{"max_pending_bytes": 1}, {"max_pending_nodes": 1}])
def test_the_smallest_limits_never_hang(use_executor, limits):
    executor = use_executor([Cpu(1), Emulated()], **limits)
    x = np.ones(100)

    @ae.function
    def f(x):
        return ae.while_loop(lambda x: x[0] < 5, lambda x: ae.cond(x.any(), lambda: x + np.ones(100), lambda: x), x)

    handles = [f(x) + x for _ in range(5)] + [ae.submit(lambda x: (f(x * 1) + x).resolve(), x)]
    for array in ae.sync.gather(*handles, timeout=PATIENCE):
        assert_same_bits(array, x * 6)
    assert_idle(executor)
    assert executor.stats().pending_bytes == 0


@pytest.mark.parametrize("kind", KINDS)
def test_an_old_loop_does_not_stall_later_work_over_the_byte_limit(use_executor, kind):
    executor = use_executor([Cpu(1)], max_pending_bytes=LARGE.nbytes * 3)
    handle = endless(kind)
    assert (ae.asarray(np.ones(4 * LARGE.size)) + 1).sum().resolve(PATIENCE) == 8 * LARGE.size
    assert handle.cancel()
    assert_idle(executor)


def test_calls_cancelled_at_any_moment_leave_the_others_right(use_executor, caplog):
    executor = use_executor([Cpu(2), Emulated()], max_pending_nodes=60, max_pending_bytes=4000)
    weight, calls = ae.asarray(np.ones(50)), ae.Variable(0)

    @ae.function
    def f(x):
        calls.assign_add(1)
        return ae.while_loop(lambda x: x[0] < 4, lambda x: ae.cond(x.any(), lambda: x + weight, lambda: x + 1), x)

    def client(seed):
        rng, finished = random.Random(seed), 0
        for _ in range(25):
            with contextlib.suppress(TimeoutError), ae.group(priority=rng.randrange(2)):
                assert_same_bits(f(np.zeros(50)).resolve(rng.choice([0, 0.001, 0.005, PATIENCE])), np.full(50, 4.0))
                finished += 1
            check_invariants(executor)
        return finished

    with ThreadPoolExecutor(4) as pool:
        finished = sum(pool.map(client, range(4)))
    assert 0 < finished <= int(calls) <= 100
    assert_idle(executor)
    assert not caplog.records


def test_what_waiting_calls_hold_counts_as_pending_bytes(executor, stall):
    pending = stall()
    handles = [ae.function(lambda x, y: x.sum() + y)(pending, LARGE), ae.cond(pending.any(), abs, abs, LARGE)]
    assert 2 * LARGE.nbytes <= executor.stats().pending_bytes < 3 * LARGE.nbytes
    assert not any(handle.done() for handle in handles)


def peak_bytes(call):
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("step", [np.sort, same_spec(lambda x: -x, pure=False)], ids=["built-in", "impure"])
@pytest.mark.parametrize("in_loop", [False, True])
@needs_prompt_frees
def test_intermediates_are_freed_after_their_last_use(executor, no_gc, step, in_loop):
    def chain(x):
        for _ in range(20):
            x = step(x)
        return x

    def loop(x):
        return ae.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, chain(s[1])), (0, x))[1]

    f, x = ae.function(loop if in_loop else chain), ae.asarray(LARGE)
    assert peak_bytes(lambda: f(x).resolve()) < 4.5 * LARGE.nbytes


@needs_block_loop
@needs_prompt_frees
def test_a_replay_fuses_as_eager_ops_do(use_executor, stall):
    use_executor([Cpu(1)])

    def code(x, call=lambda inner: inner):
        return np.sin(x) * call(lambda x: np.cos(x) + 1)(x)

    stall()
    with ae.profile() as profile:
        handles = [code(ae.asarray(LARGE)), ae.function(code)(LARGE, ae.function)]
        stall.release()
        ae.sync.wait(*handles)
        ae.sync.drain()
    assert fused_runs(profile) == [["sin", "cos", "add", "multiply"]] * 2


@pytest.mark.parametrize("execution", ["auto", "queued"])
@needs_prompt_frees
def test_a_loop_uses_constant_memory(use_executor, no_gc, execution):
    use_executor(execution=execution)
    turns = ae.Variable(0)

    def body(i):
        turns.assign_add(1)
        return ae.cond(i > 5, lambda: i + 1, lambda: 1 + i)

    f = ae.function(lambda limit: ae.while_loop(lambda i: i < limit, body, 0))
    # The least of three, since any other thread's allocations are traced too.
    short, long = (min(peak_bytes(lambda n=n: f(np.array(n)).resolve()) for _ in range(3)) for n in (50, 400))
    assert long < short + 10_000


@pytest.mark.parametrize("device", ["CPU:0", "GPU:0"])
def test_a_cancelled_call_changes_all_its_variables_or_none(use_executor, stall, device):
    use_executor([ae.devices.Cpu(2), ae.devices.Emulated()])
    source, target = ae.Variable(np.full(4, 10.0), device=device), ae.Variable(np.zeros(4), device="CPU:0")

    @ae.function
    def move(amount):
        left = source.assign_sub(amount)
        target.assign_add(stall(amount, wait=False))
        return left

    with contextlib.suppress(KeyError), ae.group():
        move(np.ones(4)).resolve(30)  # the first assignment has ended
        raise KeyError
    stall.release()
    assert (source.read().tolist(), target.read().tolist()) == ([10] * 4, [0] * 4)
    move(np.ones(4))
    assert (source.read().tolist(), target.read().tolist()) == ([9] * 4, [1] * 4)
