"""The driver behind ``dask_workers``. A value is a Dask future that is pinned to the worker."""

from __future__ import annotations

import contextvars
import math
import pickle
import sys
from collections.abc import Sequence
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import NDArray

from ..._base.array_spec import DType, Result, Shape, is_string
from ..._base.call_site import Site, user_site, warn_at
from ..._base.device_spec import DeviceSpec
from ..._base.errors import DeviceError
from ..._base.op_def import Attrs, CustomKernel, OpDef
from ..cpu import CpuDriver
from ..in_order import all_failed
from ..interface import BatchCall, Driver, Earlier, Kernel
from . import worker
from .link import Link
from .worker import FloatError, Input, Pickled, RemoteCall, Report, Stored

# Dask remembers how each value was made, to make it again if a worker dies. It forgets that for what was made from
# scattered data. So a task's steps are scattered if they must not run twice, and now and then to bound that memory.
_MAX_LINEAGE = 32
_MAX_PAYLOAD_BYTES = 2**20

_PLAIN = (int, float, bool, complex, type(None), Earlier)
_ON_WORKER = CpuDriver(1)


class Remote:
    """An array on a worker. Dask frees it with the last reference to its future."""

    __slots__ = ("dtype", "future", "lineage", "nbytes", "shape")

    def __init__(self, future: Any, shape: Shape, dtype: DType, lineage: int = 0) -> None:
        self.future = future
        self.shape = shape
        self.dtype = dtype
        self.nbytes = math.prod(shape) * dtype.itemsize
        self.lineage = lineage  # how many tasks lead to it


class RemoteKernel:
    def __init__(self, driver: DaskDriver, op: OpDef, function: Kernel, on_host: frozenset[int]) -> None:
        self._driver = driver
        self._op = op
        self._function = function
        self._pickled: bytes | None = None
        self.on_host = on_host  # the results that belong in host memory

    def pickled(self) -> bytes:
        # What a user's function refers to may change from call to call.
        if self._pickled is None or self._op.custom is not None:
            self._pickled = cloudpickle.dumps(self._function)
        return self._pickled

    def __call__(self, *operands: Any) -> Any:
        """A batch of one call."""
        call = BatchCall(self._op, self, list(operands), [], contextvars.copy_context(), (), user_site())
        [outcome] = self._driver.run_batch([call])
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome[0] if self._op.outputs is None else outcome


class DaskDriver(Driver):
    batch_limit = 4096

    def __init__(self, client: Any, address: str, task: int, threads: int) -> None:
        self.process = DeviceSpec("worker", 0, task)
        self.workers = threads + 1  # one more, so that the worker computes while a task is on its way
        self._client = client
        self._address = address
        self._link = Link(client)
        self._pinned = {"workers": [address], "allow_other_workers": False, "pure": False}

    def can_hold(self, dtype: DType | None) -> bool:
        return True

    def kernel(self, op: OpDef, operands: Sequence[Any], results: Sequence[Result], attrs: Attrs) -> Kernel:
        on_host = frozenset(position for position, (_, dtype) in enumerate(results) if is_string(dtype))
        return RemoteKernel(self, op, _ON_WORKER.kernel(op, operands, results, dict(attrs)), on_host)

    def custom_kernel(self, kernel: CustomKernel) -> Kernel:
        op = OpDef("op", kernel.run, kernel.run, outputs=1, pure=False, custom={self.device_type: kernel})
        return RemoteKernel(self, op, _ON_WORKER.custom_kernel(kernel), kernel.host_outputs)

    def upload(self, array: NDArray[Any]) -> Remote:
        return Remote(self._link.wait(lambda: self._scatter(Stored(array)), self._address), array.shape, array.dtype)

    async def _scatter(self, item: Any) -> Any:
        [future] = await self._client.scatter([item], workers=[self._address], hash=False, asynchronous=True)
        return future

    def download(self, data: Remote) -> NDArray[Any]:
        return np.asarray(self._link.wait(lambda: self._gather(data.future), self._address).array)

    def _gather(self, future: Any) -> Any:
        return self._client.gather(future, asynchronous=True)

    def receive(self, data: Any, source: Driver) -> Any:
        if not isinstance(source, DaskDriver) or source._client is not self._client:
            return super().receive(data, source)

        async def copy() -> Any:
            # Under a key of its own. Otherwise the value would have a replica here, and Dask's memory manager might
            # drop the original.
            parcel = self._client.submit(worker.same, data.future, **source._pinned)
            future = self._client.submit(worker.same, parcel, **self._pinned)
            await self._gather(self._client.submit(callable, future, **self._pinned))  # only to wait
            return future

        future = self._link.wait(copy, self._address, source._address)
        return Remote(future, data.shape, data.dtype, data.lineage + 1)

    def make_exclusive(self, operands: list[Any], position: int) -> None:
        """The worker sees to that."""

    def run_batch(self, calls: Sequence[BatchCall]) -> list[Any]:
        inputs: dict[Remote, Input] = {}
        steps = [_step(call, inputs) for call in calls]
        lineage = 1 + max((data.lineage for data in inputs), default=0)
        try:
            payload = pickle.dumps(steps)
            if lineage > _MAX_LINEAGE or len(payload) > _MAX_PAYLOAD_BYTES or not all(call.op.pure for call in calls):
                lineage = 0
            reports, futures = self._link.wait(lambda: self._run(payload, list(inputs), not lineage), self._address)
        except Exception as error:
            return all_failed(len(calls), error)
        remaining = iter(futures)
        outcomes = [
            [spec and Remote(next(remaining), spec[0], spec[1], lineage) for spec in report.results]
            for report in reports
        ]
        return list(map(self._conclude, calls, reports, outcomes))

    async def _run(self, payload: bytes, inputs: list[Remote], scattered: bool) -> tuple[list[Report], list[Any]]:
        client, pinned = self._client, self._pinned
        steps = await self._scatter(payload) if scattered else payload
        outputs = client.submit(worker.run_steps, steps, *(data.future for data in inputs), **pinned)
        reports: list[Report] = pickle.loads(await self._gather(client.submit(worker.reports_of, outputs, **pinned)))
        # A future for each array, so that each is freed on its own.
        count = sum(spec is not None for report in reports for spec in report.results)
        return reports, client.map(worker.array_of, [outputs] * count, range(count), **pinned) if count else []

    def _conclude(self, call: BatchCall, report: Report, results: list[Any]) -> Any:
        try:
            if report.error is not None:
                error = pickle.loads(report.error)
                error.__cause__ = DeviceError(f"on the Dask worker at {self._address}:\n{report.trace.rstrip()}")
                return error
            for float_error in report.float_errors:
                call.context.run(_handle, float_error, call.site)
            for warning in report.warnings:
                call.context.run(warn_at, call.site, pickle.loads(warning))
            strings = (position for position, (_, dtype) in enumerate(call.results) if is_string(dtype))
            for position in call.kernel.on_host.union(strings):  # type: ignore[attr-defined]
                results[position] = results[position] and self.download(results[position])
        except Exception as error:
            return error
        return results


def _handle(error: FloatError, site: Site) -> None:
    """As NumPy does under the present ``np.errstate``."""
    handler: Any = np.geterrcall()
    if not isinstance(error, str):
        handler(*error)
        return
    text = error.removeprefix("Warning: ").strip()
    mode = next(mode for kind, mode in np.geterr().items() if text.startswith(kind))
    if mode == "warn":
        warn_at(site, text, RuntimeWarning)
    else:
        (handler if mode == "log" else sys.stderr).write(error)


def _step(call: BatchCall, inputs: dict[Remote, Input]) -> RemoteCall:
    def packed(item: Any) -> Any:
        if type(item) is Remote:
            return inputs.setdefault(item, Input(len(inputs)))
        return item if type(item) in _PLAIN else Pickled(cloudpickle.dumps(item))

    op, mutates = call.op, call.op.mutates
    try:
        kernel, operands = call.kernel.pickled(), list(map(packed, call.operands))  # type: ignore[attr-defined]
    except Exception as error:
        # It fails on the worker, in its turn, so that the calls that depend on it do not run.
        problem = f"{op.name} cannot be sent to a Dask worker, since it cannot be pickled: {error}"
        kernel, operands, mutates = pickle.dumps(worker.refuse), [problem], 0
    # All else is done here, where the program's filters and handler are.
    modes = {kind: "log" if mode in ("warn", "print") else mode for kind, mode in call.context.run(np.geterr).items()}
    return RemoteCall(
        op.name, kernel, op.custom is not None, op.outputs is None, mutates, operands, call.kept, modes, call.results
    )
