"""Running the calls of a batch one after another, wherever that happens."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .._base.errors import DeviceError
from .interface import Earlier


class InputFailedError(Exception):
    """Stands for the outcome of a call that depends on a failed one. The runtime passes on that failure instead."""


def run_in_order(
    operands: Sequence[list[Any]], kept: Sequence[Sequence[bool]], run: Callable[[int], Sequence[Any]]
) -> list[Any]:
    """Each call's results, or its exception. ``run(position)`` finds that call's operands filled in.

    A result that is not kept is let go just before its last use, which may therefore write to it in place. An empty
    entry of ``kept`` keeps all of a call's results, however many there are.
    """
    last_use = {item: call for call, given in enumerate(operands) for item in given if type(item) is Earlier}
    outcomes: list[Any] = []
    for call, given in enumerate(operands):
        inputs = {position: item for position, item in enumerate(given) if type(item) is Earlier}
        failed = any(isinstance(outcomes[item.call], BaseException) for item in inputs.values())
        for position, item in () if failed else inputs.items():
            given[position] = outcomes[item.call][item.output]
        for item in inputs.values():
            if last_use[item] == call and not kept[item.call][item.output] and type(outcomes[item.call]) is list:
                outcomes[item.call][item.output] = None
        try:
            outcomes.append(
                InputFailedError()
                if failed
                else [
                    result if not kept[call] or kept[call][output] or (call, output) in last_use else None
                    for output, result in enumerate(run(call))
                ]
            )
        except BaseException as error:
            outcomes.append(error)
        given.clear()
    return outcomes


def all_failed(count: int, error: Exception) -> list[DeviceError]:
    """The outcomes of a batch whose device failed. Each is an exception of its own, since each node adds a note."""
    errors = [DeviceError(str(error)) for _ in range(count)]
    for each in errors:
        each.__cause__ = error.__cause__ or error
    return errors
