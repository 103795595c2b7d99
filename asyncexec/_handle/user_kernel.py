"""Between a user's functions, which take and give lists of arrays, and the runtime, whose operands are flat."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._array.keys import literal_spec
from .._base.array_spec import ArraySpec, Result, describe
from .._base.interruptions import raise_if_from_handler
from .handle import Handle

# For each input or output: the length of its list, or None for a single array.
Layout = tuple[int | None, ...]


def flatten(entries: Sequence[Any], layout: Layout) -> list[Any]:
    return [x for entry, length in zip(entries, layout, strict=True) for x in ([entry] if length is None else entry)]


def regroup(flat: Iterable[Any], layout: Layout) -> list[Any]:
    items = iter(flat)
    return [next(items) if length is None else [next(items) for _ in range(length)] for length in layout]


class Contract(NamedTuple):
    """What an op says of its results."""

    name: str
    outputs: tuple[str, ...]
    infer: Callable[..., Any] | None

    def promise(
        self, specs: Sequence[ArraySpec | None], layout: Layout, attrs: Mapping[str, Any]
    ) -> tuple[list[Result], Layout, bool]:
        """The flat results, their layout, and whether that is ``infer``'s last word."""
        singles: Layout = (None,) * len(self.outputs)
        if self.infer is None:
            return [(None, None)] * len(singles), singles, True
        shapes_known = all(spec.shape is not None for spec in specs if spec)
        dtypes_known = all(spec.dtype is not None for spec in specs if spec)
        try:
            inferred = self.infer(*regroup(specs, layout), **attrs)
        except Exception as error:
            raise_if_from_handler(error)
            if shapes_known and dtypes_known:
                raise
            return [(None, None)] * len(singles), singles, False
        entries = self.by_output(inferred, "infer")
        out_layout = tuple(len(entry) if isinstance(entry, list | tuple) else None for entry in entries)
        results = flatten(entries, out_layout)
        if not all(isinstance(result, ArraySpec) for result in results):
            raise TypeError(f"infer of {self.name} must give an ArraySpec, or a list of them, for each output")
        # What infer makes of an unknown cannot be trusted: np.result_type takes None for float64.
        trusted = [(spec.shape if shapes_known else None, spec.dtype if dtypes_known else None) for spec in results]
        return trusted, out_layout, shapes_known and dtypes_known

    def by_output(self, result: Any, who: str) -> Sequence[Any]:
        if len(self.outputs) == 1:
            return [result]
        if not isinstance(result, list | tuple) or len(result) != len(self.outputs):
            raise ValueError(
                f"{self.name} has the outputs {self.outputs}, so {who} must give a tuple of {len(self.outputs)}"
            )
        return result


class Adapter(NamedTuple):
    """Calls a user's kernel on flat operands, of which the last is the attributes, and flattens its results."""

    function: Callable[..., Any]
    contract: Contract
    layout: Layout
    out_layout: Layout
    settled: bool  # if not, ``infer`` is asked again once the inputs are there

    def run(self, *operands: Any) -> list[Any]:
        promised = self._late_promise(operands)
        results = self._flat(self.function(*regroup(operands, self.layout), **operands[-1]))
        return self._checked(results, promised)

    async def run_async(self, *operands: Any) -> list[Any]:
        promised = self._late_promise(operands)
        results = self._flat(await self.function(*regroup(operands, self.layout), **operands[-1]))
        return self._checked([await result if isinstance(result, Handle) else result for result in results], promised)

    def _late_promise(self, operands: Sequence[Any]) -> list[Result]:
        if self.settled:
            return []
        specs = [None if item is None else _spec_of(item) for item in operands[:-1]]
        results, out_layout, settled = self.contract.promise(specs, self.layout, operands[-1])
        if settled and out_layout != self.out_layout:
            raise ValueError(
                f"infer of {self.contract.name} gives a list that it could not give at the call, where an input's "
                "shape or dtype was unknown. Read that input's shape before the call."
            )
        return results if settled else []

    def _flat(self, result: Any) -> list[Any]:
        entries = self.contract.by_output(result, "the kernel")
        for output, entry, length in zip(self.contract.outputs, entries, self.out_layout, strict=True):
            if length is not None and (not isinstance(entry, list | tuple) or len(entry) != length):
                raise ValueError(f"infer of {self.contract.name} promised a list of {length} arrays for {output!r}")
            if length is None and mixes_dtypes(entry):
                raise TypeError(
                    f"the kernel of {self.contract.name} gave arrays of several dtypes for the one output {output!r}. "
                    "Name an output for each, with ae.op(fn, outputs=(...))."
                )
        return flatten(entries, self.out_layout)

    def _checked(self, results: list[Any], promised: list[Result]) -> list[Any]:
        for position, (shape, dtype) in enumerate(promised):
            found = _spec_of(results[position])
            pairs = ((shape, found.shape), (dtype, found.dtype))
            if any(one is not None and other is not None and one != other for one, other in pairs):
                raise ValueError(
                    f"result {position} of {self.contract.name} is {describe(found.shape, found.dtype)}, "
                    f"but infer promised {describe(shape, dtype)}"
                )
        return results


def mixes_dtypes(result: Any) -> bool:
    """Whether it is a list or tuple of arrays that NumPy would, in silence, cast to one dtype and stack."""
    if not isinstance(result, list | tuple):
        return False
    return len({item.dtype for item in result if getattr(item, "shape", ()) and hasattr(item, "dtype")}) > 1


def _spec_of(item: Any) -> ArraySpec:
    """Of a scalar, or of any device's array. Another library's dtype counts as unknown."""
    item = literal_spec(item) or item
    dtype = getattr(item, "dtype", None)
    return ArraySpec(getattr(item, "shape", None), dtype if isinstance(dtype, np.dtype) else None)
