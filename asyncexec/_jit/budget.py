"""Making a twin or a unit takes milliseconds under the interpreter lock, so it gets only a part of the program's time.

That part starts small and grows. A program that soon ends then loses little, and one that goes on gains soon.
"""

from __future__ import annotations

from types import CodeType
from typing import Any

from .source import text_length

_FIRST_SHARE, _MOST_SHARE = 0.05, 0.35  # of the time that twins have been seen to run. It grows by 1 in a second.
_ADVANCE = 0.004  # seconds, for the callees of a first call
_SECONDS_FOR_A_CHARACTER = 3e-7  # to parse and compile a file
_SECONDS_FOR_A_BYTE = 1e-5  # to rewrite bytecode
_SECONDS_FOR_A_UNIT, _SECONDS_FOR_A_CALL, _MOST_SECONDS = 0.003, 0.004, 0.03  # a call may have to be inlined


class Budget:
    """Racing threads may lose a little of it, which does no harm."""

    def __init__(self) -> None:
        self.seconds, self._share = _ADVANCE, _FIRST_SHARE
        self._files: set[str] = set()  # whose parsing has been paid for

    def earn(self, seconds: float) -> None:
        self.seconds = min(self.seconds + self._share * seconds, 1)
        self._share = min(self._share + seconds, _MOST_SHARE)

    def spend(self, seconds: float) -> None:
        self.seconds -= seconds

    def buy_unit(self, calls: int) -> bool:
        """For a loop with that many calls in it."""
        cost = min(_SECONDS_FOR_A_UNIT + _SECONDS_FOR_A_CALL * calls, _MOST_SECONDS)
        is_affordable = self.seconds > cost
        self.seconds -= cost * is_affordable
        return is_affordable

    def note_twin(self, code: CodeType) -> None:
        self._files.add(code.co_filename)

    def affords_twin(self, code: CodeType, namespace: dict[str, Any], is_last_chance: bool) -> bool:
        """A function that is about to run gets its twin now or never, so that may leave a debt."""
        cost = 0 if is_last_chance else min(_SECONDS_FOR_A_BYTE * len(code.co_code), 0.1)
        if code.co_filename not in self._files:
            cost += _SECONDS_FOR_A_CHARACTER * text_length(code, namespace)
        return self.seconds > cost


BUDGET = Budget()
