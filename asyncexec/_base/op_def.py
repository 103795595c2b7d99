"""One entry of the op table."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from .array_spec import DType, Result

Attrs = Mapping[str, Any]
NO_ATTRS: Attrs = MappingProxyType({})
Errors = tuple[type[Exception], ...]


class CustomKernel(NamedTuple):
    """A user's kernel for one device type. Positions count the flattened operands and results."""

    run: Callable[..., Any]
    host_inputs: frozenset[int] = frozenset()
    host_outputs: frozenset[int] = frozenset()
    is_async: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class OpDef:
    """An op's name, inference and kernel.

    A call has *operands* and *attributes*. An operand is an array, or a literal such as a Python scalar, which
    reaches the kernel as it is. Plans are cached by a literal's type, and by an attribute's value.
    """

    name: str
    # NumPy code: kernel(*operands, **attrs) gives an array, or a sequence of them if ``outputs`` is set.
    kernel: Callable[..., Any]
    # infer(*specs, **attrs) gives a Result, or a list of them if ``outputs`` is set. It raises as NumPy would,
    # and is called only when every operand's shape and dtype are known. A literal that is no number is None.
    infer: Callable[..., Any]
    # The number of results, or a function of the attributes that gives it. None: one bare result.
    outputs: int | Callable[..., int] | None = None
    # infer_partly(*specs, **attrs) stands in for ``infer`` when some operand's shape or dtype is None.
    infer_partly: Callable[..., Any] | None = None
    # check(*operands, **attrs) raises what a literal's value decides. An array operand is given as its Spec.
    check: Callable[..., None] | None = None
    # The cost of each element of the largest operand or result, or cost(*specs, **attrs) for the whole call.
    cost: float | Callable[..., float] = 1
    # It picks a few elements, and does not first copy an operand that is not contiguous.
    picks_in_place: bool = False
    # The values of number literals, not only their types, decide the result's spec.
    by_value: bool = False
    # A 0-d result is a NumPy scalar, so ``+=`` on it rebinds the name and changes no array.
    scalar_result: bool = True
    # Operands on whose device the op must run: a view's base, a write's target, a variable's resource.
    anchors: tuple[int, ...] = ()
    # Results that are a variable's next value.
    resources: tuple[int, ...] = ()
    # The kernel writes into its first so many operands. It gets buffers that nothing else holds.
    mutates: int = 0
    # It overwrites all of operand 0 without reading it.
    replaces_target: bool = False
    # The result is always a view of operand 0, so it takes no memory.
    is_view: bool = False
    pure: bool = True
    # The errors that its operands' elements can cause, which no check at the call can rule out, or
    # raises(*specs, **attrs) for them. ``data_errors`` adds those that any op can meet.
    raises: Errors | Callable[..., Errors] = ()
    # Runs on the host, whatever is requested.
    host_only: bool = False
    # Runs even if inputs fail or are cancelled, with None in their place. Nothing cancels it.
    tolerant: bool = False
    # It only reports on the node that makes operand 0, so a ``cancel`` of it is meant for that one.
    reports: bool = False
    # Calls BLAS or LAPACK, which have threads of their own.
    uses_blas: bool = False
    # The ufunc that the kernel applies to its operands.
    ufunc: np.ufunc | None = None
    # fusion(specs, result, attrs) gives a Blockwise, unless the attributes rule out running block by block.
    fusion: Callable[[Sequence[Any], Result, Attrs], Blockwise | None] | None = None
    # A user's op: its kernels by device type. Built-in ops have None, and each backend says what it supports.
    custom: Mapping[str, CustomKernel] | None = None
    # For an op that a user's object defines: a weak reference to that, as long as which its plans are kept.
    owner: Callable[[], Any] | None = None
    # It can make a scalar of an array, so a result of unknown shape may be one.
    drops_axes: bool = False
    # It only restates what a handle already stands for, so neither a full queue nor a closed executor stops it.
    restates: bool = False

    def output_count(self, attrs: Attrs) -> int:
        if self.outputs is None:
            return 1
        return self.outputs if isinstance(self.outputs, int) else self.outputs(**attrs)

    def __repr__(self) -> str:
        return f"<op {self.name}>"


class Blockwise(NamedTuple):
    """A call as an instruction of a fused program: see ``_fusion``."""

    function: Any
    dtype: DType
    options: tuple[Any, ...] = ()
    # It reduces the last axis.
    reduces_rows: bool = False
