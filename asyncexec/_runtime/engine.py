"""The working parts of an executor: its scheduler, devices and threads."""

from __future__ import annotations

import functools
import itertools
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from queue import SimpleQueue
from typing import Any, TypeVar

from .._backends.interface import Driver
from .._core import cancellation
from .._core.budget import Budget
from .._core.failure import Failure, release_frames
from .._core.node import Node, Value
from .._core.scheduler import Scheduler
from .._core.signal import Waiters, wake_all
from .._placement.policy import DevicePolicy
from .._vocabulary.device_spec import Device, short_name
from .._vocabulary.errors import ExecutorClosedError, logger
from .clerk import Clerk
from .gate import GATE, holds_gate
from .kernel_call import Outcome
from .lane import Lane
from .plan import Place, Plan
from .service import Service
from .trace import Trace

T = TypeVar("T")

_MAX_PLANS = 8192


@dataclass(frozen=True)
class Settings:
    policy: DevicePolicy
    soft_placement: bool
    execution: str
    fuse: bool
    max_pending_nodes: int
    max_pending_bytes: int


class Engine:
    def __init__(self, executor: Any, drivers: Sequence[Driver], settings: Settings) -> None:
        self.executor = executor
        self.settings = settings
        self.plans: dict[Any, Plan] = {}
        self.count_inline = itertools.count().__next__

        # Guarded by GATE.
        self.closed = False  # only kernels may still enqueue
        self.stopped = False  # nothing is pending, and nothing more is accepted
        self.forked = False  # this is a child process, where none of the threads exist
        self.profiles: tuple[list[Trace], ...] = ()
        self.runs_inline = settings.execution != "queued"  # the hot path's one test: open, and not profiled
        # Bytes of snapshots that the budget may not have heard of yet. An estimate, so it needs no guard.
        self.unheard_bytes = 0

        # Guards the scheduler, the lanes and the fields below. Never taken on the main thread, which gets signals.
        self.lock = threading.RLock()
        self.scheduler = Scheduler(Budget(settings.max_pending_nodes, settings.max_pending_bytes), _publish_trace)
        self.copies = 0
        self.copied_bytes = 0
        self.inline_readings = 0  # reading ``count_inline`` advances it too
        self._stop_when_idle = False

        self.places = self._make_places(drivers)
        self.host = self.places[0]
        self.devices = tuple(place.device for place in self.places)
        self.place_of = dict(zip(self.devices, self.places, strict=True))
        self.lanes = [lane for place in self.places for lane in (place.lane, place.copy_lane) if lane]
        self.async_lane = Lane(self, "CPU:0 async", 0)
        self.clerk = Clerk(self)
        self.service = Service(self)

    def _make_places(self, drivers: Sequence[Driver]) -> list[Place]:
        counts: Counter[Any] = Counter()
        places = []
        for driver in drivers:
            spec = replace(driver.process, device_type=driver.device_type, device_index=None)
            index = counts[spec]
            counts[spec] += 1
            device = Device(replace(spec, device_index=index).to_string(), driver.device_type, index)
            name = short_name(device.name)
            copy_lane = Lane(self, f"{name} copies", 1) if driver.owns_memory else None
            place = Place(self, device, driver, Lane(self, name, driver.workers), copy_lane)
            driver.free_kept_copies = functools.partial(_free_kept_copies, place)
            places.append(place)
        return places

    def remember(self, key: Any, plan: Plan) -> None:
        # Emptying a full cache costs the hot path nothing, and the plans in use are back within a few calls.
        if len(self.plans) >= _MAX_PLANS:
            self.plans.clear()
        self.plans[key] = plan

    def set_profiles(self, profiles: tuple[list[Trace], ...]) -> None:
        """Call with GATE held."""
        self.profiles = profiles
        self.runs_inline = self.settings.execution != "queued" and not self.closed and not profiles

    def closed_error(self) -> ExecutorClosedError:
        if self.forked:
            return ExecutorClosedError("the handle's executor belongs to the parent process, and does not survive fork")
        return ExecutorClosedError("the executor is closed")

    def may_wait(self) -> bool:
        """False in a finaliser or signal handler that has interrupted this thread inside one of the locks."""
        return not (holds_gate() or self.lock._is_owned())  # type: ignore[attr-defined]

    def post(self, command: Callable[[], object]) -> bool:
        """Have ``command`` run under the lock, after all that was enqueued so far. False if the engine has stopped."""
        with GATE:
            if self.stopped:
                return False
            self.scheduler.inbox.append(command)
        self.clerk.ring()
        return True

    def call(self, command: Callable[[], T]) -> T:
        """Like ``post``, but wait for the answer. That never takes as long as a kernel. Needs ``may_wait``."""
        answers: SimpleQueue[T] = SimpleQueue()
        if not self.post(lambda: answers.put(command())):
            return command()
        if threading.current_thread() is not threading.main_thread():  # it may be the clerk itself
            with self.lock:
                self.scheduler.absorb()
                woken = self.stir()
            wake_all(woken)
        return answers.get()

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

        with GATE:
            self.closed, self.runs_inline = True, False
            self.post(close)

    # The methods below need the lock.

    def finish(self, nodes: Sequence[Node], outcomes: list[Outcome], worker: str, start: float, end: float) -> None:
        """End nodes that ran together. Empties ``outcomes``, so that the worker keeps no result alive."""
        scheduler = self.scheduler
        for position, node in enumerate(nodes):
            outcome = outcomes[position]
            if node.trace is not None:
                share = (end - start) / len(nodes)
                node.trace.ran(worker, start + position * share, start + (position + 1) * share)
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
        moved = data.nbytes if plan.lane is not plan.place.lane else 0
        self.copies += 1
        self.copied_bytes += moved
        if node.trace is not None:
            node.trace.nbytes = moved

    def stir(self) -> list[Waiters] | None:
        """After transitions: rouse the threads that now have work, and give the waiters to wake."""
        scheduler = self.scheduler
        self.unheard_bytes = 0
        for lane in self.lanes:
            if lane.idle and ((lane.queue.size and scheduler.can_start(lane.queue)) or lane.shared_runs):
                lane.ring()
        if self.host.lane.in_long_kernels and self.clerk.short_node() is not None:
            self.clerk.ring()
        while self.async_lane.queue.size and (node := scheduler.start_next(self.async_lane.queue)):
            self.service.start_kernel(node)
        if self._stop_when_idle and not scheduler.pending:
            self._stop()
        woken = scheduler.woken
        if not woken:
            return None
        scheduler.woken = []
        return woken

    def _stop(self) -> None:
        with GATE:
            if self.scheduler.inbox:
                return  # whoever absorbs it comes back here
            self.stopped, self._stop_when_idle = True, False
        budget = self.scheduler.budget
        budget.wake_wanting_room(self.scheduler.woken)
        for event in budget.line:
            event.fire(self.scheduler.woken)
        for lane in self.lanes:
            for bell in lane.idle:
                bell.put(None)
        self.clerk.ring()
        self.service.stop()
        self.plans.clear()

    def break_down(self, error: Exception) -> None:
        """One of the engine's own threads has failed. End every wait with its error, since none could be served."""
        logger.critical("An executor stopped because of an internal error", exc_info=error)
        failure = Failure(error)
        failure.retrieved = True
        with self.lock, GATE:
            scheduler = self.scheduler
            self.closed, self.runs_inline = True, False
            messages = [*scheduler.pending, *scheduler.inbox]
            scheduler.inbox.clear()
            self._stop()
            for message in messages:
                if not isinstance(message, Node):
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


def _publish_trace(node: Node, outcome: int) -> None:
    node.trace.publish(outcome)


def _free_kept_copies(place: Place) -> None:
    with GATE:
        for value in list(place.copied_values.values()):
            if value.copies is not None:
                value.copies.pop(place, None)
        place.copied_values.clear()
