"""Waiting on a Dask cluster without ever waiting for good.

A future that is pinned to a dead worker never ends, and some calls to a dead scheduler never return. So every wait
runs on the client's own loop, while the waiting thread keeps asking whether its workers are still there.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
from collections.abc import Awaitable, Callable
from typing import Any

from ..._base.errors import DeviceError

_POLL_SECONDS = 0.5
# A scheduler that is silent for this long fails the wait, though not the device.
_SILENCE_SECONDS = 10.0


class Link:
    def __init__(self, client: Any) -> None:
        self.client = client
        self._lost: set[str] = set()

    def workers(self) -> dict[str, Any]:
        workers: dict[str, Any] = self._ask(lambda: self.client.scheduler.identity(n_workers=-1))["workers"]
        return workers

    def wait(self, start: Callable[[], Awaitable[Any]], *addresses: str) -> Any:
        """The result of ``await start()``, which needs those workers. Any failure is a ``DeviceError``."""
        self._check_known(addresses)
        pending = self._start(start)
        try:
            while not concurrent.futures.wait([pending], _POLL_SECONDS).done:
                self._check(addresses)
            return pending.result()
        except DeviceError:
            pending.cancel()
            raise
        except Exception as error:
            self._check(addresses, error)
            raise DeviceError(f"Dask failed on the worker at {addresses[0]}: {error!r}") from error

    def _check(self, addresses: tuple[str, ...], cause: Exception | None = None) -> None:
        self._lost.update(set(addresses).difference(self._ask(lambda: self.client.scheduler.ncores())))
        self._check_known(addresses, cause)

    def _check_known(self, addresses: tuple[str, ...], cause: Exception | None = None) -> None:
        for address in self._lost.intersection(addresses):
            raise DeviceError(f"the Dask worker at {address} is lost, with all values that it held") from cause

    def _ask(self, question: Callable[[], Awaitable[Any]]) -> Any:
        pending = self._start(question)
        try:
            for _ in range(int(_SILENCE_SECONDS / _POLL_SECONDS)):
                if concurrent.futures.wait([pending], _POLL_SECONDS).done:
                    return pending.result()
                self._check_client()
            raise TimeoutError(f"no answer in {_SILENCE_SECONDS:g} s")
        except DeviceError:
            raise
        except Exception as error:
            raise DeviceError(f"the Dask scheduler is lost: {error!r}") from error
        finally:
            pending.cancel()

    def _check_client(self) -> None:
        if self.client.status != "running":
            raise DeviceError(f"the Dask scheduler is lost, or the client was closed: it is {self.client.status}")

    def _start(self, start: Callable[[], Awaitable[Any]]) -> concurrent.futures.Future[Any]:
        async def run() -> Any:
            return await start()

        self._check_client()
        coroutine = run()
        try:
            return asyncio.run_coroutine_threadsafe(coroutine, self.client.loop.asyncio_loop)
        except (RuntimeError, AttributeError) as error:  # the client closed just now
            coroutine.close()
            raise DeviceError("the Dask client was closed") from error
