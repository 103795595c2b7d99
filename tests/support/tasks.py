"""For tests that run under both asyncio and trio."""

import anyio

from tests.support.stall import PATIENCE


async def until(condition):
    with anyio.fail_after(PATIENCE):
        while not condition():
            await anyio.sleep(0.001)


async def outcome(awaitable):
    """What it gives, or the exception that it raises."""
    try:
        return await awaitable
    except Exception as error:
        return error


async def start(tasks, awaitable, outcomes=None, key=None):
    """Run ``awaitable`` in a task, up to its first real wait. Gives the scope that cancels it."""
    scope = anyio.CancelScope()

    async def main():
        with scope:
            if outcomes is None:
                await awaitable
            else:
                outcomes[key] = await outcome(awaitable)

    tasks.start_soon(main)
    await anyio.wait_all_tasks_blocked()
    return scope
