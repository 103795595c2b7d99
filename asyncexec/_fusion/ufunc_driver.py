"""Runs a program by one ufunc call for each step and block: uncompiled, or where a loop needs the interpreter."""

from __future__ import annotations

import itertools
import math
import sys
import threading
from collections.abc import Callable, Sequence
from time import perf_counter, thread_time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._base.array_spec import DType, Shape
from .block_loop import Control
from .steps import CONSTANT, CONVERT, LOOP, MAX_ROW, REDUCE, ROW_LENGTH, SELECT, UNREPORTED, Lowered
from .team import Team

# Each call of a ufunc hands over the interpreter lock, which costs more than missing the innermost caches does.
BLOCK_BYTES = 2**19
# Fewer can also be the work of other processes, and grown blocks take as much memory as NumPy's temporaries.
_SLOW_STEPS = 3
_OVERLAP_WORK = 64
_FLOAT32 = np.finfo(np.float32)


class GilContention:
    """Notices a busy Python thread. Beside one, every NumPy call waits a switch interval for the interpreter."""

    def __init__(self) -> None:
        self._interval = max(0.8 * sys.getswitchinterval(), 0.001)
        self._last = perf_counter()
        self._slow_steps = 0
        self._since = 0.0, 0.0  # the clocks after the first of those

    def is_contended(self) -> bool:
        """Call between steps. True after several slow steps, if the time since the first was mostly waiting."""
        now = perf_counter()
        elapsed, self._last = now - self._last, now
        if elapsed < self._interval:
            return False  # also in a convoy: a short call can end before the busy thread has woken
        self._slow_steps += 1
        if self._slow_steps == 1:
            self._since = now, thread_time()
        if self._slow_steps < _SLOW_STEPS:
            return False
        self._slow_steps = 0
        return 2 * (thread_time() - self._since[1]) <= now - self._since[0]


def _fits(number: Any, dtype: DType) -> bool:
    """Whether every NumPy function converts this Python number alike, and in silence."""
    if type(number) is int:
        if dtype.kind in "iu":
            return bool(np.iinfo(dtype).min <= number <= min(np.iinfo(dtype).max, 2**63 - 1))
        return abs(number) <= 2**53
    if dtype != np.float32 or not number or not math.isfinite(number):
        return True
    return bool(float(_FLOAT32.tiny) <= abs(number) <= float(_FLOAT32.max))


def _long_strides(array: NDArray[Any]) -> list[tuple[int, int]]:
    return [(stride, length) for stride, length in zip(array.strides, array.shape, strict=True) if length > 1]


def _is_writable(array: NDArray[Any]) -> bool:
    extent = array.itemsize
    for stride, length in sorted(_long_strides(array)):
        if stride < extent:
            return False
        extent += stride * (length - 1)
    return array.flags.writeable


def _overlap(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return np.may_share_memory(a, b, _OVERLAP_WORK)  # type: ignore[arg-type]


def _coincide(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return (a.ctypes.data, a.shape, a.itemsize, _long_strides(a)) == (
        (b.ctypes.data, b.shape, b.itemsize, _long_strides(b))
    )


def _read_leaves(lowered: Lowered, domain: Shape, inputs: Sequence[Any]) -> dict[int, NDArray[Any]] | None:
    """Each is 0-d, or has as many axes as the domain."""
    leaves = {}
    for value, source, constant in lowered.leaves:
        dtype = lowered.dtypes[value]
        if source in (CONSTANT, ROW_LENGTH):
            leaves[value] = np.array(constant if source == CONSTANT else domain[-1] - constant, dtype)
            continue
        given, declared = inputs[source], lowered.input_types[source]
        if isinstance(declared, type):
            if type(given) is not declared:
                raise TypeError(f"input {source} is not of type {declared}")
            if not _fits(given, dtype) or (value in lowered.must_not_be_negative and given < 0):
                return None
            given = np.array(given, dtype)
        elif not isinstance(given, np.ndarray | np.generic | bool) or np.result_type(given) != dtype:
            raise TypeError(f"input {source} is not of type {declared}")
        array = np.asarray(given)
        if array.ndim > len(domain) or any(n not in (1, m) for n, m in zip(array.shape[::-1], domain[::-1])):  # noqa: B905
            raise ValueError(f"input {source} does not broadcast to {domain}")
        if any(stride < 0 for stride, _ in _long_strides(array)) or (array.ndim and value in lowered.must_be_scalar):
            return None
        leaves[value] = array.reshape(()).copy() if array.size == 1 else array[(None,) * (len(domain) - array.ndim)]
    return leaves


def _reduces_alike(lowered: Lowered, domain: Shape, leaves: dict[int, NDArray[Any]], varying: set[int]) -> bool:
    """Whether NumPy too would reduce one whole row at a time."""
    for array in leaves.values():
        if any(a <= b for a, b in itertools.pairwise(stride for stride, _ in _long_strides(array) if stride)):
            return False
    for step in lowered.steps:
        if step.kind == REDUCE:
            if step.operands[0] not in varying:
                return False
            rows = leaves.get(step.operands[0])
            if rows is not None and not (rows.flags.aligned and rows.strides[-1] == rows.itemsize):
                return False
            if rows is not None and (rows.shape != domain or not all(stride for stride, _ in _long_strides(rows))):
                return False
    return True


def prepare(
    lowered: Lowered, slots: dict[int, int], domain: Shape, inputs: Sequence[Any], outputs: Sequence[NDArray[Any]]
) -> UfuncRun | None:
    """The refusals are those of ``Program.run``."""
    if 0 in domain or (lowered.shortest_row and (len(domain) < 2 or domain[-1] < lowered.shortest_row)):
        return None
    leaves = _read_leaves(lowered, domain, inputs)
    if leaves is None:
        return None
    varying = lowered.along_rows([v for v, x in leaves.items() if x.ndim and x.shape[-1] > 1 and x.strides[-1]])
    whole_rows = bool(lowered.shortest_row)
    targets: list[NDArray[Any]] = []
    for position, (value, target) in enumerate(zip(lowered.outputs, outputs, strict=True)):
        if not isinstance(target, np.ndarray) or target.dtype != lowered.dtypes[value]:
            raise TypeError(f"output {position} is not an array of {lowered.dtypes[value]}")
        if target.shape != domain:
            if not domain or target.shape not in (domain[:-1], (*domain[:-1], 1)):
                raise ValueError(f"output {position} has neither the shape {domain} nor one element for each row")
            if value in varying:
                raise ValueError(f"output {position} has one element for each row, but its register has more")
            whole_rows = True
        if not _is_writable(target) or any(_overlap(target, other) for other in targets):
            return None
        targets.append(np.asarray(target if target.ndim == len(domain) > 0 else target[..., None]))
    if whole_rows and (len(domain) < 2 or domain[-1] > MAX_ROW):
        return None
    if lowered.shortest_row and not _reduces_alike(lowered, domain, leaves, varying):
        return None
    return UfuncRun(lowered, slots, domain or (1,), leaves, targets, whole_rows)


class UfuncRun:
    """A block is a range along one axis, at one index of the axes before it, with all of those after it."""

    generated: frozenset[int] = frozenset()

    def __init__(
        self,
        lowered: Lowered,
        slots: dict[int, int],
        domain: Shape,
        leaves: dict[int, NDArray[Any]],
        targets: list[NDArray[Any]],
        whole_rows: bool,
    ) -> None:
        self.stopped = self.paused = self.wrote = False
        self._lowered, self._slots, self._leaves, self._targets = lowered, slots, leaves, targets
        self._copies: list[tuple[NDArray[Any], NDArray[Any]]] = []
        self._direct: dict[int, int] = {}  # by value: the output that its step may write to
        for position, target in enumerate(targets):
            touching = [leaf for leaf in leaves.values() if _overlap(leaf, target)]
            if not all(_coincide(leaf, target) for leaf in touching):
                targets[position] = np.empty(target.shape, target.dtype)
                self._copies.append((target, targets[position]))
            if not touching or targets[position] is not target:
                self._direct[lowered.outputs[position]] = position
        elements = BLOCK_BYTES // max([4, *(dtype.itemsize for dtype in lowered.dtypes)])
        axis = len(domain) - 1 - whole_rows
        while axis > 0 and math.prod(domain[axis:]) <= elements:
            axis -= 1
        self._leading, self._length = domain[:axis], domain[axis]
        self._total = math.prod(domain[: axis + 1])
        self._changed = threading.Condition()  # guards the fields below
        self._step = max(1, elements // math.prod(domain[axis + 1 :]))
        self._next = 0
        self._open = False
        self._busy = 0
        self._raised: dict[int, int] = {}  # by step
        self._error: BaseException | None = None

    @property
    def flags(self) -> list[tuple[int, str, int]]:
        steps = self._lowered.steps
        wanted = {
            at: flags & ~self._ignore for at, flags in sorted(self._raised.items()) if steps[at].name != UNREPORTED
        }
        return [(steps[at].instruction, steps[at].name, flags) for at, flags in wanted.items() if flags]

    def start(
        self, team: Team | None, control: Control | None, notify: Callable[[], object] | None, ignore: int
    ) -> None:
        self._team, self._control, self._notify, self._ignore = team or Team(1), control or Control(), notify, ignore
        self.paused = True
        self.resume()

    def resume(self) -> None:
        if not self.paused:
            raise RuntimeError("only a paused run can be resumed")
        self.paused = False
        control, team, first = self._control, self._team, self._next
        deadline = perf_counter() + (control.pause_after or math.inf)
        self._open = not control.stopped and not control.pausing
        try:
            missing = min(team.workers, math.ceil((self._total - first) / self._step)) - 1
            if missing > 0 and self._open:
                team.tasks.append(self._work)
                while missing and self._notify and self._notify():
                    missing -= 1
            self._work(lambda: self._next > first and (control.pausing or perf_counter() > deadline))
        finally:
            with self._changed:
                self._close()
                self._changed.wait_for(lambda: not self._busy)
        if self._error is not None:
            raise self._error
        self.wrote = self._next > 0 and len(self._copies) < len(self._targets)
        if self._next < self._total or (control.stopped and self._copies):
            self.stopped = control.stopped
            self.paused = not self.stopped
            control.clear_pause()
            return
        for target, temporary in self._copies:
            target[...] = temporary
        self.wrote = True
        self._leaves, self._targets, self._copies = {}, [], []

    def _close(self) -> None:
        self._open = False
        if self._work in self._team.tasks:
            self._team.tasks.remove(self._work)

    def _take(self, grow: bool) -> tuple[int, int] | None:
        with self._changed:
            start = self._next
            if not self._open or start == self._total or self._control.stopped:
                self._close()
                return None
            if grow:  # a small block now takes as long as a large one
                self._step = max(self._step, math.ceil((self._total - start) / self._team.workers))
            self._next = min(start + self._step, (start // self._length + 1) * self._length)
            self._busy += 1
            return start, self._next

    def _work(self, must_leave: Callable[[], bool]) -> None:
        scratch: dict[int, NDArray[np.uint8]] = {}
        watch, contended = GilContention(), False
        while not must_leave() and (block := self._take(contended)):
            try:
                contended = self._run_block(block, scratch, watch)
            except BaseException as error:
                self._error, self._open = error, False
            finally:
                with self._changed:
                    self._busy -= 1
                    self._changed.notify()

    def _run_block(self, block: tuple[int, int], scratch: dict[int, NDArray[np.uint8]], watch: GilContention) -> bool:
        """True if the interpreter lock was contended."""
        outer, start = divmod(block[0], self._length)
        index = np.unravel_index(outer, self._leading) if self._leading else ()

        def cut(array: NDArray[Any]) -> NDArray[Any]:
            if array.ndim:
                array = array[tuple(at if n > 1 else 0 for at, n in zip(index, array.shape, strict=False))]
            return array[start : start + block[1] - block[0]] if array.ndim and len(array) > 1 else array

        def note(_: str, flags: int) -> None:
            with self._changed:
                self._raised[position] = self._raised.get(position, 0) | flags

        values = {value: cut(leaf) for value, leaf in self._leaves.items()}
        targets = list(map(cut, self._targets))
        contended = False
        with np.errstate(all="call", call=note):
            for position, (kind, ufunc, numbers, (result,), _, _) in enumerate(self._lowered.steps):  # noqa: B007
                operands = [values[number] for number in numbers]
                shape = (*operands[0].shape[:-1], 1) if kind == REDUCE else np.broadcast(*operands).shape
                out = targets[self._direct[result]] if result in self._direct else None
                if out is None or out.shape != shape or not out.flags.c_contiguous:
                    dtype, slot = self._lowered.dtypes[result], self._slots[result]
                    size = math.prod(shape) * dtype.itemsize
                    if slot not in scratch or len(scratch[slot]) < size:
                        scratch[slot] = np.empty(size, np.uint8)
                    out = np.ndarray(shape, dtype, scratch[slot])
                if kind == LOOP:
                    ufunc(*operands, out=out)
                elif kind == CONVERT:
                    np.copyto(out, operands[0], casting="unsafe")
                elif kind == SELECT:
                    np.copyto(out, np.where(*operands))
                else:
                    ufunc.reduce(operands[0], axis=-1, keepdims=True, out=out)
                values[result] = out
                contended |= watch.is_contended()
        for value, target in zip(self._lowered.outputs, targets, strict=True):
            # A register that is constant along its rows may still have been computed for all of them.
            if values[value] is not target:
                target[...] = values[value][..., : target.shape[-1]] if values[value].ndim else values[value]
        return contended
