"""A pure function's trace for one kind of input, and how each call gets its results."""

from __future__ import annotations

import enum
import numbers
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._array.lazy_views import LazyView
from .._array.storage import Storage, storage_of
from .._array.views import _on_path
from .._array.watches import Watch
from .._base import trees
from .._base.device_spec import Device, DeviceSpec
from .._handle.handle import Handle, wrap
from .._runtime.call_lock import CALL_LOCK
from .._runtime.runtime import Runtime
from .._scheduler.node import Value, next_node_id
from .._state.variable import Variable
from .executable import Executable
from .numpy_results import NumpyResults
from .program import is_symbol
from .recording import read_only
from .signatures import is_device
from .tracer import ARRAYS, Tracer, base_of, is_bound_elsewhere, value_of

# What a function may return besides arrays. Any other object could hide a traced value, or change between calls.
_CONSTANTS = (type(None), numbers.Number, str, bytes, np.generic, np.dtype, type, enum.Enum, range, slice)
_PASSED_ON = (*_CONSTANTS, Device, DeviceSpec, Variable)


class Trace:
    """``code(parameters)`` runs the function on a handle for each of ``values``."""

    def __init__(
        self, runtime: Runtime, name: str, code: Callable[[list[Handle]], Any], values: Sequence[Value]
    ) -> None:
        self.last_use = 0
        self._watch = Watch()
        start = next_node_id()
        tracer = Tracer(runtime, name, watch=self._watch)

        def run() -> _Template:
            parameters = [tracer.parameter(value) for value in values]
            return _Template(name, code(parameters), tracer, parameters, start)

        self._template: _Template = tracer.run(run)
        self._template.finish()
        self._executable = Executable(tracer, name, self._template.symbols, is_kept=True)
        self._watch.add(self._executable.captured)
        self._watch.add_what_was_read()
        self.sets_context = tracer.sets_context

    def accepts(self, arguments: Sequence[Value]) -> bool:
        """Whether it can run with these, which have the types that it was traced for."""
        runtime = self._executable.runtime
        if self._watch.written or runtime.closed:
            return False
        return not any(is_bound_elsewhere(value, runtime) for value in arguments)

    def __call__(self, arrays: Sequence[Any], values: Sequence[Value]) -> Any:
        return self._template.filled(_Sources(arrays, values, self._executable(values)))


class _Sources:
    """What one call's results are made from."""

    def __init__(self, arrays: Sequence[Any], values: Sequence[Value], results: Sequence[Value]) -> None:
        self.arrays, self.values, self.results = arrays, values, results
        self.made: dict[Any, Any] = {}  # what its results share

    def argument(self, position: int) -> Handle:
        array = self.arrays[position]
        return array if type(array) is Handle else read_only(self.values[position])


class _Slot:
    """Stands in a function's result for an array or a storage, which is made once for each call."""

    __slots__ = ("_make",)

    def __init__(self, make: Callable[[_Sources], Any]) -> None:
        self._make = make

    def of(self, call: _Sources) -> Any:
        if self not in call.made:
            call.made[self] = self._make(call)
        return call.made[self]


class _Template:
    """A function's result with a slot for each array.

    An array that shares memory with an argument, a captured handle or another result does so again at each call.
    """

    def __init__(self, name: str, result: Any, tracer: Tracer, parameters: list[Handle], start: int) -> None:
        self.symbols: list[Value] = []  # of the results that the call's node must have
        self._tracer, self._start = tracer, start
        self._positions = {base_of(handle): position for position, handle in enumerate(parameters)}
        self._storages: dict[Storage, _Slot] = {}
        self._numpy_results = NumpyResults()
        self._are_private: list[bool] = []
        for path, leaf in trees.leaves_by_path(result, is_device).items():
            if not issubclass(type(leaf), (*ARRAYS, *_PASSED_ON)):
                raise TypeError(
                    f"{name} returns an object of type {type(leaf).__name__} as {trees.label('result', path)}. A pure "
                    "function returns arrays, numbers, strings and None, in tuples, lists, dicts and dataclasses."
                )
        arrays = trees.find(result, ARRAYS)
        sharers = Counter(base_of(array) for array in arrays if type(array) is Handle)
        slots = {id(array): self._slot_for(array, sharers) for array in arrays}
        self._tree = trees.map_with_paths(lambda path, leaf: slots.get(id(leaf), leaf), result, is_device)
        del self._tracer, self._positions, self._storages

    def finish(self) -> None:
        """Call once the function's own result has been let go."""
        self._are_private += self._numpy_results.are_private()

    def filled(self, call: _Sources) -> Any:
        if type(self._tree) is _Slot:
            return self._tree.of(call)
        return trees.map_with_paths(
            lambda _, leaf: leaf.of(call) if type(leaf) is _Slot else leaf, self._tree, is_device
        )

    def _slot_for(self, array: Any, sharers: Counter[Storage | None]) -> _Slot:
        if issubclass(type(array), np.ndarray):
            are_private, index = self._are_private, self._numpy_results.add(array)
            position = self._result(value_of(array))
            return _Slot(lambda call: (wrap if are_private[index] else read_only)(call.results[position]))
        base = base_of(array) if type(array) is Handle and not array._is_scalar() else None
        if base is None or (sharers[base] == 1 and base.node_id > self._start and base not in self._positions):
            position = self._result(value_of(array))
            return _Slot(lambda call: wrap(call.results[position]))
        with CALL_LOCK:
            first, *views = array._as_path().lineage()
        steps = [self._view_again(view) for view in views]
        argument = self._positions.get(base)
        if argument is not None and not steps:
            return _Slot(lambda call: call.argument(argument))
        root = self._view_again(first) if argument is None else None

        def make(call: _Sources) -> Handle:
            with CALL_LOCK:
                view = root(call, None) if root else call.argument(argument or 0)._as_path()
            for step in steps:
                view = step(call, view)
            return _on_path(view)  # type: ignore[return-value]

        return _Slot(make)

    def _view_again(self, view: LazyView) -> Callable[[_Sources, LazyView | None], LazyView]:
        """How to make the like of one step of a view, on a call's own values."""
        array_type, step, writable, strided = view.type, view.step, view.writable, view.strided
        storage = None if view.storage is None else self._storage_slot(view.storage)
        extras = [] if step is None else [*map(self._extra_slot, step.extras)]

        def make(call: _Sources, parent: LazyView | None) -> LazyView:
            own = step and step._replace(extras=tuple(extra.of(call) for extra in extras))
            made = LazyView(array_type, None if storage is None else storage.of(call), parent, own, writable)
            made.strided = strided
            return made

        return make

    def _storage_slot(self, storage: Storage) -> _Slot:
        if storage.node_id < self._start:
            return _Slot(lambda call: storage)
        if storage not in self._storages:
            position = self._result(storage.current())
            self._storages[storage] = _Slot(lambda call: storage_of(call.results[position]))
        return self._storages[storage]

    def _extra_slot(self, extra: Any) -> _Slot:
        if type(extra) is not Value or not is_symbol(extra):
            return _Slot(lambda call: extra)
        position = self._result(extra)
        return _Slot(lambda call: call.results[position])

    def _result(self, value: Value) -> int:
        self.symbols.append(self._tracer.symbol_for(value))
        return len(self.symbols) - 1
