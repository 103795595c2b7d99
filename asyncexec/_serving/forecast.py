"""Foreseeing that a request would be late, so that it is refused before it costs anything.

Requests of one name, or else from one line of code, are taken to be alike. What is learnt of each kind is the time that
the executor's threads spend on one, which leaves out whatever else its handler waits for. These are only estimates, so
threads share them with no lock.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any

from .._runtime.runtime import Runtime
from .._scheduler.group import Account

# A request that is forecast to use more of its time than this is too likely to be late, and its work to be wasted.
_MARGIN = 0.8
# Requests that are this many times larger give way to it.
_MUCH_LARGER = 8
_LEARNING_RATE = 0.15
_LEAST_STRETCH, _MOST_STRETCH = 0.5, 32.0
_MOST_KINDS = 1024
# Of a longer backlog only a sample is looked at.
_MOST_SEARCHED = 128


class RequestKind:
    __slots__ = ("cost",)

    def __init__(self, name: Hashable) -> None:
        self.cost: float | None = None


class Forecast:
    def __init__(self) -> None:
        self.kind_of: Callable[[Hashable], RequestKind] = functools.lru_cache(_MOST_KINDS)(RequestKind)
        self._usual_cost: float | None = None
        # How much longer work takes than if all the host's workers shared it: it may queue for one device or batch.
        self.stretch = 1.0

    def plain_seconds(self, runtime: Runtime, kind: RequestKind, priority: float, seconds_left: float) -> float:
        """How long a new request would take with the work ahead of it, before the stretch. Zero if that is no worry."""
        scheduler, workers, cost = runtime.scheduler, runtime.host.pool.capacity, self._cost(kind)
        # A request that has neither calls nor nodes is waiting for something else, and is in nobody's way.
        count = len(scheduler.budget.calls) + len(scheduler.members)
        at_most = (count * _MUCH_LARGER / workers + 1) * cost
        if at_most * 2 * self.stretch < _MARGIN * seconds_left:
            return 0.0
        return self._behind_others(runtime, cost, priority, count // _MOST_SEARCHED + 1)

    def _behind_others(self, runtime: Runtime, cost: float, priority: float, every: int) -> float:
        scheduler, workers = runtime.scheduler, runtime.host.pool.capacity
        work: list[Any] = [*scheduler.budget.calls.copy(), *scheduler.members.copy()][::every]
        rivals = {part.account.outermost() for part in work if part.account is not None and part.priority >= priority}
        ahead = [
            max(rival_cost - rival.busy_seconds(), rival_cost / _MUCH_LARGER)
            for rival in rivals
            if rival.kind is not None and (rival_cost := self._cost(rival.kind)) <= _MUCH_LARGER * cost
        ]
        # With a free worker it is always admitted, which is also how a cost that is too high gets corrected.
        return sum(ahead) * every / workers + cost if len(ahead) >= workers else 0.0

    def is_hopeless(self, plain_seconds: float, seconds_left: float) -> bool:
        return plain_seconds > 0 and plain_seconds * self.stretch > _MARGIN * seconds_left

    def learn_cost(self, account: Account, failed: bool) -> None:
        kind, busy = account.kind, account.busy_seconds()
        # Of a request that was cut short, it is known only that it costs at least so much.
        if not failed or busy > (kind.cost or 0.0):
            kind.cost = _towards(kind.cost, busy)
            self._usual_cost = _towards(self._usual_cost, busy)

    def learn_stretch(self, plain_seconds: float, seconds_left: float, elapsed: float, failed: bool) -> None:
        stretch = elapsed / plain_seconds
        # Time that a handler spends elsewhere looks like stretch too, so only lateness raises it.
        if elapsed > _MARGIN * seconds_left or (stretch < self.stretch and not failed):
            stretch = _towards(self.stretch, min(stretch, 3 * self.stretch))
            self.stretch = min(max(stretch, _LEAST_STRETCH), _MOST_STRETCH)

    def _cost(self, kind: RequestKind) -> float:
        return (self._usual_cost or 0.0) if kind.cost is None else kind.cost


def _towards(mean: float | None, sample: float) -> float:
    return sample if mean is None else mean + _LEARNING_RATE * (sample - mean)


def forecast_for(runtime: Runtime) -> Forecast:
    if runtime.forecast is None:
        runtime.forecast = Forecast()
    forecast: Forecast = runtime.forecast
    return forecast
