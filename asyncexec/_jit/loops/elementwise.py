"""Elementwise operations on small arrays. Exact ones are gathered into a formula, which becomes one loop."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._fusion.llvm_ir import COMPARISONS, OPERATIONS
from ..._fusion.steps import POWER_SHORT_CUTS
from . import arrays, scalars
from .casts import cast, convert, load_element, store_element, vector
from .lowering import Fork, Lowering
from .ufuncs import call_on_numbers, item_of, loop_of, require_natural_power, resolve
from .values import FLOAT, INT, UNKNOWN, Array, Number, Unsupported, Value, number_of

_VECTOR_BYTES, _MOST_LANES = 32, 8
CAST, WHERE = "cast", "where"


class Formula(NamedTuple):
    """An array that is not computed yet. Its shapes have been checked, and nothing may be written until it is."""

    type: Array
    function: Any
    operands: tuple[Any, ...]  # numbers, arrays and formulas, of the types that the function takes
    shape: tuple[str, ...]
    is_fortran: str


def is_array(operand: Any) -> bool:
    return isinstance(operand.type, Array)


def _broadcast(u: Lowering, operands: Sequence[Any]) -> tuple[str, ...]:
    shape: list[str] = []
    for operand in sorted(filter(is_array, operands), key=lambda operand: -operand.type.ndim):
        shape = shape or list(operand.shape)
        for axis, own in enumerate(operand.shape, len(shape) - operand.type.ndim):
            if own != shape[axis]:
                low, high = (u.intrinsic(name, "i64", own, shape[axis]) for name in ("smin", "smax"))
                # Not 1 against 0, where a formula's operand would never be computed, and could not warn.
                u.require(u.any([u.compare("eq", low, high), u.compare("eq", low, "1")]))
                shape[axis] = high
    return tuple(shape)


def _order(u: Lowering, operands: Sequence[Any], ndim: int) -> str:
    """Whether NumPy would lay the result out in Fortran's order. It leaves if that would be neither order."""
    has_say, agrees = [], []
    for operand in filter(is_array, operands):
        if operand.type.ndim < 2:
            continue
        counts = [u.compare("sgt", length, "1") for length in operand.shape]
        if isinstance(operand, Formula):
            is_fortran = operand.is_fortran
        else:
            steps = [u.absolute(stride) for stride in operand.strides]
            counts = [u.all([count, u.compare("ne", step, "0")]) for count, step in zip(counts, steps, strict=True)]
            is_fortran = u.compare("sgt", steps[1], steps[0])
            above = str(2**62)
            for count, step in zip(counts, steps, strict=True) if ndim > 2 else ():
                u.require(u.any([u.negate(count), u.compare("sle", step, above)]))
                above = u.select(count, step, above)
        if ndim == 2:
            has_say.append(u.all(counts))
            agrees.append(u.any([u.negate(has_say[-1]), is_fortran]))
    return u.all([u.any(has_say), *agrees])


def _formula(u: Lowering, function: Any, operands: Sequence[Any], item: Number) -> Formula:
    ndim = max(operand.type.ndim for operand in operands if is_array(operand))
    operands = [computed(u, each) if is_array(each) and each.type.ndim < ndim else each for each in operands]
    return Formula(Array(item, ndim), function, tuple(operands), _broadcast(u, operands), _order(u, operands, ndim))


def as_type(u: Lowering, operand: Any, item: Number) -> Any:
    if not is_array(operand):
        return convert(u, operand, item)
    if operand.type.item.kind == "c" and item.kind not in "bc":
        raise Unsupported("it casts complex numbers to real ones")
    return operand if operand.type.item is item else _formula(u, CAST, [operand], item)


def copied(u: Lowering, operand: Any, item: Number, keeps_order: bool) -> Formula:
    """As ``astype`` gives it, or in C order."""
    as_type(u, operand, item)
    if not keeps_order:
        return Formula(Array(item, operand.type.ndim), CAST, (operand,), operand.shape, "false")
    if operand.type.ndim > 1 and not isinstance(operand, Formula):  # a copy sorts a stride of 0 too
        axes = zip(operand.shape, operand.strides, strict=True)
        u.require(*(u.any([u.compare("sle", length, "1"), u.compare("ne", step, "0")]) for length, step in axes))
    return _formula(u, CAST, [operand], item)


def apply(u: Lowering, ufunc: np.ufunc, *operands: Any) -> Any:
    """A call of a ufunc, on numbers or arrays."""
    if ufunc.nout != 1 or ufunc.signature or len(operands) != ufunc.nin:
        raise Unsupported(f"it calls {ufunc.__name__} in that way")
    items = resolve(ufunc, operands)
    if not any(map(is_array, operands)):
        return _on_numbers(u, ufunc, operands, items)
    if ufunc in (np.fmax, np.fmin) or (ufunc is np.power and is_array(operands[1])):
        raise Unsupported(f"the bits of {ufunc.__name__} on arrays depend on their layout")
    operands = tuple(as_type(u, operand, item) for operand, item in zip(operands, items, strict=False))
    kind = items[0].kind
    if len(set(items[:-1])) == 1 and (ufunc in OPERATIONS.get(kind, ()) or kind in COMPARISONS.get(ufunc, ())):
        return _formula(u, ufunc, operands, items[-1])
    if ufunc is np.power:
        require_natural_power(u, operands[1])
    loop, values = loop_of(u, ufunc, items), [computed(u, operand) for operand in operands]
    model = _formula(u, ufunc, values, items[-1])
    result = arrays.allocate(u, items[-1], model.shape, model.is_fortran)
    views = arrays.described(u, [*values, result], model.shape)
    u.checked_call("apply", loop, f"ptr {views[0]}", f"i64 {len(values)}")
    return result


def _on_numbers(u: Lowering, ufunc: np.ufunc, operands: Sequence[Value], items: Sequence[Number]) -> Value:
    item = items[0]
    if item.kind != "f" or ufunc not in (np.sqrt, np.absolute):
        return call_on_numbers(u, ufunc, operands, items)
    u.charge(20)
    value = convert(u, operands[0], item)
    result = Value(item, (_exact(u, ufunc, [value], 1),))
    if ufunc is np.sqrt:
        scalars.check_quiet(u, result, value.reg, "1.0")
    return result


def operate(u: Lowering, function: scalars.Operator, *operands: Any) -> Any:
    """An operator with an array among its operands."""
    if function is not operator.pow or not is_array(operands[0]) or operands[1].type not in (INT, FLOAT):
        return apply(u, scalars.UFUNCS[function], *operands)
    base, exponent = operands
    if base.type.item.kind in "bc":
        raise Unsupported(f"it raises a {base.type} to a power")
    # For some of Python's numbers the operator calls other ufuncs.
    cuts = {
        number: ufunc
        for (cls, number), ufunc in POWER_SHORT_CUTS.items()
        if cls is exponent.type.cls and (ufunc is np.square or base.type.item.kind == "f")
    }
    if exponent.known is not UNKNOWN:
        return apply(u, cuts[exponent.known], base) if exponent.known in cuts else apply(u, np.power, base, exponent)
    paths = []
    for number, ufunc in cuts.items():
        test = "icmp eq i64" if exponent.type is INT else "fcmp oeq double"
        u.block, other = u.branch(u.emit(f"{test} {exponent.reg}, {number}"))
        paths.append(u.here(computed(u, apply(u, ufunc, base))))
        u.block = other
    return Fork([*paths, u.here(apply(u, np.power, base, exponent))])


def where(u: Lowering, condition: Any, x: Any, y: Any) -> Formula:
    if not any(map(is_array, (condition, x, y))):
        raise Unsupported("`where` of numbers gives an array of no axes")
    item = number_of(np.result_type(*(kind.cls() if kind.is_python else kind.dtype for kind in map(item_of, (x, y)))))
    # LLVM may drop what is not selected, and its flags with it.
    choices = [as_type(u, computed(u, choice), item) for choice in (x, y)]
    return _formula(u, WHERE, [as_type(u, condition, number_of(bool)), *choices], item)


def assign(u: Lowering, target: Value, source: Any) -> None:
    """``target[...] = source``"""
    arrays.copy_into(u, target, computed(u, as_type(u, source, target.type.item)))


def check_update(u: Lowering, function: scalars.Operator, target: Value, result: Any) -> None:
    """That ``target`` can take the result of an operator in place, and would get the same bits."""
    if not np.can_cast(result.type.item.dtype, target.type.item.dtype, "same_kind"):
        raise Unsupported(f"it cannot update a {target.type} with a {result.type}")
    is_product = result.type.item.kind == "c" and function not in (operator.add, operator.sub)
    if not isinstance(result, Formula) and (is_product or function is operator.pow):
        if result.type.item is not target.type.item:
            raise Unsupported("it casts a power or a complex product in place")
        u.require(arrays.is_contiguous(u, target), u.compare("sgt", u.product(target.shape), "1"))


# The loop.


def _nodes(operand: Any) -> Iterator[Any]:
    yield operand
    for each in operand.operands if isinstance(operand, Formula) else ():
        yield from _nodes(each)


def computed(u: Lowering, formula: Any) -> Any:
    """An array in place of a formula. Anything else is given back."""
    if not isinstance(formula, Formula):
        return formula
    result = arrays.allocate(u, formula.type.item, formula.shape, formula.is_fortran)
    nodes = list(_nodes(formula))
    leaves = dict.fromkeys(node for node in nodes if is_array(node) and not isinstance(node, Formula))
    strides = {leaf: arrays.stretched(u, leaf, formula.shape) for leaf in leaves} | {result: list(result.strides)}
    items, count = list(map(item_of, nodes)), formula.shape[-1]
    lanes = min(_VECTOR_BYTES // max(item.size for item in items), _MOST_LANES)
    if any(item.kind == "c" for item in items) or any(map(_is_truncation, nodes)):
        lanes = 1
    whole_vectors = "0"
    if lanes > 1:
        packed = [array for array in strides if array.type.is_packed]
        fits = u.all([u.compare("eq", strides[array][-1], str(array.type.item.size)) for array in packed])
        whole_vectors = u.select(fits, u.emit(f"and i64 {count}, {-lanes}"), "0")
    with contextlib.ExitStack() as loops:
        rows = {array: array.data for array in strides}
        for axis, length in enumerate(formula.shape[:-1]):
            index = loops.enter_context(u.counting("0", length))
            rows = {array: u.offset(row, u.mul(index, strides[array][axis])) for array, row in rows.items()}
        for start, stop, width in [("0", whole_vectors, lanes)] * (lanes > 1) + [(whole_vectors, count, 1)]:
            with u.counting(start, stop, width) as index:
                steps = {a: str(a.type.item.size) if width > 1 and a.type.is_packed else strides[a][-1] for a in rows}
                at = {array: u.offset(row, u.mul(index, steps[array])) for array, row in rows.items()}
                elements = {leaf: _load(u, leaf.type, at[leaf], steps[leaf], width) for leaf in leaves}
                store_element(u, _evaluate(u, formula, elements, width), at[result], width)
    if any(not item.is_whole for item in items):
        u.checked_call("has_no_flags")
    return result


def _is_truncation(node: Any) -> bool:
    is_cast = isinstance(node, Formula) and node.function == CAST
    return is_cast and node.type.item.kind in "iu" and not node.operands[0].type.item.is_whole


def _gathered(u: Lowering, item: Number, registers: Sequence[str]) -> Value:
    kind, result = vector(item.part, len(registers)), "poison"
    for lane, register in enumerate(registers):
        result = u.emit(f"insertelement {kind} {result}, {item.part} {register}, i32 {lane}")
    return Value(item, (result,))


def _load(u: Lowering, kind: Array, address: str, stride: str, lanes: int) -> Value:
    if lanes == 1 or kind.is_packed:
        return load_element(u, kind.item, address, lanes)
    addresses = [u.offset(address, u.mul(str(lane), stride)) for lane in range(lanes)]
    return _gathered(u, kind.item, [load_element(u, kind.item, each).reg for each in addresses])


def _evaluate(u: Lowering, node: Any, elements: dict[Value, Value], lanes: int) -> Value:
    if not isinstance(node, Formula):
        if is_array(node):
            return elements[node]
        return node if lanes == 1 else _gathered(u, node.type, [node.reg] * lanes)
    values, item = [_evaluate(u, operand, elements, lanes) for operand in node.operands], node.type.item
    if node.function == CAST:
        return convert(u, values[0], item) if _is_truncation(node) else cast(u, values[0], item, lanes)
    if node.function == WHERE:
        mask, kind = f"{vector('i1', lanes)} {values[0].reg}", vector(item.part, lanes)
        pairs = zip(values[1].regs, values[2].regs, strict=True)
        return Value(item, tuple(u.emit(f"select {mask}, {kind} {x}, {kind} {y}") for x, y in pairs))
    return Value(item, (_exact(u, node.function, values, lanes),))


def _exact(u: Lowering, ufunc: np.ufunc, values: Sequence[Value], lanes: int) -> str:
    item: Number = values[0].type
    kind, registers = vector(item.part, lanes), [value.reg for value in values]
    if ufunc in COMPARISONS:
        instruction = "fcmp" if item.kind == "f" else "icmp"
        return u.emit(f"{instruction} {COMPARISONS[ufunc][item.kind]} {kind} {', '.join(registers)}")
    operation = OPERATIONS[item.kind][ufunc]
    if operation in ("sqrt", "fabs"):
        return u.intrinsic(operation, kind, *registers)
    if operation == "not":
        return u.emit(f"icmp eq {kind} {registers[0]}, zeroinitializer")
    if ufunc is np.square:
        registers *= 2
    elif ufunc is np.reciprocal:
        registers.insert(0, "1.0" if lanes == 1 else _gathered(u, item, ["1.0"] * lanes).reg)
    return u.emit(f"{operation} {kind} {', '.join(registers)}")
