"""``Variable``: a name for a value that assignments replace, in call order."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .._array.apply import apply, in_order
from .._array.array import Array, operand, values
from .._array.views import read_only_view
from .._base.array_spec import DType, Shape, describe
from .._base.device_spec import HOST, Device, DeviceLike, as_device_spec, short_name
from .._base.op_def import OpDef
from .._handle.handle import Handle, wrap
from .._handle.protocols import array_function, array_ufunc, binary_operator
from .._ops.families.indexing import getitem
from .._ops.index_keys import parse_index
from .._ops.table import OPS
from .._placement.policy import DevicePolicy
from .._placement.scope import changed_scope, current_scope
from .._runtime.call_lock import CALL_LOCK
from .._runtime.executor import successor_of
from .._runtime.plan import ArrayType
from .._scheduler.node import Value
from .ops import ASSIGN, ASSIGN_ADD, ASSIGN_SUB, CREATE, READ, REPLACE, REPORT, STORE
from .partial_updates import APPLY_PATCH, ASSIGN_ADD_AT, ASSIGN_AT


def _binary(function: Callable[..., Any]) -> Callable[[Variable, Any], Any]:
    return lambda self, other: binary_operator(OPS[function], self, other)


def _both_ways(function: Callable[..., Any]) -> tuple[Callable[[Variable, Any], Handle], ...]:
    return _binary(function), lambda self, other: binary_operator(OPS[function], other, self)


def _unary(function: Callable[..., Any]) -> Callable[[Variable], Handle]:
    return lambda self: OPS[function].enqueue(self)


class Variable(Array):
    """An array that tasks and threads share and update. It stays on one device, and keeps its shape and dtype.

    Reads and assignments give handles without waiting. They take effect in call order, atomically across threads. A
    failed or cancelled assignment leaves the value as it was. In a formula, a variable stands for its ``read()``.

    Args:
        value: The first value: a handle, or anything that ``asarray`` takes.
        device: Where it lives. By default it is placed as an op would be, so on an accelerator if there is one.

    Raises:
        PlacementError: The executor has no such device.
        TypeError: It is made while a function is traced.

    Examples:
        >>> import asyncexec as ae
        >>> counts = ae.Variable([0, 0])
        >>> before = counts.read()
        >>> counts.assign_add([1, 2]).resolve(), before.resolve()
        (array([1, 2]), array([0, 0]))
    """

    __slots__ = ("_state",)

    _state: Value  # replaced only under the call lock

    def __init__(self, value: Any, *, device: DeviceLike | None = None) -> None:
        scope = current_scope()
        if scope.is_traced():
            raise TypeError("a Variable cannot be made while a function is traced: make it outside, and use it inside")
        request = scope.request if device is None else HOST.merge(as_device_spec(device))
        [initial] = values(value)
        if not initial.type.known:
            wrap(initial)._known_type()
        # Making a variable is how its value is put on its device, so no policy refuses that copy.
        # It may outlive the request that made it, so that request's group must not cancel it.
        with changed_scope(request=request, policy=DevicePolicy.SILENT, group=None):
            [state] = apply(CREATE, [initial])
        array_type = state.type
        state.type = array_type.home.array_type(
            array_type.shape, array_type.dtype, memory=array_type.memory, pinned=True, resource=True
        )
        self._state = state

    def _current(self) -> Value:
        tracer = current_scope().tracer
        return self._own_state() if tracer is None else tracer.load_variable(self)

    def _type(self) -> ArrayType:
        return self._own_state().type  # type: ignore[no-any-return]

    def _own_state(self) -> Value:
        with CALL_LOCK:  # a small update writes in place, on its caller, if it finds that nobody else holds the state
            state = self._state
        if state.type.runtime.forked and state.data is not None and state.type.in_host_memory:
            moved = _in_forked_child(state)
            with CALL_LOCK:
                if self._state is state:
                    self._state = moved
            return self._state
        return state

    def _store(self, state: Value) -> None:
        tracer = current_scope().tracer
        if tracer is None:
            self._state = state
        else:
            tracer.store_variable(self, state)

    @property
    def shape(self) -> Shape:
        """Its shape, which never changes."""
        return self._state.type.shape  # type: ignore[no-any-return]

    @property
    def dtype(self) -> DType:
        """Its dtype, which never changes."""
        return self._state.type.dtype  # type: ignore[no-any-return]

    @property
    def device(self) -> Device:
        """Where its value lives, and where its ops run."""
        return self._state.type.home.device  # type: ignore[no-any-return]

    def read(self) -> Handle:
        """Give a handle for the value as of this call. Later assignments never change that handle."""
        return wrap(apply(READ, [self._current()])[0])

    def assign(self, v: Any) -> Handle:
        """Replace the value, and give a handle for the new one. The assignment runs even if you drop that handle.

        Args:
            v: The new value, which is broadcast and cast as by ``np.copyto``.

        Raises:
            ValueError: ``v`` cannot be broadcast to the variable's shape.
            TypeError: It cannot be cast to its dtype.
        """
        new = operand(v, (self,))
        fits = type(new) is Value and new.type.known and (new.type.shape, new.type.dtype) == (self.shape, self.dtype)
        return self._update(REPLACE if fits else ASSIGN, new)

    def assign_add(self, v: Any) -> Handle:
        """Add to the value as NumPy's ``+=`` does, in one atomic step, and give a handle for the new value.

        Args:
            v: What to add. Its errors are those of ``assign``.
        """
        return self._update(ASSIGN_ADD, operand(v, (self,)))

    def assign_sub(self, v: Any) -> Handle:
        """Subtract from the value as NumPy's ``-=`` does, in one atomic step, and give a handle for the new value.

        Args:
            v: What to subtract. Its errors are those of ``assign``.
        """
        return self._update(ASSIGN_SUB, operand(v, (self,)))

    def assign_at(self, index: Any, value: Any) -> Handle:
        """Replace a part of the value, as ``a[index] = value`` does, in one atomic step.

        It costs the size of the change, unless a ``read()`` that is still held needs the old value.

        Args:
            index: Any index that NumPy takes, handles included.
            value: The new part, which is cast as by ``assign``.

        Returns:
            An empty handle, to wait for or to cancel. If it raises, the variable is unchanged.
        """
        return self._update_at(ASSIGN_AT, index, value)

    def assign_add_at(self, index: Any, value: Any) -> Handle:
        """Add to a part of the value, as ``np.add.at(a, index, value)`` does, in one atomic step.

        Args:
            index: Any index that NumPy takes, handles included. An element that it names twice gets both additions.
            value: What to add, which is cast as by ``assign_add``.

        Returns:
            An empty handle, to wait for or to cancel. If it raises, the variable is unchanged.
        """
        return self._update_at(ASSIGN_ADD_AT, index, value)

    def _update(self, op: OpDef, given: Any) -> Handle:
        return wrap(in_order(self._type().runtime, lambda: [self._apply_and_store(op, given)])[0])

    def _update_at(self, op: OpDef, key: Any, value: Any) -> Handle:
        index, operands = parse_index(self, key)
        given, attrs = operand(value, (self,)), {"index": index}

        def patched(old: Value) -> tuple[Value, Value]:
            patch, done = apply(op, [old, given, *operands], attrs)
            state, applied = apply(APPLY_PATCH, [old, patch, *operands], attrs)
            if applied.data is None:
                [done] = apply(REPORT, [done, applied])
            return state, done

        return wrap(in_order(self._type().runtime, lambda: [self._advance(patched)])[0])

    def _apply_and_store(self, op: OpDef, given: Any) -> Value:
        """Call with the call lock held."""

        def assigned(old: Value) -> tuple[Value, Value]:
            [new] = apply(op, [old, given])
            return apply(STORE, [old, new])[0], new

        return self._advance(assigned)

    def _advance(self, step: Callable[[Value], tuple[Value, Value]]) -> Value:
        """Call with the call lock held. ``step(old)`` gives the next state, and the caller's result."""
        if current_scope().is_traced():
            state, result = step(self._current())
            self._store(state)
            return result
        while True:
            old = self._own_state()
            state, result = step(old)
            # The lock lets in a finaliser or signal handler, which may have assigned meanwhile. Python runs neither
            # between this comparison and the assignment, since no call or allocation lies between them.
            if self._state is old:
                self._state = state
                return result

    def __repr__(self) -> str:
        return f"<Variable {describe(self.shape, self.dtype)} on {short_name(self.device.name)}>"

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __iter__(self) -> Iterator[Handle]:
        return iter(read_only_view(self.read()))  # type: ignore[call-overload, no-any-return]

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __matmul__, __rmatmul__ = _both_ways(operator.matmul)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __divmod__, __rdivmod__ = _binary(divmod), _both_ways(divmod)[1]
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)
    __neg__, __pos__ = _unary(operator.neg), _unary(operator.pos)
    __abs__, __invert__ = _unary(operator.abs), _unary(operator.invert)
    __hash__ = object.__hash__

    def __getitem__(self, key: Any) -> Handle:
        return getitem(self, key)  # type: ignore[return-value]

    def __array_ufunc__(self, ufunc: Any, method: str, /, *inputs: Any, **options: Any) -> Any:
        return array_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> Any:
        return array_function(function, types, args, kwargs)

    def _refuse_write(self, *operands: Any) -> NoReturn:
        # Left to Python, ``v += 1`` would rebind the name to a handle, and the variable would stay as it was.
        raise TypeError(
            "a Variable changes only through assign(), assign_add() and assign_sub(), or in part through assign_at()"
        )

    __setitem__ = __iadd__ = __isub__ = __imul__ = __itruediv__ = __ifloordiv__ = __imod__ = _refuse_write
    __ipow__ = __imatmul__ = __iand__ = __ior__ = __ixor__ = __ilshift__ = __irshift__ = _refuse_write

    def __copy__(self) -> Variable:
        return Variable(self, device=self.device)

    def __deepcopy__(self, memo: Any) -> Variable:
        return self.__copy__()

    # All below wait.

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.read().resolve(), dtype, copy=copy)  # read-only unless it is a copy

    def __bool__(self) -> bool:
        return bool(self.read())

    def __int__(self) -> int:
        return int(self.read())

    def __float__(self) -> float:
        return float(self.read())

    def __complex__(self) -> complex:
        return complex(self.read())

    def __reduce__(self) -> tuple[Any, ...]:
        return Variable, (self.__array__(),)


def _in_forked_child(state: Value) -> Value:
    """A finished state in host memory, on the runtime that stands in for its own."""
    array_type = state.type
    runtime = successor_of(array_type.runtime)
    home = runtime.home_of.get(array_type.home.device, runtime.host)
    memory = runtime.home_of.get(array_type.memory.device, runtime.host)
    moved_type = home.array_type(array_type.shape, array_type.dtype, memory=memory, pinned=True, resource=True)
    return Value(state.node_id, moved_type, state.data)
