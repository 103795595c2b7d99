"""Every scope decorates every kind of function."""

import asyncio
import inspect

import anyio
import pytest

import asyncexec as ae
from asyncexec._placement.scope import current_scope, enter_scope
from tests.support.interruptions import each_point

COMPILED = not inspect.isfunction(enter_scope)

# How to make the scope, and how to tell that it is in force.
SCOPES = {
    "device": (lambda executor: ae.device("CPU:0"), lambda executor: bool(ae.current_device())),
    "policy": (lambda executor: ae.device_policy("warn"), lambda executor: current_scope().policy is not None),
    "no_blocking": (lambda executor: ae.no_blocking(), lambda executor: current_scope().forbids_blocking()),
    "group": (lambda executor: ae.group(), lambda executor: current_scope().group is not None),
    "activate": (lambda executor: executor.activate(), lambda executor: ae.current_executor() is executor),
}


@pytest.fixture(params=SCOPES)
def scope(request, executor, make_executor):
    other = make_executor()
    make, is_in_force = SCOPES[request.param]
    return make(other), lambda: is_in_force(other)


@pytest.mark.parametrize("backend", ["asyncio", "trio"])
def test_an_async_def(scope, backend):
    decorator, is_in_force = scope

    async def handler():
        await anyio.lowlevel.checkpoint()
        return is_in_force()

    async def main():
        decorated, behind_a_lambda = decorator(handler), decorator(lambda: handler())
        assert inspect.iscoroutinefunction(decorated)
        return await decorated(), await decorated(), await behind_a_lambda(), is_in_force()

    assert anyio.run(main, backend=backend) == (True, True, True, False)


def test_a_generator(scope):
    decorator, is_in_force = scope

    @decorator
    def items():
        assert (yield is_in_force()) == "sent"
        try:
            yield is_in_force()
        except KeyError:
            yield is_in_force()
        return "result"

    steps = items()
    seen = [next(steps), is_in_force(), steps.send("sent"), is_in_force(), steps.throw(KeyError()), is_in_force()]
    with pytest.raises(StopIteration, match="result"):
        next(steps)
    assert seen == [True, False] * 3 and not is_in_force()


def test_an_async_generator(scope):
    decorator, is_in_force = scope
    seen = []

    @decorator
    async def items():
        try:
            while True:
                await asyncio.sleep(0)
                yield is_in_force()
        finally:
            seen.append(is_in_force())

    async def main():
        steps = items()
        for _ in range(2):
            seen.extend([await anext(steps), is_in_force()])
        await steps.aclose()
        seen.append(is_in_force())

    asyncio.run(main())
    assert seen == [True, False] * 3


def test_a_generator_and_its_consumer_each_keep_their_own_scopes():
    @ae.device("CPU:0")
    def names():
        with ae.device("GPU:1"):
            yield ae.current_device()
            yield ae.current_device()
        yield ae.current_device()

    steps = names()
    first = next(steps)
    with ae.device("GPU:2"):
        seen = [first, *steps, ae.current_device()]
    assert [name[-5:] for name in seen] == ["GPU:1", "GPU:1", "CPU:0", "GPU:2"] and not ae.current_device()


def test_profile_covers_an_async_def(executor):
    @ae.profile()
    async def handler():
        await asyncio.sleep(0)
        return len(executor._runtime.profiles)

    assert asyncio.run(handler()) == 1 and not executor._runtime.profiles


@pytest.mark.skipif(not COMPILED, reason="uncompiled, a signal can arrive between any two statements")
@pytest.mark.parametrize("name", ["device", "policy", "no_blocking", "activate"])
def test_an_interrupt_never_leaves_a_scope_in_force(name, executor):
    before = current_scope()
    for point in each_point(KeyboardInterrupt):
        with point, SCOPES[name][0](executor):
            ae.current_device()
        assert current_scope() is before, point.where
