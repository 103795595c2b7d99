"""Timing rivals against each other on a noisy machine."""

import statistics
import time
from dataclasses import dataclass


@dataclass
class Row:
    """One line of the report. ``ratio`` is judged against ``at_least`` or ``at_most``, if either is set."""

    work: str
    ratio: float
    unit: str
    detail: str
    at_least: float | None = None
    at_most: float | None = None

    @property
    def target(self):
        if self.at_least is not None:
            return f"at least {self.at_least:g}"
        return "" if self.at_most is None else f"at most {self.at_most:g}"

    @property
    def met(self):
        above = self.at_least is None or self.ratio >= self.at_least
        return above and (self.at_most is None or self.ratio <= self.at_most)


def take_turns(sides, rounds=15, pause=0):
    """Median seconds for each of a dict of functions. They take turns, so that noise falls on all alike."""
    times = {name: [] for name in sides}
    for turn in range(rounds + 1):
        for name, side in sides.items():
            time.sleep(pause)
            start = time.perf_counter()
            side()
            if turn:  # the first round only warms up
                times[name].append(time.perf_counter() - start)
    return {name: statistics.median(samples) for name, samples in times.items()}


def show(seconds):
    """Text for a dict of durations."""
    return ", ".join(f"{name} {duration(value)}" for name, value in seconds.items())


def duration(seconds):
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.0009995 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"
