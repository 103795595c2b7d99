"""Decides which loop to compile, and when to give up on one."""

from __future__ import annotations

import ast
import enum
import functools
import math
import threading
from collections.abc import Callable
from time import perf_counter, sleep
from typing import Any

import numpy as np

from ..._base import thresholds
from ..._base.errors import logger
from ..._base.numpy_warnings import current_errstate, modes_of
from ..._base.thread_modes import has_users_allocator
from ..._fusion.compiler import COMPILER, Variant
from ..._fusion.machine_code import why_unavailable
from ..._placement.scope import current_scope
from ..._runtime.executor import current_runtime
from ..budget import BUDGET
from ..cancellation import check_cancelled
from ..registry import GAINS
from ..sites import Site
from . import native
from .outline import Outline
from .unit import Unit, build_unit

MAX_UNITS = 8  # for one loop
_TURNS_TO_TIME, _SECONDS_TO_TIME_A_TURN = 8, 1e-6
# A waiting thread misses the interpreter lock if NumPy frees it only for a moment, and then starts its 5 ms again.
_SECONDS_TO_HAND_OVER = 5e-5
_FLAG_BITS = {"divide": 1, "over": 2, "under": 4, "invalid": 8}

_resting: list[LoopSite] = []  # of those under ``wait``


class State(enum.Enum):
    COLD = enum.auto()
    TIMED = enum.auto()  # it has been hot, and its turns are being timed
    WANTED = enum.auto()  # its next turn has it compiled
    COMPILING = enum.auto()
    READY = enum.auto()
    RESTING = enum.auto()  # it is no use for now, and is tried again if it stays hot


class _Request(Variant):
    """Lets the compiler say that it has dropped a request, or the oldest code."""

    __slots__ = ("site",)

    def __init__(self, site: LoopSite) -> None:
        self.site: LoopSite | None = None
        super().__init__()
        self.site = site

    def reset(self) -> None:
        if self.site is not None:
            self.site.forget(self.kernel)
        super().reset()


class LoopSite(Site):
    __slots__ = ("__dict__", "is_bare", "rests")  # the twin tests the last two, to choose a copy of the loop

    def __init__(self, outline: Outline, sample_own_thread: Callable[[], None]) -> None:
        super().__init__([outline.loop])
        self._outline, self._sample_own_thread = outline, sample_own_thread
        self.gate = native.Gate(self, ignored_flags, check_cancelled, GAINS)
        self._reason = ""
        self._naps = 0
        self._last_turn, self.turn_seconds = -math.inf, math.inf
        self._become(State.COLD)
        self._report_after(thresholds.FIRST_REPORT)

    def _report_after(self, seconds: float) -> None:
        turn = thresholds.PYTHON_OPERATION * (self._outline.weight + 1)
        if self.is_light:
            turn = max(turn, self.turn_seconds - _SECONDS_TO_TIME_A_TURN)
        self.gate.turns_left, self.gate.turns_between = int(seconds / turn), int(thresholds.NEXT_REPORT / turn)

    def _become(self, state: State) -> None:
        self._samples = self._turns = self._misses = 0
        self.state, self.rests = state, state is State.RESTING
        self.gate.rests, self.is_bare = self.rests, False
        self.on = state in (State.TIMED, State.WANTED, State.READY) or (state is State.COMPILING and self.has_code)

    @property
    def has_code(self) -> bool:
        return any(unit.has_code for unit in self.gate.units)

    # For the sampler.

    def heat(self) -> None:
        self._samples += 1
        self._report_after(thresholds.NEXT_REPORT)
        if self.state is State.COLD:
            self._become(State.READY if self.wait else State.TIMED)
        elif self.state is State.TIMED:
            self._turns, self.turn_seconds = 0, self.turn_seconds * 1.1  # so that a change of pace is noticed
            self.on = True
        elif self.state is State.RESTING and self._samples > thresholds.SAMPLES_OF_REST * 4 ** min(self._naps - 1, 8):
            self.wake()

    def review(self) -> None:
        """After a sample has heated the sites on its line."""
        self.is_bare = self.rests and not self.wait and not any(site.may_gain() for site in self._outline.sites())

    def look_again(self) -> None:
        self.is_bare = False

    def may_gain(self) -> bool:
        return self.state not in (State.COLD, State.RESTING)

    @property
    def is_hot(self) -> bool:
        return self._samples >= thresholds.HOT_SAMPLES

    @property
    def is_light(self) -> bool:
        return self.turn_seconds < thresholds.LIGHT_TURN + thresholds.LIGHT_OPERATION * self._outline.weight

    def is_left_to_fusion(self) -> bool:
        return any(site.fuses_much for site in self._outline.sites())

    def want(self) -> None:
        if BUDGET.buy_unit(self._outline.calls):
            self._become(State.WANTED)

    def wake(self) -> None:
        self.gate.reset()
        self.gate.units[:] = [unit for unit in self.gate.units if unit.has_code]
        self._become(State.READY if self.gate.units else State.TIMED)

    # For the gate.

    def report(self) -> None:
        """It has taken many turns in Python since its last sample."""
        if self.state is State.COMPILING:
            sleep(_SECONDS_TO_HAND_OVER)
        else:
            self._sample_own_thread()

    def missed(self, arguments: tuple[Any, ...] | None) -> bool:
        """A turn has begun, and no unit takes its types. Gives whether there is a new unit to try."""
        if self.state is State.TIMED:
            now = perf_counter()
            self._last_turn, self.turn_seconds = now, min(self.turn_seconds, now - self._last_turn)
            self._turns += 1
            self.on = self._turns < _TURNS_TO_TIME
            return False
        self._misses += 1
        is_due = self.wait or self._misses > thresholds.MISSES_FOR_A_UNIT << min(self.gate.compilations, 12)
        if arguments is None:
            if self._misses > thresholds.MISSES_FOR_A_UNIT:
                self.rest("a variable that it may read has no value yet")
        elif isinstance(self._outline.loop, ast.For) and type(arguments[1]) is not native.Cursor:
            if not self.has_code:  # at once, since the compiler's thread would keep a generator from being closed
                self.rest(f"it goes through a {type(arguments[1]).__name__}")
        elif self.state is State.WANTED or (self.state is State.READY and is_due):
            return self._compile(arguments)
        return False

    def _compile(self, arguments: tuple[Any, ...]) -> bool:
        if self.wait and self.gate.compilations > 8 * MAX_UNITS:
            self.rest("its types keep changing")
            return False
        self._become(State.COMPILING)
        self.gate.compilations += 1
        built = threading.Lock()
        built.acquire()
        COMPILER.request(_Request(self), functools.partial(self._build, arguments, _may_generate(), built))
        if self.wait:
            COMPILER.wait()
        # The compiler needs the interpreter lock some thirty times, and a running loop keeps it waiting 5 ms for each.
        return self.wait or built.acquire(timeout=thresholds.COMPILERS_HEAD_START)

    def _build(self, arguments: tuple[Any, ...], may_generate: bool, built: threading.Lock) -> Any:
        try:
            return self._adopt(build_unit(self._outline, arguments, may_generate, is_draft=not self.wait))
        except BaseException:
            self.rest("the compiler failed")
            raise
        finally:
            built.release()

    def _adopt(self, unit: Unit | None) -> Unit | None:
        """Gives it back if it has code, which the compiler then counts."""
        if unit is None:
            self.refuse()
            return None
        self.gate.units[:] = [unit, *self.gate.units[: MAX_UNITS - 1]]
        self._become(State.READY)
        if unit.text:  # behind the drafts of other loops
            COMPILER.request(Variant(), functools.partial(unit.compile, is_draft=False))
        return unit if unit.has_code else None

    def refuse(self) -> None:
        """It could be compiled, but not with this installation or executor."""
        cause = why_unavailable() or "its executor was made with jit=False"
        reason = f"the extra `jit` would compile it, but {cause}"
        if reason != self._reason and not self.has_code:
            logger.warning("The loop at %s, stays Python: %s", self._outline.quote(self._outline.points[0] - 1), reason)
        self.rest(reason)

    def gave_up(self, unit: Any, point: int) -> None:
        """Entering it costs more than it saves."""
        self.rest(unit.why_left(point))

    def rest(self, reason: str) -> None:
        self._reason, self._naps = reason, self._naps + 1
        self._become(State.RESTING)
        if self.wait:
            _resting.append(self)

    def forget(self, unit: Any) -> None:
        self.gate.units[:] = [other for other in self.gate.units if other is not unit]
        if self.state is State.COMPILING and unit is None:
            self._become(State.READY)

    def explain(self) -> str | None:
        if self.state is State.RESTING:
            return f"loop not compiled: {self._reason}"
        if self.has_code:
            units = [unit for unit in self.gate.units if unit.has_code]
            notes = sorted({note for unit in units for note in unit.notes()})
            return "; ".join(["loop compiled", *(f"it leaves to Python at {note}" for note in notes)])
        if self.state is State.TIMED and self.is_hot and not self.is_light and self.turn_seconds < math.inf:
            return "loop not compiled: its turns are long, so little of their time goes to Python"
        return "loop being compiled" if self.state is State.COMPILING else None


def choose_loop(loops: list[LoopSite]) -> None:
    """``loops`` are running on one stack, the innermost first. An outer unit saves entries of an inner one."""
    if not loops or not (
        loops[0].has_code or (loops[0].state is State.TIMED and loops[0].is_hot and loops[0].is_light)
    ):
        return
    chosen = loops[0]
    if chosen.rests or chosen.is_left_to_fusion():
        return
    longest = thresholds.OUTER_TURN_OVER_NATIVE if chosen.has_code else thresholds.OUTER_TURN
    for outer in loops[1:]:
        if outer.state in (State.WANTED, State.COMPILING) and outer.turn_seconds < longest:
            return
        if outer.state is not State.TIMED or outer.turn_seconds > longest or outer.is_left_to_fusion():
            break
        chosen = outer
    if chosen.state is State.TIMED:
        chosen.want()


def wake_loops() -> None:
    """Under ``wait`` each call tries every loop again, so that what is compiled does not depend on earlier calls."""
    while _resting:
        try:
            site = _resting.pop()
        except IndexError:  # another thread was faster
            return
        site.gate.reset()
        site.gate.compilations = 0
        site._become(State.READY)


def _may_generate() -> bool:
    return current_runtime(current_scope()).settings.jit


def ignored_flags() -> int:
    """The floating-point flags that nobody wants to hear of, or -1 if native code must not run."""
    return _ignored_in(current_errstate()) if _may_generate() and not has_users_allocator() else -1


@functools.lru_cache(maxsize=64)
def _ignored_in(errstate: object) -> int:
    modes = modes_of(errstate)
    # An underflow cannot be told from a result alone. The buffer's size, a part of that state, decides a sum's order.
    if modes["under"] != "ignore" or np.getbufsize() != native.BUFFER_ELEMENTS:
        return -1
    return sum(bit for key, bit in _FLAG_BITS.items() if modes[key] == "ignore")
