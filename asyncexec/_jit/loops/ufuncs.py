"""NumPy's own loops, which native code calls for all that is not exact arithmetic."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._fusion.llvm_ir import COMPARISONS
from ..._fusion.loops import inner_loop
from . import native
from .casts import convert, in_memory, load_element
from .lowering import Lowering
from .values import BOOL, INT, Array, Number, Unsupported, Value, number_of

_SAMPLES = 200


def item_of(operand: Any) -> Number:
    """The type of a number, or of an array's elements."""
    kind = operand.type.item if isinstance(operand.type, Array) else operand.type
    if not isinstance(kind, Number):
        raise Unsupported(f"it computes with a {kind}")
    return kind


def resolve(ufunc: np.ufunc, operands: Sequence[Any]) -> list[Number]:
    """The types that NumPy casts the operands to, and then the result's."""
    items = list(map(item_of, operands))
    strong = [item for item in items if not item.is_python or item is BOOL]
    kinds = [item.cls if strong and item not in strong else item.dtype for item in items]
    if ufunc in COMPARISONS and INT in items and strong and strong[0].kind in "iu":
        kinds = [strong[0].dtype] * 2  # NumPy compares with an int of any size, and we leave if it does not fit
    try:
        return [number_of(dtype) for dtype in ufunc.resolve_dtypes((*kinds, None))]
    except (TypeError, ValueError) as error:
        raise Unsupported(f"NumPy has no {ufunc.__name__} for these types") from error


def loop_of(u: Lowering, ufunc: np.ufunc, items: Sequence[Number]) -> str:
    """As an argument for a helper."""
    capsule = inner_loop(ufunc, tuple(item.dtype for item in items))
    if capsule is None:
        raise Unsupported(f"NumPy's loop for {ufunc.__name__} cannot be called")
    u.kept.append(capsule)
    return f"ptr inttoptr (i64 {native.address_of_loop(capsule)} to ptr)"


def require_natural_power(u: Lowering, exponent: Value) -> None:
    """The loop for integers would take the interpreter lock, to raise."""
    if exponent.type.kind == "i":
        u.require(u.compare("sge", exponent.reg, "0", exponent.type.part))


@functools.cache
def _result_stride(ufunc: np.ufunc, given: tuple[Number, ...], items: tuple[Number, ...]) -> int:
    """With a stride of 0 some loops take another path, with other bits. Which NumPy passes depends on its version."""
    *inputs, item = items
    # From 2.4 a function of one number that needs no cast has a short cut, which passes 0.
    strides = (0, item.size) if len(given) == 1 and given[0].dtype == inputs[0].dtype else (item.size, 0)
    if item.is_whole:
        return strides[0]
    rng, samples = np.random.default_rng(0), []
    for kind in given:
        values = rng.uniform(0.1, 1, _SAMPLES) * rng.choice([1, 40], _SAMPLES)
        samples.append((values + 1j * values[::-1] if kind.kind == "c" else values).astype(kind.dtype))
    with np.errstate(all="ignore"):
        numbers = [[kind.cls(value) for value in values] for kind, values in zip(given, samples, strict=True)]
        ufunc(*(each[0] for each in numbers))  # its first call takes no short cut
        expected = [ufunc(*each) for each in zip(*numbers, strict=True)]
    arrays = [*(values.astype(kind.dtype) for values, kind in zip(samples, inputs, strict=True))]
    arrays.append(np.empty(_SAMPLES, item.dtype))
    for stride in strides:
        native.call_on_each(inner_loop(ufunc, tuple(kind.dtype for kind in items)), arrays, stride)
        if np.array_equal(arrays[-1], expected, equal_nan=True):
            return stride
    raise Unsupported(f"NumPy's loop for {ufunc.__name__} gives other bits when it is called directly")


def call_on_numbers(u: Lowering, ufunc: np.ufunc, operands: Sequence[Value], items: Sequence[Number]) -> Value:
    *inputs, item = items
    loop = loop_of(u, ufunc, items)
    stride = _result_stride(ufunc, tuple(operand.type for operand in operands), tuple(items))
    values = [convert(u, operand, kind) for operand, kind in zip(operands, inputs, strict=True)]
    if ufunc is np.power:
        require_natural_power(u, values[1])
    data = [*(in_memory(u, value) for value in values), u.slot("[2 x i64]")]
    strides = u.words(["i64"] * len(data), [*"0" * len(values), str(stride)])
    pointers, length = u.words(["ptr"] * len(data), data), u.words(["i64"], ["1"])
    u.checked_call("call_loop", loop, f"ptr {pointers}", f"ptr {length}", f"ptr {strides}")
    u.charge(20)
    return load_element(u, item, data[-1])
