"""Fused programs, and what a run of one reports."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .._base.array_spec import DType, Shape
from .block_loop import Control, Kernel
from .compiler import COMPILER, Variant
from .llvm_ir import module_text
from .loops import LIGHT, inner_loop
from .machine_code import compile_loops
from .steps import (
    GENERATED,
    LOOP,
    MAX_ROW,
    REDUCE,
    Function,
    Instruction,
    Lowered,
    OperandType,
    Step,
    Unsupported,
    assign_slots,
    power_options,
)
from .stretches import gather_stretches
from .team import Team

__all__ = [
    "CAST",
    "CLIP",
    "MAX",
    "MAX_ROW",
    "MEAN",
    "MIN",
    "POW",
    "ROUND",
    "STD",
    "SUM",
    "TRUNCATE",
    "VAR",
    "WHERE",
    "Control",
    "Instruction",
    "Program",
    "Run",
    "Team",
    "complaints",
    "ignored_flags",
    "power_options",
    "supports",
]  # fmt: skip

CAST, TRUNCATE, WHERE, CLIP, POW, ROUND, SUM, MAX, MIN, MEAN, VAR, STD = Function

# NumPy's bits, in the order in which it reports them.
_FLAGS = (
    (1, "divide", "divide by zero"),
    (2, "over", "overflow"),
    (4, "under", "underflow"),
    (8, "invalid", "invalid value"),
)
_HEAVY = 6  # what other loops cost, in additions


def complaints(flags: int, name: str) -> list[tuple[str, str]]:
    """For each flag, its key in ``np.errstate`` and NumPy's message."""
    return [(key, f"{words} encountered in {name}") for bit, key, words in _FLAGS if flags & bit]


def ignored_flags(errstate: Mapping[str, object]) -> int:
    """For ``Program.run``, from ``np.geterr()``."""
    return sum(bit for bit, key, _ in _FLAGS if errstate[key] == "ignore")


def supports(
    function: np.ufunc | Function, operand_types: Sequence[OperandType], dtype: DType, options: tuple[Any, ...] = ()
) -> bool:
    """Whether such an instruction can run here, with NumPy's bits. The type of a Python scalar is int, float or bool.

    What depends on values and layouts is left to ``Program.run``. It refuses, for one, an exponent or a bound of
    ``clip`` that is not a scalar or a 0-d array.
    """
    instruction = Instruction(function, tuple(range(len(operand_types))), dtype, options)
    try:
        _inner_loops(Lowered(operand_types, [instruction], ()))
    except Unsupported:
        return False
    return True


def _inner_loops(lowered: Lowered) -> dict[Step, Any]:
    loops = {}
    for step in lowered.steps:
        if step.kind in (LOOP, REDUCE):
            values = (*step.operands, *step.results) if step.kind == LOOP else step.results * 3
            loops[step] = inner_loop(step.function, tuple(lowered.dtypes[value] for value in values))
    if Kernel is None or None in loops.values():
        raise Unsupported("NumPy's inner loops cannot be reached")
    return loops


class Run(Protocol):
    """Unless it is ``stopped`` or ``paused``, its outputs are complete. No thread is working on it any more."""

    stopped: bool
    paused: bool
    wrote: bool  # whether any output has been touched

    @property
    def flags(self) -> Sequence[tuple[int, str, int]]:
        """``(instruction, ufunc name, flags)`` for each call of NumPy's that would have raised any, in order."""

    @property
    def generated(self) -> frozenset[int]:
        """The instructions that ran as generated code."""

    def resume(self) -> None:
        """Go on after a pause, with the same team and control. It may pause or stop again."""


class Program:
    """Instructions over registers: the first are the inputs, and instruction ``k`` writes ``len(input_types) + k``.

    An input's type is its dtype, or int, float or bool for a Python scalar. ``outputs`` are the registers to keep.
    A program depends on no shape, stride or scalar's value, and several threads may run it at once. Each
    instruction must pass ``supports``.
    """

    def __init__(
        self, input_types: Sequence[OperandType], instructions: Sequence[Instruction], outputs: Sequence[int]
    ) -> None:
        self.input_types = tuple(input_types)
        self.instructions = tuple(instructions)
        self.outputs = tuple(outputs)
        self._lowered = lowered = Lowered(input_types, instructions, outputs)
        self._variants: dict[bytes, Variant] = {}
        self._loops = _inner_loops(lowered)
        cost = sum(_HEAVY if step.kind == LOOP and step.function not in LIGHT else 1 for step in lowered.steps)
        self._kernel = Kernel(lowered, lowered.steps, assign_slots(lowered.steps, lowered.outputs), self._loops, cost)

    def run(
        self,
        domain: Shape,
        inputs: Sequence[Any],
        outputs: Sequence[NDArray[Any]],
        team: Team | None = None,
        control: Control | None = None,
        jit: bool = False,
        notify: Callable[[], object] | None = None,
        ignore: int = 0,
    ) -> Run | None:
        """Compute the outputs, as if every input were read before any output is written.

        Inputs are scalars, or arrays that broadcast to ``domain``. An output has the shape ``domain``, or, with one
        element for each row, ``(*domain[:-1], 1)`` or ``domain[:-1]``. Wrong counts, dtypes and shapes raise.
        So does a float that ``TRUNCATE`` cannot hold, with OverflowError, once outputs may have been written.

        ``notify`` wakes one idle worker, which then calls ``team.assist``. It is called only if the run is worth it
        and assistants are missing, and again for each further one while it returns true. ``ignore`` has the flags
        that nobody wants to hear of. With ``jit``, a program that has done enough work is compiled in the background.

        The result is None, and nothing has been touched, where NumPy's result cannot be promised:

        - an empty domain, or a negative stride;
        - an output that is read-only, or overlaps itself or another output;
        - a Python scalar that does not fit the dtype it is used as, or a negative power of integers;
        - an exponent, or a bound of a two-sided ``clip``, that is not a scalar or 0-d;
        - with a reduction or an output for each row: one axis only, or rows longer than ``MAX_ROW``;
        - with a reduction: rows of one element or of no more than ``ddof``, an input whose axes are not in C order,
          an operand that is constant along its rows, or a reduced input whose rows are not whole and aligned.
        """
        run = self._kernel.prepare(tuple(domain), inputs, outputs)
        if run is None:
            return None
        if jit:
            run.use_generated(self._generated_kernel(run))
        run.start(team, control, notify, ignore)
        result: Run = run
        return result

    def compile_for(self, domain: Shape, inputs: Sequence[Any], outputs: Sequence[NDArray[Any]]) -> None:
        """Generate the code for such a run now, and wait for it."""
        run = self._kernel.prepare(tuple(domain), inputs, outputs)
        if run is not None:
            variant = self._variants.setdefault(run.variation, Variant())
            if not variant.requested:
                COMPILER.request(variant, functools.partial(self._generate, run.variation, run.has_short_rows))
                COMPILER.wait()

    def _generated_kernel(self, run: Any) -> Any:
        variation = run.variation
        variant = self._variants.get(variation) or self._variants.setdefault(variation, Variant())
        if not variant.requested and variant.has_earned_code(run.work):
            COMPILER.request(variant, functools.partial(self._generate, variation, run.has_short_rows))
        return variant.kernel

    def _generate(self, variation: bytes, has_short_rows: bool) -> Any:
        lowered = self._lowered
        varying = lowered.along_rows([leaf.value for leaf, on in zip(lowered.leaves, variation, strict=True) if on])
        steps = gather_stretches(lowered, varying)
        stretches = {f"loop{at}": step for at, step in enumerate(steps) if step.kind == GENERATED}
        exact = [step for stretch in stretches.values() for step in stretch.function]
        if len(exact) < 2 and not (exact and has_short_rows):  # NumPy's own loop is as good
            return None
        loops = compile_loops(module_text(stretches, lowered.dtypes, varying), list(stretches))
        code = {**self._loops, **dict(zip(stretches.values(), loops, strict=True))}
        generated = frozenset(step.instruction for step in exact)
        return Kernel(lowered, steps, assign_slots(steps, lowered.outputs), code, len(steps), generated)
