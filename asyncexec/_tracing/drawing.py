"""Turning programs into a Graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from .._array.transfers import IDENTITY
from .._runtime.plan import ArrayType, DeviceState
from .._scheduler.node import Value
from .graph import Graph
from .program import PlannedCall, Program


class Drawing:
    """With ``is_placed`` off, only what the code itself pins has a device, and no copy is drawn."""

    def __init__(self, is_placed: bool = True) -> None:
        self.graph = Graph()
        self.unpinned: set[str] = set()  # ops that follow no input's device
        self._is_placed = is_placed
        self._counts: Counter[str] = Counter()

    def add(
        self,
        op: str,
        inputs: Sequence[str],
        home: DeviceState,
        *,
        name: str = "",
        request: object = None,
        is_fixed: bool = False,
    ) -> str:
        stem = unique = (name or op).lstrip("^") or "op"
        while unique in self.graph:
            self._counts[stem] += 1
            unique = f"{stem}_{self._counts[stem]}"
        assigned = home.device.name if self._is_placed or is_fixed else ""
        requested = str(request) if request is not None and self._is_placed else ""
        return self.graph.add(unique, op, inputs, requested_device=requested, assigned_device=assigned).name

    def source(self, op: str, array_type: ArrayType, name: str = "") -> str:
        return self.add(op, (), array_type.home, name=name, is_fixed=array_type.pinned)

    def program(self, program: Program, inputs: Sequence[str]) -> list[str]:
        """Add the steps, and give the nodes of the results."""
        names = dict(zip(program.inputs, inputs, strict=True))
        copies: dict[tuple[Value, DeviceState], str] = {}
        for step in program.steps:
            given = {position: names[item] for position, item in enumerate(step.operands) if type(item) is Value}
            for position, target in step.plan.copies if self._is_placed else ():
                key = (step.operands[position], target)
                if key not in copies:
                    copies[key] = self.add("_Send", [given[position]], key[0].type.memory)
                given[position] = copies[key]
            names.update(zip(step.outputs, self._step(step, list(given.values())), strict=False))
        return [names[result] for result in program.results]

    def _step(self, step: PlannedCall, inputs: list[str]) -> list[str]:
        if step.routine is not None:
            return step.routine.draw(self, inputs, step)
        plan, request = step.plan, step.origin.scope.request
        if plan.op is IDENTITY and plan.copies and self._is_placed:
            return inputs  # its _Send says it all
        is_pinned = all(array_type.pinned for array_type in plan.types)
        is_fixed = plan.op is IDENTITY or (is_pinned and request is not None and not plan.op.anchors)
        name = self.add(plan.op.name, inputs, plan.home, request=request, is_fixed=is_fixed)
        if not is_pinned:
            self.unpinned.add(name)
        return [name] * len(step.outputs)
