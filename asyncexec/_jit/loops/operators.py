"""Sends an operator, a subscript or a store to the module for its operands' types."""

from __future__ import annotations

import operator
from typing import Any

from . import arrays, elementwise, lists, prelude, reductions, scalars, sequences
from .casts import as_index, convert, load_element, store_element
from .elementwise import computed, is_array
from .lowering import Inline, Lowering
from .values import INT, NONE, Const, List, Number, Unsupported, Value, compound, is_compound, literal, whole


def operate(u: Lowering, function: scalars.Operator, *operands: Any) -> Any:
    if function is operator.matmul:
        return reductions.matmul(u, *operands)
    if any(map(is_array, operands)):
        return elementwise.operate(u, function, *operands)
    kinds = [operand.type for operand in operands]
    if function is operator.add and all(is_compound(operand, tuple) for operand in operands):
        return compound(tuple, [part for operand in operands for part in operand.parts])
    if function is operator.mul and isinstance(kinds[0], List) and kinds[1] is INT:
        return Inline(prelude.repeated, operands)
    if function in (operator.eq, operator.ne):
        if all(isinstance(kind, Const) for kind in kinds) and all(type(kind.item) is str for kind in kinds):
            return literal(function(*(kind.item for kind in kinds)))
        if all(is_compound(operand, tuple) for operand in operands):
            return _compare_tuples(u, function, *operands)
    return scalars.operate(u, function, *operands)


def _compare_tuples(u: Lowering, function: scalars.Operator, a: Value, b: Value) -> Value:
    # Python finds a NaN equal to itself inside a tuple.
    if not all(isinstance(part.type, Number) and part.type.is_whole for part in (*a.parts, *b.parts)):
        raise Unsupported("it compares tuples of other things than integers")
    pairs = [scalars.operate(u, operator.eq, x, y).reg for x, y in zip(a.parts, b.parts, strict=False)]
    same = u.all(pairs) if len(a.parts) == len(b.parts) else "false"
    return Value(literal(True).type, (same if function is operator.eq else u.negate(same),))


def get_item(u: Lowering, owner: Value, key: Value) -> Any:
    if not is_array(owner):
        if is_compound(owner, tuple) and is_compound(key, slice):
            return sequences.sliced_tuple(owner, key)
        if isinstance(owner.type, List) and is_compound(key, slice) and key.parts[2] == NONE:
            ends = [end if end == NONE else whole(as_index(u, end)) for end in key.parts[:2]]
            return Inline(prelude.part_of_list, [owner, *ends])
        return sequences.item(u, owner, key)
    if isinstance(key.type, List):
        return Inline(prelude.take_listed, [owner, key])
    if is_array(key):
        if key.type.item.kind not in "biu":
            raise Unsupported(f"it indexes with a {key.type}")
        return Inline(prelude.compress if key.type.item.kind == "b" else prelude.take, [owner, key])
    selected = arrays.select(u, owner, key)
    return load_element(u, owner.type.item, selected) if isinstance(selected, str) else selected


def set_item(u: Lowering, owner: Value, key: Value, value: Any) -> Any:
    if isinstance(owner.type, List):
        lists.set_item(u, owner, key, computed(u, value))
        return NONE
    if not arrays.as_array(owner).is_writable:
        raise Unsupported("it writes to a read-only array")
    if is_array(key) and key.type.item.kind == "b" and isinstance(value.type, Number):
        convert(u, value, owner.type.item)
        return Inline(prelude.put_where, [owner, key, value])
    if is_array(key) and key.type.item.kind == "i" and isinstance(value.type, Number):
        return Inline(prelude.put_number_at, [owner, key, convert(u, value, owner.type.item)])
    if is_array(key) and key.type.item.kind == "i" and is_array(value):
        return Inline(prelude.put_at, [owner, key, value])
    selected = arrays.select(u, owner, key)
    if isinstance(selected, str):
        element = convert(u, value, owner.type.item)
        u.remember(selected, element.type.size)
        store_element(u, element, selected)
    elif is_compound(value, tuple, list):
        row = arrays.allocate(u, owner.type.item, [str(len(value.parts))])
        for position, part in enumerate(value.parts):
            store_element(u, convert(u, part, row.type.item), u.offset(row.data, position * row.type.item.size))
        arrays.copy_into(u, selected, row)
    else:
        elementwise.assign(u, selected, value)
    return NONE
