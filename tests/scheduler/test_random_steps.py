"""Random calls, cancellations and worker steps: no invariant breaks, nothing hangs, and no value is wrong or lost."""

import functools
import random

import pytest

from asyncexec._scheduler.group import Group
from asyncexec._scheduler.signal import UNGROUPED
from tests.support.driven import Driven, compute


class Program:
    """Beside each value it keeps the call that made it, from which the serial result is worked out at the end."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.driven = Driven(rng.choice([3, 1000]), rng.choice([250, 10**6]))
        self.arrays = [(self.driven.constant(number), number) for number in range(2)]
        self.variable = self.driven.constant(9), 9
        self.calls, self.impure_values = [], {}
        self.groups, self.running = [None, Group(None, 0)], []

    def call(self, kind, group, *inputs):
        name = f"n{len(self.calls)}"
        self.calls.append((kind, name, [call for _, call in inputs]))
        value = self.driven.add(name, *[value for value, _ in inputs], kind=kind, group=group)
        if kind == "impure":
            self.impure_values[name] = value
        return value, name

    def step(self):
        rng, driven, arrays = self.rng, self.driven, self.arrays
        group, position = rng.choice([*self.groups, self.groups[-1]]), rng.randrange(len(arrays))
        match rng.choice(["call"] * 3 + ["write"] * 4 + ["assign"] * 2 + ["other"] * 3 + ["cancel", "work"] * 2):
            case "call":
                inputs = rng.choices([*arrays, self.variable], k=rng.randrange(3))
                arrays.append(self.call(rng.choice(["pure", "pure", "impure"]), group, *inputs))
            case "write":
                sources = [array for array in [rng.choice(arrays)] if array is not arrays[position]]
                arrays[position] = self.call(rng.choice(["write", "overwrite"]), group, arrays[position], *sources)
            case "assign":
                new = self.call(rng.choice(["assign", "assign_add"]), group, self.variable, arrays[position])
                self.variable = self.call("store", group, self.variable, new)
            case "cancel" if group is not None:
                self.groups.remove(group)
                self.groups += [Group(rng.choice(self.groups), rng.randrange(-1, 2)) for _ in range(rng.randint(1, 2))]
                driven.cancel(group)
            case "work" if self.running and rng.random() < 0.6:
                driven.finish(self.running.pop(rng.randrange(len(self.running))))
            case "work":
                self.running += filter(None, [driven.start()])
            case "other" if len(arrays) > 2 and rng.random() < 0.6:
                del arrays[position]
            case "other" if cell := arrays[position][0].pending_cell():
                cell.ask_for(group or UNGROUPED)

    def check(self):
        while self.running:
            self.driven.finish(self.running.pop())
        for value, _ in [self.variable, *self.arrays]:
            if cell := value.pending_cell():
                cell.ask_for(UNGROUPED)
            self.driven.run()
        serial = functools.cache(lambda call: call if type(call) is int else self.outcome(call, serial))
        for value, call in [self.variable, *self.arrays]:
            assert (value.data and value.data.content) == serial(call)
            assert (value.data is None) == (value.failure is not None)
        assert self.variable[0].data is not None

    def outcome(self, call, serial):
        """None if it was cancelled. Only what depends on a cancelled impure node may be that, or be skipped."""
        kind, name, inputs = self.calls[int(call[1:])]
        if name in self.driven.finished:
            unread = kind in ("overwrite", "assign") or (kind == "store" and serial(inputs[1]) is not None)
            return compute(kind, name, [0] * unread + [serial(other) for other in inputs[unread:]])
        assert self.follows_a_cancellation(call)
        return serial(inputs[0]) if kind in ("write", "overwrite", "store") else None

    def follows_a_cancellation(self, call):
        names = {call}
        for _, name, inputs in reversed(self.calls):
            names.update(inputs if name in names else ())
        return any(name in names and value.failure is not None for name, value in self.impure_values.items())


@pytest.mark.parametrize("seeds", [range(start, start + 100) for start in range(0, 400, 100)], ids=str)
def test_any_order_of_steps_gives_the_serial_results(seeds):
    for seed in seeds:
        program = Program(seed)
        for _ in range(50):
            program.step()
        program.check()
        program.arrays = program.variable = program.impure_values = None
        assert program.driven.set_aside() == [], seed
