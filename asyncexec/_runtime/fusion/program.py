"""The steps of a fused run, and the registers that they read and write."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..._base.array_spec import DType, Shape
from ..._scheduler.node import Cell, Node


class Step(NamedTuple):
    run: Callable[..., Any]
    operands: tuple[int, ...]
    out: int


class Buffer(NamedTuple):
    """What a step's block needs: its dtype, and whether it has one element for each row."""

    dtype: DType
    per_row: bool


@dataclass
class Program:
    steps: list[Step]
    registers: list[Any]  # literals and 0-d operands; None where a block goes
    inputs: dict[int, NDArray[Any]]  # by register
    outputs: dict[int, tuple[int, Buffer]]  # by register: the node's position
    scratch: dict[int, Buffer]


def compile_run(nodes: Sequence[Node], kept: Sequence[bool], domain: Shape) -> Program:
    """``kept`` says which nodes' results are written out in full. The others share as little scratch as they can."""
    program = Program([], [], {}, {}, {})
    last_use = {cell: position for position, node in enumerate(nodes) for cell in node.inputs}
    register_of: dict[Cell, int] = {}
    free: dict[Buffer, list[int]] = {}

    def new_register(content: Any = None) -> int:
        program.registers.append(content)
        return len(program.registers) - 1

    def read(argument: Any) -> int:
        if type(argument) is not Cell:
            return new_register(argument)
        if argument not in register_of:
            if np.ndim(argument.data):
                register_of[argument] = new_register()
                program.inputs[register_of[argument]] = argument.data
            else:
                register_of[argument] = new_register(argument.data)
        return register_of[argument]

    def release(node: Node, position: int) -> None:
        for cell in node.inputs:
            register = register_of.get(cell)
            if register in program.scratch and last_use[cell] == position:
                free.setdefault(program.scratch[register], []).append(register)

    for position, node in enumerate(nodes):
        blockwise = node.plan.blockwise
        operands = tuple(map(read, node.arguments))
        buffer = Buffer(blockwise.dtype, blockwise.reduces_rows or node.plan.domain != domain)
        if blockwise.in_place:
            release(node, position)
        if kept[position]:
            out = new_register()
            program.outputs[out] = (position, buffer)
        elif free.get(buffer):
            out = free[buffer].pop()
        else:
            out = new_register()
            program.scratch[out] = buffer
        if not blockwise.in_place:
            release(node, position)
        register_of[node.outputs[0]] = out
        program.steps.append(Step(blockwise.run, operands, out))
    return program
