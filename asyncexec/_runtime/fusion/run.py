"""One fused run, shared by the workers of a device."""

from __future__ import annotations

import math
import threading
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..._devices.buffers import is_sole_owner
from ..._scheduler.failure import Failure
from ..._scheduler.node import Cell, Node
from ..._scheduler.runs import claim_run, is_needed_outside
from ..._scheduler.scheduler import Scheduler
from ..kernel_call import Outcome, failure_of, inherited_failure, run_node
from .blocks import Blocks, merge_axes
from .contention import GilContention
from .eligibility import fits
from .program import compile_run
from .scratch import scratch

if TYPE_CHECKING:
    from ..pool import WorkerPool

# A claimed node can no longer be cancelled, so a run is kept to a length that ends soon.
MAX_NODES = 48
# Each call of a ufunc hands over the interpreter lock, which costs more than missing the innermost caches does.
_BLOCK_BYTES = 2**20
_MIN_BLOCK_BYTES = 2**18
_SCRATCH_BYTES = 3 * 2**20  # for each worker
_ERROR_KINDS = {"divide": "divide", "overflow": "over", "underflow": "under", "invalid": "invalid"}


def claim_fused(scheduler: Scheduler, first: Node) -> FusedRun | None:
    """Needs the runtime's lock."""
    domain = first.plan.domain
    if not fits(first, domain):
        return None
    nodes = claim_run(scheduler, first, lambda node: fits(node, domain), MAX_NODES)
    members = set(nodes)
    kept = [is_needed_outside(node.outputs[0], members) for node in nodes]
    spent = [
        cell for node in nodes for cell in node.inputs if cell.node is None and not is_needed_outside(cell, members)
    ]
    return FusedRun(nodes, kept, spent, domain)


class _Complaints:
    """Takes NumPy's floating-point messages, which would otherwise be repeated for every block."""

    def __init__(self, found: dict[tuple[int, str], None]) -> None:
        self.found = found
        self.position = 0

    def write(self, message: str) -> None:
        self.found[self.position, message.removeprefix("Warning: ").strip()] = None


class FusedRun:
    def __init__(self, nodes: list[Node], kept: list[bool], spent: list[Cell], domain: tuple[int, ...]) -> None:
        self.nodes = nodes
        self._kept = kept
        self._spent = spent  # inputs that nobody reads afterwards
        self._domain = domain
        self._modes = [node.context.run(np.geterr) for node in nodes]
        self._complaints: dict[tuple[int, str], None] = {}
        self._error: BaseException | None = None
        self._overwrites_input = False
        self._may_grow = True
        self._idle = threading.Condition()  # guards ``_assistants``
        self._assistants = 0

    def lead(self, pool: WorkerPool) -> list[Outcome]:
        """Run blocks until none is left, and give each node's outcome."""
        try:
            results = self._prepare(pool.capacity)
        except MemoryError:
            return self._run_unfused()
        self._run_shared(pool)
        if self._blocks.paused and self._error is None:
            self._may_grow = False
            self._blocks.grow(pool.capacity, may_repeat=not self._overwrites_input)
            self._run_shared(pool)
        self._arrays.clear()
        if self._error is None:
            return self._outcomes(results)
        if self._overwrites_input:
            return [failure_of(self.nodes[0], self._error)] * len(self.nodes)
        return self._run_unfused()  # which tells whose error it is

    def _run_shared(self, pool: WorkerPool) -> None:
        if pool.capacity > 1 and self._blocks.count > 1:
            pool.share(self)
        self._run_blocks(pool, leading=True)
        pool.unshare(self)
        with self._idle:
            self._idle.wait_for(lambda: not self._assistants)

    def assist(self, pool: WorkerPool) -> None:
        """Run blocks until none is left, or the device has other work: that must not wait for a whole run."""
        with self._idle:
            self._assistants += 1
        try:
            if self._run_blocks(pool, leading=False):
                pool.unshare(self)
        finally:
            with self._idle:
                self._assistants -= 1
                self._idle.notify()

    def _prepare(self, workers: int) -> list[NDArray[Any] | None]:
        nodes, domain = self.nodes, self._domain
        reusable = self._reusable_input()
        self._program = program = compile_run(nodes, self._kept, domain)
        results: list[NDArray[Any] | None] = [None] * len(nodes)
        arrays, program.inputs = program.inputs, {}
        for register, (position, buffer) in program.outputs.items():
            if reusable is not None and position == len(nodes) - 1:
                result, self._overwrites_input = reusable, True
            else:
                result = np.empty(nodes[position].plan.types[0].shape, buffer.dtype)
            results[position] = result
            arrays[register] = result.reshape(*domain[:-1], 1) if buffer.per_row else result
        buffers = [*program.scratch.values(), *(buffer for _, buffer in program.outputs.values())]
        whole_rows = any(buffer.per_row for buffer in buffers)
        shape, views = merge_axes(domain, list(arrays.values()), whole_rows)
        self._arrays = dict(zip(arrays, views, strict=True))
        itemsize = max(4, *(buffer.dtype.itemsize for buffer in buffers))
        self._blocks = Blocks(shape, self._block_bytes(math.prod(shape) * itemsize, workers) // itemsize, whole_rows)
        return results

    def _block_bytes(self, total: int, workers: int) -> int:
        if len(self.nodes) == 1:  # nothing to keep in cache: blocks only share the work
            return max(_MIN_BLOCK_BYTES, total // (4 * workers))
        buffers = sum(not buffer.per_row for buffer in self._program.scratch.values())
        size = _BLOCK_BYTES
        while size > _MIN_BLOCK_BYTES and (size * buffers > _SCRATCH_BYTES or size * workers > total):
            size //= 2
        return size

    def _reusable_input(self) -> NDArray[Any] | None:
        """A buffer for the last step's result. By then every step has read that block of it."""
        plan = self.nodes[-1].plan
        if not plan.blockwise.in_place:
            return None
        for cell in self._spent:
            alike = (cell.data.shape, cell.data.dtype) == (plan.domain, plan.blockwise.dtype)
            if alike and cell.data.flags.c_contiguous and is_sole_owner([cell.data], 0, besides=1):
                array: NDArray[Any] = cell.data
                return array
        return None

    def _run_blocks(self, pool: WorkerPool, leading: bool) -> bool:
        """True if no block is left."""
        complaints = _Complaints(self._complaints)
        modes: Any = {
            kind: "log" if any(mode[kind] == "warn" for mode in self._modes) else "ignore" for kind in self._modes[0]
        }
        try:
            with np.errstate(call=complaints, **modes):
                return self._loop(pool, leading, complaints)
        except BaseException as error:
            self._error = error
            self._blocks.cancel()
            return True

    def _loop(self, pool: WorkerPool, leading: bool, complaints: _Complaints) -> bool:
        program, blocks, scheduler = self._program, self._blocks, pool.runtime.scheduler
        registers = list(program.registers)
        watch = GilContention()
        capacity = length = 0
        buffers: list[NDArray[Any]] = []
        while (block := blocks.take()) is not None:
            if block[1] - block[0] != length:
                length = block[1] - block[0]
                if length > capacity:
                    capacity = length
                    full, per_row = (length, *blocks.trailing), (length, *blocks.trailing[:-1], 1)
                    buffers = scratch.carve(
                        [(per_row if b.per_row else full, b.dtype) for b in program.scratch.values()]
                    )
                for register, array in zip(program.scratch, buffers, strict=True):
                    registers[register] = array[:length]
            for register, array in self._arrays.items():
                registers[register] = blocks.cut(array, block)
            for complaints.position, (run, operands, out) in enumerate(program.steps):
                if self._may_grow and (blocks.paused or watch.is_contended()):
                    blocks.pause(block)
                    return True
                run(*[registers[operand] for operand in operands], out=registers[out])
            if not leading and (pool.queue.size or scheduler.inbox):
                return False
        return True

    def _outcomes(self, results: list[NDArray[Any] | None]) -> list[Outcome]:
        failed: dict[Cell, Failure] = {}
        outcomes: list[Outcome] = []
        for position, node in enumerate(self.nodes):
            failure = inherited_failure(node, failed)
            if failure is None and self._complaints and (error := node.context.run(self._warn, position)):
                failure = failure_of(node, error)
            if failure is not None:
                failed[node.outputs[0]] = failure
            outcomes.append(failure or (results[position],))
        return outcomes

    def _warn(self, position: int) -> Exception | None:
        try:
            for culprit, message in self._complaints:
                if culprit == position and self._modes[position].get(_ERROR_KINDS[message.split()[0]]) == "warn":
                    warnings.warn(message, RuntimeWarning, stacklevel=1)
        except Exception as error:  # a filter made it an error
            return error
        return None

    def _run_unfused(self) -> list[Outcome]:
        failed: dict[Cell, Failure] = {}
        outcomes: list[Outcome] = []
        for node in self.nodes:
            outcome = inherited_failure(node, failed) or run_node(node)
            if isinstance(outcome, Failure):
                failed[node.outputs[0]] = outcome
            else:
                node.outputs[0].data = outcome[0]  # for the nodes after it; the cell is not settled yet
            outcomes.append(outcome)
        return outcomes
