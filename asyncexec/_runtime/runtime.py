"""The working parts of an executor: its scheduler, devices and threads."""

from __future__ import annotations

import contextlib
import functools
import itertools
import sys
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

from .._base.call_site import Site, site_text
from .._base.device_spec import Device, short_name
from .._base.errors import ExecutorClosedError, logger
from .._devices.interface import Backend, Driver
from .._fusion.buffers import BufferPool
from .._placement.policy import DevicePolicy
from .._scheduler import cancellation
from .._scheduler.budget import FREES_LATE, Budget
from .._scheduler.failure import Failure, release_frames
from .._scheduler.node import ENDED, Node, Value
from .._scheduler.ready_queue import ReadyQueue
from .._scheduler.scheduler import Hooks, Scheduler
from .._scheduler.signal import Waiters, wake_all
from .async_kernels import AsyncKernels
from .call_lock import CALL_LOCK, holds_call_lock, interrupted_callers
from .collector import may_hold_up_work
from .coordinator import Coordinator
from .kernel_call import Outcome
from .plan import DeviceState, Plan
from .pool import WorkerPool
from .records import NodeRecord
from .service import Service

T = TypeVar("T")

_MAX_PLANS = 8192
_MAX_POOLED_BYTES = 256 * 2**20

# Runtimes whose threads may be running. A dict is a set that other threads can copy while it changes.
live_runtimes: dict[Runtime, None] = {}


class Settings(NamedTuple):
    policy: DevicePolicy
    soft_placement: bool
    execution: str
    fuse: bool
    max_pending_nodes: int
    max_pending_bytes: int
    jit: bool


class Runtime:
    def __init__(self, executor: object, backends: Sequence[Backend], settings: Settings) -> None:
        self.backends = backends
        self.settings = settings
        self.fuses = settings.fuse
        self.plans: dict[Any, Plan] = {}
        # Those of users' ops, which must not outlive the op: its kernels may hold anything.
        self.user_plans: weakref.WeakKeyDictionary[Any, dict[Any, Plan]] = weakref.WeakKeyDictionary()
        self.buffers = BufferPool(min(_MAX_POOLED_BYTES, settings.max_pending_bytes // 4))
        self.is_blocking = settings.execution == "blocking"
        self.count_inline = itertools.count().__next__
        # For the ready path and its pacing, which only run where the interpreter lock guards these.
        self.ready_ops = 0
        self.forced_route = 0  # see ``dispatch.forced_route``
        self.unwatched_cost = 0.0
        self.fusable_cost = self.earlier_fusable_cost = 0.0
        self.cheap_nodes = 0
        self.passes_since_blas = 2**32

        # Guarded by CALL_LOCK.
        self.closed = False  # only kernels may still enqueue
        self.stopped = False  # nothing is pending, and nothing more is accepted
        self.forked = False  # this is a child process, where none of the threads exist
        self.successor: Runtime | None = None  # which stands in for it there
        self.profiles: tuple[list[NodeRecord], ...] = ()
        self.runs_inline = settings.execution != "queued"  # the hot path's one test: open, and not profiled
        # Bytes of snapshots that the budget may not have heard of yet. An estimate, so it needs no guard.
        self.unheard_bytes = 0

        # Guards the scheduler, the pools and the fields below. Never taken on the main thread, which gets signals.
        self.lock = threading.RLock()
        wakeup: SimpleQueue[object] = SimpleQueue()  # the coordinator's
        hooks = Hooks(self.post, wakeup.put, _publish_trace, _log_skipped_write)
        self.scheduler = Scheduler(Budget(settings.max_pending_nodes, settings.max_pending_bytes), hooks)
        self.copies = 0
        self.copied_bytes = 0
        self.inline_readings = 0  # reading ``count_inline`` advances it too
        self._stop_when_idle = False
        self.crowded_pools: set[WorkerPool] = set()  # those that may have held kernels back

        self.homes = self._make_places([backend._open() for backend in backends])
        self.host = self.homes[0]
        self.devices = tuple(home.device for home in self.homes)
        self.has_only_host = len(self.homes) == 1
        # With an accelerator every op has to be placed.
        self.has_ready_path = not FREES_LATE and all(device.device_type == "CPU" for device in self.devices)
        self.home_of = dict(zip(self.devices, self.homes, strict=True))
        self._device_pools = [pool for home in self.homes for pool in (home.pool, home.copy_pool) if pool]
        self.pools = list(self._device_pools)
        self.async_pool = WorkerPool(self, "CPU:0 async", 0)
        self._async_kernels = AsyncKernels(self, self.async_pool)
        self.coordinator = Coordinator(self, self.host.pool, executor, wakeup)
        self.service = Service(self.break_down)
        # These two belong to the layer that serves requests, which makes them when it first needs them.
        self.call_pool: Any = None
        self.forecast: Any = None

    def mark_live(self) -> None:
        live_runtimes[self] = None

    def start_threads(self) -> None:
        """If one cannot start, this stops the runtime, and raises RuntimeError."""
        has_coordinator = False
        try:
            self.service.start_thread(self._coordinate, "asyncexec coordinator")
            has_coordinator = True
            for pool in self._device_pools:
                for _ in range(pool.capacity):
                    pool.start_thread()
        except RuntimeError as error:
            self.break_down(error)
            if not has_coordinator:
                self.service.finish(self._clean_up)
            raise

    def _coordinate(self) -> None:
        try:
            if not self.coordinator.serve():
                return
        except Exception as error:
            self.break_down(error)
        self.service.finish(self._clean_up)

    def _clean_up(self) -> None:
        try:
            for home in self.homes:
                home.driver.close()
        finally:
            live_runtimes.pop(self, None)

    def try_to_rest(self) -> bool:
        """End the threads until the next call, if there is nothing for them to do."""
        with self.lock, CALL_LOCK:
            scheduler = self.scheduler
            has_nodes = scheduler.inbox or scheduler.pending or scheduler.aside.nodes
            if self.closed or has_nodes or scheduler.budget.line or scheduler.budget.calls:
                return False
            if self._async_kernels.is_starting or any(len(pool.idle) < pool.threads for pool in self._device_pools):
                return False
            for pool in self._device_pools:
                pool.dismiss()
            self._async_kernels.stop()
            self.coordinator.rest()
            live_runtimes.pop(self, None)
        return True

    def _make_places(self, drivers: Sequence[Driver]) -> list[DeviceState]:
        counts: Counter[Any] = Counter()
        homes = []
        for driver in drivers:
            spec = replace(driver.process, device_type=driver.device_type, device_index=None)
            index = counts[spec]
            counts[spec] += 1
            device = Device(replace(spec, device_index=index).to_string(), driver.device_type, index)
            name = short_name(device.name)
            copy_pool = WorkerPool(self, f"{name} copies", 1) if driver.owns_memory else None
            home = DeviceState(self, device, driver, WorkerPool(self, name, driver.workers), copy_pool)
            driver.free_kept_copies = functools.partial(_free_kept_copies, home)
            homes.append(home)
        return homes

    def queues(self) -> list[ReadyQueue]:
        held_back = [pool.held_back for pool in self._device_pools]
        return [pool.queue for pool in (*self.pools, self.async_pool)] + held_back

    def remember(self, key: Any, plan: Plan, plans: dict[Any, Plan] | None = None) -> None:
        plans = self.plans if plans is None else plans
        # Emptying a full cache costs the hot path nothing, and the plans in use are back within a few calls.
        if len(plans) >= _MAX_PLANS:
            plans.clear()
        plans[key] = plan

    def set_profiles(self, profiles: tuple[list[NodeRecord], ...]) -> None:
        """Call with CALL_LOCK held."""
        self.profiles = profiles
        self.runs_inline = self.settings.execution != "queued" and not self.closed and not profiles

    def closed_error(self) -> ExecutorClosedError:
        if self.forked:
            return ExecutorClosedError(
                "this value was pending, or off the host, when the process forked, and the executor that has it "
                "belongs to the parent process. Bring it to the host and wait for it before the fork, as with "
                "ae.sync.wait() or ae.sync.drain(), or compute it in the child."
            )
        return ExecutorClosedError("the executor is closed")

    def may_wait(self) -> bool:
        """False in a finaliser or signal handler whose wait might never end."""
        return not (holds_call_lock() or self.is_held_up() or may_hold_up_work())

    def is_held_up(self) -> bool:
        """No node can end before this code returns: it has interrupted a transition, or Python is shutting down."""
        return self.lock._is_owned() or sys.is_finalizing()  # type: ignore[attr-defined]

    def post(self, command: Callable[[], object]) -> bool:
        """Have ``command`` run under the lock, after all that was enqueued so far. False if the runtime has stopped."""
        with CALL_LOCK:
            if self.stopped:
                return False
            self.scheduler.inbox.append(command)
        self.coordinator.notify()
        return True

    def call(self, command: Callable[[], T]) -> T:
        """Like ``post``, but wait for the answer. That never takes as long as a kernel. Needs ``may_wait``."""
        self.free_admitted_values()
        return self._call(command)

    def free_admitted_values(self) -> None:
        """Admitting this thread's nodes leaves it their values to free. Only then do those count as pending bytes."""
        if FREES_LATE and self.scheduler.inbox and self.may_wait():
            self._call(lambda: None)

    def _call(self, command: Callable[[], T]) -> T:
        answers: SimpleQueue[tuple[Any, Exception | None]] = SimpleQueue()

        def answer() -> None:
            try:
                answers.put((command(), None))
            except Exception as error:
                answers.put((None, error))  # the runtime breaks down, and this wait must end with the others
                raise

        if not self.post(answer):
            return command()
        if threading.current_thread() is not threading.main_thread():  # it may be the coordinator itself
            with self.lock:
                self.scheduler.absorb()
                woken = self.wake_workers()
            wake_all(woken)
        result, failure = answers.get()
        if failure is not None:
            raise failure
        return result  # type: ignore[no-any-return]

    def tell(self, command: Callable[[], object]) -> None:
        """``call`` where that is safe, else ``post``."""
        if self.may_wait():
            self.call(command)
        else:
            self.post(command)

    def begin_close(self, cancel: Callable[[Scheduler], None] | None) -> None:
        def close() -> None:
            self._stop_when_idle = True
            self.scheduler.budget.wake_wanting_room(self.scheduler.woken)  # to learn that it is closed
            if cancel is not None:
                cancel(self.scheduler)

        with CALL_LOCK:
            self.closed, self.runs_inline = True, False
            self.post(close)

    # The methods below need the lock.

    def finish(self, nodes: Sequence[Node], outcomes: list[Outcome], worker: str, start: float, end: float) -> None:
        """End nodes that ran together. Empties ``outcomes``, so that the worker keeps no result alive."""
        scheduler = self.scheduler
        for node in nodes:
            node.run = None  # they can no longer be stopped
        for position in range(len(nodes)):
            node, outcome = nodes[position], outcomes[position]
            if node.state == ENDED:
                continue
            if node.group is not None:
                node.group.charge((end - start) / len(nodes))
            if node.record is not None:
                share = (end - start) / len(nodes)
                node.record.ran(worker, start + position * share, start + (position + 1) * share)
            if isinstance(outcome, Failure):
                release_frames(outcome.error)
                scheduler.abort(node, outcome)
                continue
            if node.plan.source is not None:
                self._count_copy(node, outcome[0])
            scheduler.complete(node, outcome)
        outcomes.clear()

    def _count_copy(self, node: Node, data: Any) -> None:
        plan: Plan = node.plan
        moved = data.nbytes if plan.pool is not plan.home.pool else 0
        self.copies += 1
        self.copied_bytes += moved
        if node.record is not None:
            node.record.nbytes = moved

    def wake_workers(self) -> list[Waiters] | None:
        """After transitions: wake the threads that now have work, and give the waiters to wake."""
        scheduler = self.scheduler
        # On free-threaded Python an admitted snapshot counts only once its caller has run again.
        if not (FREES_LATE and scheduler.pending):
            self.unheard_bytes = 0
        if self._stop_when_idle and not scheduler.pending and not scheduler.budget.calls:
            scheduler.resume_all()  # it must still resolve, and after this nothing could compute it
        for pool in self.pools:
            pool.notify_or_spawn()
        if scheduler.budget.bytes and scheduler.budget.bytes + self.buffers.nbytes > scheduler.budget.max_bytes:
            self.buffers.clear()
        if self.host.pool.in_long_kernels and self.coordinator.short_node() is not None:
            self.coordinator.notify()
        if self.crowded_pools:
            self._wake_crowded_pools()
        if self.async_pool.queue.size:
            self._async_kernels.start_ready()
        if self._stop_when_idle and not scheduler.pending and not scheduler.budget.calls:
            self._stop()
        woken = scheduler.woken
        if not woken:
            return None
        scheduler.woken = []
        return woken

    def _wake_crowded_pools(self) -> None:
        for pool in list(self.crowded_pools):
            if not pool.held_back.size:
                self.crowded_pools.remove(pool)
            elif pool.can_start_held_back():
                pool.notify()

    def _stop(self, at_once: bool = False) -> None:
        with CALL_LOCK:
            if not at_once and (self.scheduler.inbox or interrupted_callers):
                return  # the coordinator comes back here
            self.stopped, self._stop_when_idle = True, False
        budget = self.scheduler.budget
        budget.wake_wanting_room(self.scheduler.woken)
        for event in budget.line:
            event.fire(self.scheduler.woken)
        for pool in self.pools:
            for wakeup in pool.idle:
                wakeup.put(None)
        self.coordinator.notify()
        self._async_kernels.stop()
        self.plans.clear()
        self.user_plans.clear()
        self.buffers.give_back()

    def break_down(self, error: Exception) -> None:
        """One of the runtime's own threads has failed. End every wait with its error, since none could be served."""
        logger.critical("An executor stopped because of an internal error", exc_info=error)
        failure = Failure(error)
        failure.retrieved = True
        with self.lock, CALL_LOCK:
            scheduler = self.scheduler
            self.closed, self.runs_inline = True, False
            messages = [*scheduler.pending, *scheduler.aside.nodes, *scheduler.inbox]
            scheduler.inbox.clear()
            self._stop(at_once=True)
            for message in messages:
                if not isinstance(message, Node):
                    with contextlib.suppress(Exception):  # it may be about a node that was never admitted
                        message()
                    continue
                for cell in message.outputs:
                    cell.failure = failure
                    cell.fire(scheduler.woken)
            for _, barrier in scheduler.barriers:
                barrier.fire(scheduler.woken)
        wake_all(scheduler.woken)

    def cancel_value(self, value: Value) -> None:
        if (cell := value.pending_cell()) is not None:
            self.tell(lambda: cancellation.cancel_value(self.scheduler, cell))

    def cancel_view(self, base: Value, view_id: int) -> None:
        if (cell := base.pending_cell()) is not None:
            self.tell(lambda: cancellation.cancel_view(self.scheduler, cell, view_id))


def _publish_trace(node: Node, outcome: int) -> None:
    node.record.publish(outcome)


def _log_skipped_write(name: str, site: Site) -> None:
    logger.warning(
        "%s at %s was skipped, and its target is as it was. It needed the result of a traced call, of submit() or "
        "of an impure op, which was cancelled with its group.",
        name,
        site_text(site),
    )


def _free_kept_copies(home: DeviceState) -> None:
    with CALL_LOCK:
        for value in list(home.copied_values.values()):
            if value.copies is not None:
                value.copies.pop(home, None)
        home.copied_values.clear()
