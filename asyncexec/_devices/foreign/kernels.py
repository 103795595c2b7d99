"""A built-in op's kernel on another library, and whether there is one."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._base.array_spec import Result, Spec
from ..._base.errors import DeviceError, logger
from ..._base.interruptions import raise_if_from_handler
from ..._base.op_def import Attrs, OpDef
from ..interface import Kernel
from .interpreter import Forecast, Interpreter, unwrap
from .layout import Resident
from .translator import Translator
from .unsupported import UnsupportedError, require

# Stands for an array whose shape or dtype the data decide, when support is tried.
_GUESSED_SHAPE, _GUESSED_DTYPE = (2, 2), np.dtype(np.float32)
_FILLS = {"zeros": 0, "empty": 0, "ones": 1}


class LibraryKernel:
    """Runs the op's NumPy code on stand-ins. If that fails, NumPy gives the result or the error, on host copies."""

    def __init__(
        self, library: Translator, op: OpDef, specs: Sequence[Any], results: Sequence[Result], attrs: Attrs
    ) -> None:
        self._library = library
        self._op = op
        self._specs = specs
        self._results = results
        self._attrs = attrs
        self._known = all(spec is None or (spec.shape is not None and spec.dtype is not None) for spec in specs)
        self._forecasts: dict[Any, Forecast] = {}

    def is_supported(self) -> bool:
        library, op = self._library, self._op
        if not all(library.can_hold(dtype) for _, dtype in self._results):
            return False
        specs = [spec for spec in self._specs if spec is not None and spec.weak is None]
        # A scalar that is assigned is converted first.
        if not all(library.can_hold(spec.dtype) or (op.mutates and spec.scalar) for spec in specs):
            return False
        # Views, writes and a variable's ops can run nowhere else, and an array made from nothing is only uploaded.
        if op.anchors or not specs:
            return True
        if not op.pure:
            return False
        interpreter = Interpreter(library, self._results, {}, dry=True)
        try:
            self._interpret(interpreter, [_placeholder(spec) for spec in self._specs])
        except Exception as error:
            raise_if_from_handler(error)
            return False
        return True

    def __call__(self, *operands: Any) -> Any:
        return self._library.run_alone(functools.partial(self.launch, *operands))

    def launch(self, *operands: Any) -> Any:
        """Start the work. It may still be under way on the device when this returns."""
        results = self._launch(operands)
        return results[0] if self._op.outputs is None else results

    def _launch(self, operands: Sequence[Any]) -> list[Resident]:
        library = self._library
        expected = self._results if self._known or None in operands else self._infer(operands)
        if Resident not in map(type, operands):
            return self._create(operands)
        interpreter = Interpreter(library, expected, self._forecasts)
        try:
            # No library reports floating-point errors as NumPy does.
            require(self._op.is_view or "raise" not in np.geterr().values())
            results = self._interpret(interpreter, operands)
            for result, (shape, dtype) in zip(results, expected, strict=True):
                require(shape in (None, result.shape) and (dtype is None or dtype == result.dtype))
            return results
        except Exception as error:
            if (fatal := library.fatal(error)) is not None:
                raise fatal from (None if fatal is error else error)
            if any(target.buffer in interpreter.written for target in operands[: self._op.mutates]):
                raise DeviceError(f"{self._op.name} failed on the device after it had begun to write") from error
            if type(error) is not UnsupportedError:
                logger.debug("%s is left to NumPy, since the device's library raised %r", self._op.name, error)
        return self._detour(operands)

    def _interpret(self, interpreter: Interpreter, operands: Sequence[Any]) -> list[Resident]:
        given = self._op.kernel(*interpreter.wrap(list(operands)), **self._attrs)
        results: list[Resident] = unwrap([given] if self._op.outputs is None else list(given))
        require(all(type(result) is Resident for result in results))
        return results

    def _infer(self, operands: Sequence[Any]) -> Sequence[Result]:
        """The checks and results that the call had to leave open."""
        op = self._op
        specs = [
            spec._replace(shape=item.shape, dtype=item.dtype) if type(item) is Resident else spec
            for spec, item in zip(self._specs, operands, strict=True)
        ]
        inferred = op.infer(*specs, **self._attrs)
        return [inferred] if op.outputs is None else list(inferred)

    def _create(self, operands: Sequence[Any]) -> list[Resident]:
        fill = _FILLS.get(self._op.name)
        shape, dtype = self._results[0]
        if fill is None or shape is None or dtype is None or self._attrs.get("order", "C") != "C":
            return self._on_host(operands)
        return [self._library.store(self._library.full(shape, fill, dtype), dtype)]

    def _detour(self, operands: Sequence[Any]) -> list[Resident]:
        self._library.detours += 1
        return self._on_host(operands)

    def _on_host(self, operands: Sequence[Any]) -> list[Resident]:
        library, op = self._library, self._op
        # A write's target travels with all of its buffer, and so keeps its layout.
        memories = [library.to_host(target.buffer.flat) for target in operands[: op.mutates]]
        arrays = [target.over(memory) for target, memory in zip(operands, memories, strict=False)]
        arrays += [
            library.fetch(item, strided=True) if type(item) is Resident else item for item in operands[op.mutates :]
        ]
        given = op.kernel(*arrays, **self._attrs)
        results = [given] if op.outputs is None else list(given)
        flats = [library.to_device(memory) for memory in memories]
        for target, flat in zip(operands, flats, strict=False):
            target.buffer.flat = flat
        return [*operands[: op.mutates], *(library.send(np.asarray(result)) for result in results[op.mutates :])]


def _placeholder(spec: Spec | None) -> Any:
    if spec is None:
        return None
    if spec.weak is not None:
        return spec.weak(1) if spec.value is None else spec.value
    dtype = _GUESSED_DTYPE if spec.dtype is None else spec.dtype
    return Resident.dense(None, dtype, _GUESSED_SHAPE if spec.shape is None else spec.shape)


class LibraryDriver(Translator):
    """The driver of a device whose arrays belong to another library."""

    def kernel(self, op: OpDef, operands: Sequence[Any], results: Sequence[Result], attrs: Attrs) -> Kernel | None:
        kernel = LibraryKernel(self, op, operands, results, attrs)
        return kernel if kernel.is_supported() else None
