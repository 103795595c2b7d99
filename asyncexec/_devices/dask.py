"""The workers of a Dask cluster. Importing this module does not import Dask."""

from __future__ import annotations

from typing import Any

from .._base.errors import DeviceError
from .._base.locks import IMPORTING
from .interface import Backend, Driver


class DaskWorker(Backend):
    def __init__(self, client: Any, address: str, task: int, threads: int) -> None:
        self._settings = (client, address, task, threads)

    def _open(self) -> Driver:
        with IMPORTING:
            from .remote.driver import DaskDriver

        return DaskDriver(*self._settings)

    def __repr__(self) -> str:
        return "<Dask worker {2} at {1}>".format(*self._settings)


def dask_workers(client: Any) -> list[Backend]:
    """Give a backend for each worker that a Dask cluster has now, in the order of the workers' names.

    A Dask cluster runs whatever code it is sent, so bind it only to a network that you trust.

    Args:
        client: A ``distributed.Client`` that was made without ``asynchronous=True``.

    Raises:
        DeviceError: The extra ``dask`` is not installed, or the cluster has no workers yet.
        TypeError: ``client`` is not such a client.
    """
    try:
        with IMPORTING:
            from distributed import Client

            from .remote.link import Link
    except ImportError as error:
        raise DeviceError(f"dask_workers needs distributed, which the extra 'dask' installs: {error}") from error

    if not isinstance(client, Client):
        raise TypeError(f"dask_workers takes a distributed.Client, not {client!r}")
    if client.asynchronous:
        raise TypeError("dask_workers takes a client with a thread of its own: make it without asynchronous=True")
    workers = Link(client).workers()
    if not workers:
        raise DeviceError("the Dask cluster has no workers yet. Call client.wait_for_workers(n) first.")

    def rank(address: str) -> tuple[int, str]:
        name = str(workers[address]["name"])
        return len(name), name  # 9 before 10

    ordered = sorted(workers, key=rank)
    return [DaskWorker(client, address, task, workers[address]["nthreads"]) for task, address in enumerate(ordered)]
