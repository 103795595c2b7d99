"""What runs on a Dask worker."""

from __future__ import annotations

import functools
import pickle
import traceback
from collections.abc import Sequence
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from ..._base.array_spec import DType, Result, Shape
from ..buffers import make_exclusive
from ..foreign.layout import inverse, memory_order
from ..in_order import run_in_order
from .caught_warnings import catching


class Stored:
    """An array as Dask keeps it. Left bare, it would lose its layout on the way, and a scalar its type."""

    __slots__ = ("array",)

    def __init__(self, array: Any) -> None:
        self.array = array

    def __sizeof__(self) -> int:
        return int(self.array.nbytes)

    def __reduce__(self) -> Any:
        if isinstance(self.array, np.generic):
            return Stored, (self.array,)
        order = memory_order(self.array.strides)
        return _unpack, (np.asarray(self.array.transpose(order), order="C"), self.array.dtype, inverse(order))


def _unpack(packed: Any, dtype: DType, axes: Sequence[int]) -> Stored:
    # Pickling may have changed the byte order.
    return Stored(packed.astype(dtype, copy=False).transpose(axes))


class Input(NamedTuple):
    """An operand that Dask hands to the task: its position among the task's arguments."""

    position: int


class Pickled(NamedTuple):
    """An operand that is pickled apart, so that its failure is that of one call alone."""

    payload: bytes


class RemoteCall(NamedTuple):
    name: str
    kernel: bytes
    is_custom: bool
    is_bare: bool  # the kernel gives one result, and no sequence
    mutates: int
    operands: list[Any]
    kept: list[bool]
    errstate: dict[str, Any]
    results: Sequence[Result]  # empty if the client checks them


# What NumPy passes to an error handler: a line for its ``write``, or the kind and the flag for a call of it.
FloatError = str | tuple[str, int]


class _Handler(list[FloatError]):
    def write(self, line: str) -> None:
        self.append(line)

    def __call__(self, kind: str, flag: int) -> None:
        self.append((kind, flag))


class Report(NamedTuple):
    """What the client learns of one step. The arrays stay."""

    results: list[tuple[Shape, DType] | None]
    error: bytes | None
    trace: str
    float_errors: list[FloatError]
    warnings: Sequence[bytes] = ()


class Outputs:
    def __init__(self, reports: list[Report], arrays: list[Stored]) -> None:
        self.reports = reports
        self.arrays = arrays

    def __sizeof__(self) -> int:
        return sum(stored.__sizeof__() for stored in self.arrays)


def run_steps(payload: bytes, *inputs: Stored) -> Outputs:
    steps: list[RemoteCall] = pickle.loads(payload)
    float_errors = [_Handler() for _ in steps]
    caught: list[list[Warning]] = [[] for _ in steps]

    def run(position: int) -> Sequence[Any]:
        with np.errstate(call=float_errors[position], **steps[position].errstate), catching(caught[position]):
            return _run_step(steps[position], inputs)

    outcomes = run_in_order([step.operands for step in steps], [step.kept for step in steps], run)
    outputs = Outputs([], [])
    for outcome, noted, warned in zip(outcomes, float_errors, caught, strict=True):
        if isinstance(outcome, BaseException):
            error = _pickled(outcome, RuntimeError(f"the kernel raised {outcome!r}, which cannot be pickled"))
            outputs.reports.append(Report([], error, "".join(traceback.format_exception(outcome)), []))
        else:
            specs = [None if array is None else (array.shape, array.dtype) for array in outcome]
            distinct = {(type(warning), str(warning)): warning for warning in warned}.values()
            warnings = [_pickled(warning, UserWarning(repr(warning))) for warning in distinct]
            outputs.reports.append(Report(specs, None, "", list(noted), warnings))
            outputs.arrays += [Stored(array) for array in outcome if array is not None]
    return outputs


def _run_step(step: RemoteCall, inputs: Sequence[Stored]) -> Sequence[Any]:
    kernel = pickle.loads(step.kernel) if step.is_custom else _built_in(step.kernel)
    operands = step.operands
    operands[:] = [
        inputs[item.position].array if type(item) is Input else pickle.loads(item[0]) if type(item) is Pickled else item
        for item in operands
    ]
    for position in range(step.mutates):
        make_exclusive(operands, position)
    results: Sequence[Any] = (kernel(*operands),) if step.is_bare else kernel(*operands)
    if step.results and len(results) != len(step.results):
        raise ValueError(f"{step.name} gave {len(results)} results, but {len(step.results)} were expected")
    for position, (array, (shape, dtype)) in enumerate(zip(results, step.results, strict=False)):
        if shape not in (None, array.shape) or (dtype is not None and dtype != array.dtype):
            raise ValueError(
                f"result {position} of {step.name} has shape {array.shape} and dtype {array.dtype}, "
                f"but infer promised shape {shape} and dtype {dtype}"
            )
    return results


_built_in = functools.lru_cache(maxsize=1024)(pickle.loads)


def _pickled(error: BaseException, substitute: BaseException) -> bytes:
    try:
        payload: bytes = cloudpickle.dumps(error)
        pickle.loads(payload)
    except Exception:
        return pickle.dumps(substitute)
    return payload


def refuse(problem: str) -> None:
    raise pickle.PicklingError(problem)


def reports_of(outputs: Outputs) -> bytes:
    return pickle.dumps(outputs.reports)


def array_of(outputs: Outputs, position: int) -> Stored:
    return outputs.arrays[position]


def same(stored: Stored) -> Stored:
    return stored
