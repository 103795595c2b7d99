import asyncio
import dataclasses
import inspect
import warnings
import weakref

import numpy as np
import pytest

import asyncexec as ae
from asyncexec.devices import Cpu
from tests.support.marks import needs_prompt_frees


def fail(error):
    raise error


def this_line():
    return f"{__file__}:{inspect.currentframe().f_back.f_lineno}"


def test_a_kernels_error_names_the_users_line(use_executor):
    for execution in ("auto", "queued"):
        use_executor(execution=execution)
        bad, line = np.take(ae.asarray(np.ones(3)), np.array([7])), this_line()
        y = bad
        for _ in range(50):
            y = y + 1
        with pytest.raises(IndexError) as caught:
            y.resolve()
        assert caught.value.__notes__ == [f"asyncexec: in take (node {bad.node_id}) on CPU:0, called at {line}"]


async def test_one_failing_request_spoils_no_other(executor):
    table = ae.asarray(np.arange(99.0))

    async def request(index):
        return await (table[ae.submit(lambda: [index])] * 2)

    results = await asyncio.gather(*map(request, range(100)), return_exceptions=True)
    assert [result.item() for result in results[:99]] == [2.0 * index for index in range(99)]
    assert isinstance(results[99], IndexError)


@needs_prompt_frees
def test_an_unretrieved_failure_is_logged_once_when_its_last_handle_goes(executor, caplog, no_gc):
    first = ae.submit(fail, KeyError("lost"))
    second = first + 1
    ae.sync.drain()
    del first
    assert not caplog.records
    del second
    [record] = caplog.records
    assert record.name == "asyncexec"
    assert record.exc_info[1].args == ("lost",)


def test_retrieved_failures_and_cancellations_are_not_logged(executor, stall, caplog, no_gc):
    failed = ae.submit(fail, KeyError())
    with pytest.raises(KeyError):
        (failed + 1).resolve()
    cancelled = stall() + 1
    cancelled.cancel()
    del failed, cancelled
    assert not caplog.records


class PickyError(Exception):
    __slots__ = ("code",)

    def __init__(self, *, code):
        super().__init__(f"code {code}")
        self.code, self.extra = code, [code]


@dataclasses.dataclass(frozen=True)
class FrozenError(Exception):
    code: int


@pytest.mark.parametrize(
    "make",
    [
        lambda: PickyError(code=3),
        lambda: FrozenError(3),
        lambda: FileNotFoundError(2, "gone", "name"),
        lambda: UnicodeDecodeError("utf-8", b"x", 0, 1, "why"),
        lambda: ExceptionGroup("several", [KeyError(1)]),
        lambda: np.exceptions.AxisError(3, 2),
        lambda: SystemExit(4),
        lambda: KeyboardInterrupt(),
    ],
)
def test_every_wait_raises_the_kernels_own_exception(use_executor, make):
    use_executor([Cpu(1)])
    error = make()
    handle = ae.submit(fail, error)
    caught = []
    for _ in range(3):
        try:
            handle.resolve()
        except type(error) as raised:
            caught.append(raised)
    assert caught[0] is error
    assert [(type(e), str(e), e.args, vars(e)) for e in caught] == [
        (type(error), str(error), error.args, vars(error))
    ] * 3
    assert getattr(caught[2], "code", None) == getattr(error, "code", None)
    assert ae.submit(lambda: 1).item() == 1  # the worker lives


@pytest.mark.parametrize("error", [StopIteration, StopAsyncIteration, GeneratorExit, asyncio.CancelledError])
async def test_control_flow_exceptions_become_runtime_errors(executor, error):
    async def in_coroutine():
        raise error

    for handle in (ae.submit(fail, error()), ae.submit(in_coroutine)):
        with pytest.raises(RuntimeError):
            await handle
        assert isinstance(handle.future().exception(), RuntimeError)


@pytest.mark.parametrize("size", [4, 2**18])
def test_errstate_at_the_call_applies(use_executor, stall, size):
    use_executor()
    for x in (ae.asarray(np.zeros(size)), stall(np.zeros(size))):
        with np.errstate(divide="raise"):
            raising = np.log(x) + 1
        with np.errstate(divide="ignore"):
            quiet = np.log(x) + 1
    stall.release()
    with pytest.raises(FloatingPointError, match="divide by zero encountered in log"):
        raising.resolve()
    with warnings.catch_warnings(action="error"):
        assert quiet.resolve()[0] == -np.inf


def test_a_failed_write_is_not_applied_twice(executor):
    x = ae.asarray(np.array([3e38, 1], np.float32))
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        x += np.array([3e38, 1], np.float32)
    assert x.tolist() == [np.inf, 2]


@pytest.mark.parametrize("execution", ["auto", "queued"])
@needs_prompt_frees
def test_a_failure_keeps_no_array_alive(use_executor, no_gc, execution):
    use_executor(execution=execution)

    def request(make_failure):
        array = np.ones(8)
        x = ae.asarray(array, copy=False)
        failed = make_failure(x)
        try:
            failed.resolve()
        except IndexError:
            return weakref.ref(array), failed

    for make_failure in (lambda x: x[np.array([9])], lambda x: ae.submit(lambda x: x[9], x)):
        input_alive, failed = request(make_failure)
        failure_alive = weakref.ref(failed._current())
        ae.sync.drain()
        assert input_alive() is None
        del failed
        assert failure_alive() is None


async def test_another_task_that_saw_the_same_exception_is_left_alone(executor):
    seen, resume = [], asyncio.Event()

    async def bystander():
        try:
            fail(KeyError())
        except KeyError as error:
            seen.append(error)
        await resume.wait()
        return "finished"

    task = asyncio.create_task(bystander())
    await asyncio.sleep(0)
    with pytest.raises(KeyError):
        await ae.submit(fail, seen[0])
    resume.set()
    assert await task == "finished"
