"""What a sample of one thread's stack does: it heats the sites on its lines, and may have a loop compiled."""

from __future__ import annotations

from .._base.thresholds import NEXT_REPORT
from .budget import BUDGET
from .following import CallSite
from .loops.sites import LoopSite, choose_loop
from .registry import RUNNING, Twin
from .uninterrupted import read_own_stack

MAX_FRAMES = 200


def take_sample(lines: list[tuple[Twin, int]]) -> bool:
    """From the innermost frame outward. Gives whether a line was hot for the first time."""
    loops: list[LoopSite] = []
    callee_gains = is_news = False
    for twin, line in lines:
        is_news |= line not in twin.samples
        twin.samples[line] += 1
        sites = twin.sites_at(line)
        for site in sites:
            if callee_gains or not isinstance(site, CallSite):
                site.heat()
        loops += [site for site in reversed(sites) if isinstance(site, LoopSite)]
        callee_gains = twin.code is not None and (twin.wait or any(site.may_gain() for site in twin.sites))
        twin.gains = callee_gains
    choose_loop(loops)
    for loop in loops:
        loop.review()
    return is_news


def sample_own_thread() -> None:
    """For a loop that has taken many turns in Python since the sampler last saw it."""
    BUDGET.earn(NEXT_REPORT)
    stack = read_own_stack(MAX_FRAMES)
    take_sample([(twin, line) for code, line, _, _ in stack if line and (twin := RUNNING.get(id(code)))])
