"""Foreseeing that a request would be late, so that it is refused before it costs anything.

The requests that one line of code makes are taken to be alike. What is learnt of each line is the time that the
executor's threads spend on one, which leaves out whatever else its handler waits for.
"""

from __future__ import annotations

import weakref
from time import monotonic

from .._base.call_site import Site
from .._runtime.call_lock import CALL_LOCK
from .._runtime.runtime import Runtime
from .._scheduler.group import Group

# A request that is forecast to use more of its time than this is too likely to be late, and its work to be wasted.
_MARGIN = 0.8
# Requests that are this many times larger give way to it.
_MUCH_LARGER = 8
_LEARNING_RATE = 0.15
_LEAST_STRETCH, _MOST_STRETCH = 0.5, 32.0
_MOST_SITES = 1024


class _Kind:
    """The requests of one line of code."""

    def __init__(self) -> None:
        self.cost: float | None = None
        self.admitted: dict[Group, None] = {}


class Forecast:
    def __init__(self) -> None:
        self.kinds: dict[Site, _Kind] = {}
        self.usual_cost: float | None = None
        # How much longer work takes than if all the host's workers shared it: it may queue for one device or batch.
        self.stretch = 1.0

    def admission(self, runtime: Runtime, site: Site, group: Group, seconds_left: float) -> Admission:
        with CALL_LOCK:
            if site not in self.kinds and len(self.kinds) >= _MOST_SITES:
                self.kinds.clear()
            kind = self.kinds.get(site) or self.kinds.setdefault(site, _Kind())
            admission = Admission(self, kind, group, seconds_left)
            cost = self._cost(kind)
            rivals = [
                (self._cost(other), other)
                for other in self.kinds.values()
                if other.admitted and self._cost(other) <= _MUCH_LARGER * cost
            ]
            workers = runtime.host.pool.capacity
            at_most = sum(rival_cost * len(other.admitted) for rival_cost, other in rivals)
            if (at_most / workers + cost) * _MOST_STRETCH < seconds_left:
                return admission
            ahead = [
                max(rival_cost - rival.account.busy_seconds(), rival_cost / _MUCH_LARGER)
                for rival_cost, other in rivals
                for rival in list(other.admitted)
                # A request that is waiting for something else is in nobody's way.
                if rival.account is not None and (rival.account.calls or rival in runtime.scheduler.members)
                if rival.priority >= group.priority
            ]
        # With a free worker it is always admitted, which is also how a cost that is too high gets corrected.
        if len(ahead) >= workers:
            admission.plain_seconds = sum(ahead) / workers + cost
            admission.seconds = admission.plain_seconds * self.stretch
            admission.is_hopeless = admission.seconds > _MARGIN * seconds_left
        return admission

    def _cost(self, kind: _Kind) -> float:
        return (self.usual_cost or 0.0) if kind.cost is None else kind.cost


class Admission:
    def __init__(self, forecast: Forecast, kind: _Kind, group: Group, seconds_left: float) -> None:
        self._forecast, self._kind, self._group, self._seconds_left = forecast, kind, group, seconds_left
        self._began = 0.0
        self.is_hopeless = False
        self.seconds = self.plain_seconds = 0.0  # the forecast, with and without the stretch

    def begin(self) -> None:
        self._began = monotonic()
        with CALL_LOCK:
            self._kind.admitted[self._group] = None

    def end(self, failed: bool) -> None:
        forecast, kind, account = self._forecast, self._kind, self._group.account
        assert account is not None
        busy = account.busy_seconds()
        with CALL_LOCK:
            del kind.admitted[self._group]
            # Of a request that was cut short, it is known only that it costs at least so much.
            if not failed or busy > (kind.cost or 0.0):
                kind.cost = _towards(kind.cost, busy)
                forecast.usual_cost = _towards(forecast.usual_cost, busy)
            if not self.plain_seconds:
                return
            elapsed = monotonic() - self._began
            stretch = elapsed / self.plain_seconds
            # Time that a handler spends elsewhere looks like stretch too, so only lateness raises it.
            if elapsed > _MARGIN * self._seconds_left or (stretch < forecast.stretch and not failed):
                stretch = _towards(forecast.stretch, min(stretch, 3 * forecast.stretch))
                forecast.stretch = min(max(stretch, _LEAST_STRETCH), _MOST_STRETCH)


def _towards(mean: float | None, sample: float) -> float:
    return sample if mean is None else mean + _LEARNING_RATE * (sample - mean)


_forecasts: weakref.WeakKeyDictionary[Runtime, Forecast] = weakref.WeakKeyDictionary()


def forecast_for(runtime: Runtime) -> Forecast:
    return _forecasts.get(runtime) or _forecasts.setdefault(runtime, Forecast())
