"""Gathers the ops on arrays into groups, one for each domain and layout, each of which becomes a fused program."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._base.array_spec import DType, Shape
from ..._base.thresholds import FOR_ONE_OP, FOR_SIX_OPS, FOR_THREE_OPS
from ..._fusion.builder import Builder, Form, form_of
from ..._fusion.loops import LIGHT
from ..._fusion.program import CAST, CLIP, MAX, MAX_ROW, MIN, TRUNCATE, WHERE
from . import plans
from .plans import Launch, signature_of
from .steps import NUMBERS, NUMPY_SCALARS, Steps
from .values import Known, Lazy, Op, Order, Place, Untraceable

_MAX_OPS = 256

# These raise no floating-point flag.
_QUIET = frozenset({
    WHERE, CLIP, MAX, MIN, np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal, np.negative,
    np.absolute, np.maximum, np.minimum, np.isnan, np.isinf, np.isfinite,
})  # fmt: skip

Array = Known | Lazy


class Group:
    def __init__(self, domain: Shape, order: Order) -> None:
        self.domain, self.order = domain, order
        self.builder = Builder()  # whose inputs are registers
        self.ops: dict[Any, Op] = {}
        self.places: list[list[Place]] = []
        self.fragile: set[int] = set()
        # An op's position, its array, its kind of shape, and its order.
        self.outputs: list[tuple[int, Known, int, Any]] = []
        self.write: tuple[int, Known] | None = None
        self.is_open = True
        self.is_strided = False  # whether NumPy would need its iterator, which takes a while to set up

    def gains(self) -> bool:
        weight = sum(map(_weight, self.builder.forms)) * (2 if self.is_strided else 1)
        weight += self.write is not None and weight > 1
        return math.prod(self.domain) >= (FOR_SIX_OPS if weight >= 6 else FOR_THREE_OPS if weight >= 3 else FOR_ONE_OP)

    def launch(self) -> Any:
        kept = [output[0] for output in self.outputs] + ([] if self.write is None else [self.write[0]])
        outputs = tuple((known.register, known.value.dtype, *rest) for _, known, *rest in self.outputs)
        target = None if self.write is None else self.write[1].register
        program = self.builder.program(kept)
        return Launch(program, self.builder, len(self.domain), outputs, target, self.places, frozenset(self.fragile))


class Recorder(Steps):
    def __init__(self) -> None:
        super().__init__()
        self.groups: list[Group] = []
        self.place = Place(0, "", 0, 0)  # of what is being traced
        self.is_fragile = False  # whether its warnings would come from inside NumPy, or from elements that it skips
        self.mask: Array | None = None  # of the present statement's target
        self.watched_masks: list[Array] = []
        self.large_ops = self.small_ops = self.routines = 0
        self.has_written = self.has_large_routine = False
        self._open: dict[tuple[Shape, Order], Group] = {}
        self._exposed: set[int] = set()  # registers

    # What an operand is

    def is_array(self, value: Any) -> bool:
        if type(value) is not Known or self.type_of(value) is not np.ndarray:
            return type(value) is Lazy
        if not signature_of(value.value):
            raise Untraceable("an array is empty, has no axes or many, or has an unusual dtype")
        return True

    def operand(self, value: Any) -> Array:
        """An array or a number."""
        if type(value) is Lazy:
            return value.exposed or value
        if not self.is_array(value):
            return self.require(value, NUMBERS)
        if value.value.dtype.type not in NUMPY_SCALARS:
            raise Untraceable("an array has a dtype that is not fused")
        return value  # type: ignore[no-any-return]

    def shape_of(self, value: Array) -> Shape:
        return value.op.shape if isinstance(value, Lazy) else getattr(value.value, "shape", ())

    def dtype_of(self, value: Array) -> Any:
        """The type itself for a Python number."""
        return value.op.dtype if isinstance(value, Lazy) else getattr(value.value, "dtype", type(value.value))

    def order_of(self, value: Array) -> Order:
        if isinstance(value, Lazy):
            return value.order
        shape = self.shape_of(value)
        strides = {axis: value.value.strides[axis] for axis in _long_axes(shape)}
        if min(strides.values(), default=1) <= 0 or len(set(strides.values())) < len(strides):
            raise Untraceable("an array is reversed, or overlaps itself")
        order = tuple(sorted(strides, key=strides.__getitem__, reverse=True))
        if len(order) < len(shape) and order != tuple(strides):
            raise Untraceable("a transposed array has an axis of one element, whose place is hard to foretell")
        return order

    def result_order(self, operands: Sequence[Array], shape: Shape) -> Order:
        """Where layouts disagree, the result's depends on whether NumPy reuses a temporary."""
        orders = [self.order_of(operand) for operand in operands]
        if all(list(order) == sorted(order) for order in orders):
            return _long_axes(shape)
        whole = max(orders, key=len)
        if len(whole) < len(shape) or any(tuple(axis for axis in whole if axis in order) != order for order in orders):
            raise Untraceable("the layouts of the operands disagree")
        return whole

    def broadcast(self, operands: Sequence[Array]) -> Shape:
        shapes = [self.shape_of(operand) for operand in operands]
        rank = max(map(len, shapes))
        axes = [{shape[axis] for shape in shapes if -axis <= len(shape)} - {1} for axis in range(-rank, 0)]
        if not rank or any(len(lengths) > 1 for lengths in axes):
            raise Untraceable("the operands do not broadcast to an array", lasting=not rank)
        return tuple(max(lengths, default=1) for lengths in axes)

    # Ops

    def apply(
        self,
        function: Any,
        operands: Sequence[Array],
        dtype: DType,
        options: tuple[Any, ...] = (),
        stored: DType | None = None,
        like: tuple[Shape, Order] | None = None,
    ) -> Lazy:
        """An elementwise op. ``like`` has its shape and order, if those do not follow from the operands."""
        masks = [getattr(operand, "mask", None) for operand in operands if self.shape_of(operand)]
        if like is None and any(masks) and not all(masks):
            raise Untraceable("selected elements meet another array")
        shape = self.broadcast(operands) if like is None else like[0]
        order = self.result_order(operands, shape) if like is None else like[1]
        key = shape, order
        for operand in operands:
            group = operand.op.group if type(operand) is Lazy and operand.op.shape == shape else None
            if group is not None and group.is_open and shape == (*group.domain[:-1], 1):  # one element for each row
                key = group.domain, group.order
        op = self._add(key, function, operands, dtype, options, stored, shape)
        return Lazy(op, order, self.mask if like is None and any(masks) else None)

    def cast(self, array: Array, dtype: DType) -> Lazy:
        truncates = self.dtype_of(array).kind == "f" and dtype.kind in "iu"
        return self.apply(TRUNCATE if truncates else CAST, [array], dtype)

    def reduce_rows(self, function: Any, array: Array, options: tuple[Any, ...], keeps_axis: bool) -> Lazy:
        domain, dtype = self.shape_of(array), self.dtype_of(array)
        is_c = self.order_of(array) == _long_axes(domain) if isinstance(array, Lazy) else array.value.flags.c_contiguous
        if not is_c or getattr(array, "mask", None) or len(domain) < 2 or not 1 < domain[-1] <= MAX_ROW:
            raise Untraceable("its rows cannot be reduced one by one")
        shape = (*domain[:-1], 1)
        op = self._add((domain, _long_axes(domain)), function, [array], dtype, options, None, shape)
        return self.drop_axis(Lazy(op, _long_axes(shape)), not keeps_axis)

    def drop_axis(self, rows: Lazy, drops: bool) -> Lazy:
        op = rows.op
        return Lazy(Op(op.group, op.position, op.shape[:-1], op.dtype), _long_axes(op.shape[:-1])) if drops else rows

    def _add(
        self, key: Any, function: Any, operands: Sequence[Array], dtype: DType, options: Any, stored: Any, shape: Shape
    ) -> Op:
        self.require_no_write()
        form = form_of(function, [self.dtype_of(operand) for operand in operands], dtype, options, stored)
        if form is None or dtype.type not in NUMPY_SCALARS or self.large_ops + self.small_ops >= _MAX_OPS:
            raise Untraceable("an op cannot be fused")
        for operand in operands:
            if type(operand) is Lazy and (
                operand.op.group is not self._open.get(key) or len(operand.op.shape) != len(key[0])
            ):
                self._close(operand.op.group)
        if key not in self._open:
            self._open[key] = Group(*key)
            self.groups.append(self._open[key])
        group = self._open[key]
        wiring = tuple([self._wire(group, operand) for operand in operands])
        if (form, wiring) not in group.ops:
            group.ops[form, wiring] = Op(group, ~group.builder.add_op(form, wiring), shape, form.stored)
            group.places.append([])
        op = group.ops[form, wiring]
        self.place = self.place._replace(turn=self.place.turn + 1)
        group.places[op.position].append(self.place)
        is_quiet = (
            function in _QUIET or (function is CAST and getattr(form.types[0], "char", "") != "d") or dtype.kind == "b"
        )
        if function is TRUNCATE or (self.is_fragile and not is_quiet):
            group.fragile.add(op.position)
        if math.prod(group.domain) >= FOR_SIX_OPS:
            self.large_ops += 1
        else:
            self.small_ops += 1
        return op

    def _wire(self, group: Group, operand: Array) -> int:
        if isinstance(operand, Lazy):
            if operand.op.group is group:
                return ~operand.op.position
            operand = operand.op.stored or self._store(operand)
            self.type_of(operand)
        if type(operand.value) is np.ndarray:
            group.is_strided |= operand.value.shape != group.domain or not operand.value.flags.forc
        inputs = group.builder.inputs
        return (
            inputs.index(operand.register) if operand.register in inputs else group.builder.add_input(operand.register)
        )

    def routine(self, function: Any, operands: Sequence[Known], shape: Shape, dtype: DType, work: int = 0) -> Known:
        """A call of one of ``_fusion.routines``. Its ``work`` is in elements, if its result does not show that."""
        self.require_no_write()
        result = self.new(np.empty(shape, dtype), is_blank=True)
        self.add(plans.ROUTINE, result.register, operands, function)
        self.routines += 1
        if (work or result.value.size) >= FOR_SIX_OPS:
            self.large_ops += 1
            self.has_large_routine = True
        else:
            self.small_ops += 1
        return result

    def require_no_write(self) -> None:
        if self.has_written:
            raise Untraceable("something comes after a write")

    # Results

    def _store(self, lazy: Lazy) -> Known:
        op, group = lazy.op, lazy.op.group
        kind = plans.WHOLE if op.shape == group.domain else plans.KEPT_AXIS
        kind = plans.DROPPED_AXIS if len(op.shape) < len(group.domain) else kind
        order = None if lazy.order == _long_axes(op.shape) else tuple(axis + len(op.shape) for axis in lazy.order)
        axes = order or tuple(range(len(op.shape)))
        blank = np.empty([op.shape[axis] for axis in axes], op.dtype).transpose(np.argsort(axes))
        known = self.new(blank, is_blank=True)
        group.outputs.append((op.position, known, kind, order))
        op.stored = op.stored or known
        return known

    def expose(self, array: Array) -> Known:
        """Give it memory of its own. That is filled when its group closes."""
        if isinstance(array, Known):
            return array
        if array.mask is not None:
            raise Untraceable("selected elements are needed by themselves")
        if array.exposed is None:
            stored = array.op.stored
            is_free = stored is not None and stored.register not in self._exposed
            array.exposed = (
                stored if stored and is_free and self.order_of(stored) == array.order else self._store(array)
            )
            self._exposed.add(array.exposed.register)
        return array.exposed

    def in_memory(self, array: Array) -> Known:
        known = self.expose(array)
        if isinstance(array, Lazy):
            self._close(array.op.group)
        self.type_of(known)
        return known

    def write(self, target: Known, value: Lazy) -> None:
        """It must be the last thing that is traced."""
        self.require_no_write()
        group = value.op.group
        if not group.is_open or not self.shape_of(target) == value.op.shape == group.domain:
            raise Untraceable("the value is broadcast, or has been computed already")
        self.order_of(target)
        group.write, self.has_written = (value.op.position, target), True

    def _close(self, group: Group) -> None:
        if group.is_open:
            group.is_open = False
            del self._open[group.domain, group.order]
            self.steps.append((plans.LAUNCH, -1, tuple(group.builder.inputs), group))

    def close_all(self) -> None:
        """The write comes last, since the others read what was there before."""
        for group in sorted(self._open.values(), key=lambda group: group.write is not None):
            self._close(group)
        for group in self.groups:
            if not group.outputs and group.write is None:  # it still runs, for its warnings
                op = next(iter(group.ops.values()))
                self._store(Lazy(op, _long_axes(op.shape)))


def _weight(form: Form) -> int:
    """In plain ops. Workers can share a slow ufunc, and NumPy is slow to start a reduction or a ``clip``."""
    return 1 if form.function in LIGHT or form.function in (CAST, np.divide) or form.options == (2,) else 3


def _long_axes(shape: Shape) -> Order:
    return tuple(axis for axis in range(-len(shape), 0) if shape[axis] > 1)
