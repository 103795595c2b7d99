"""A call that is recorded as it runs, so that nothing in it can go stale."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._array.apply import runtime_for
from .._array.array import operand
from .._array.keys import NUMBER_TYPES
from .._array.lazy_views import LazyView
from .._array.storage import storage_of
from .._array.views import _on_path
from .._base import trees
from .._base.array_spec import holds_objects
from .._base.op_def import OpDef
from .._handle.exports import shared
from .._handle.handle import Handle, wrap
from .._placement.scope import current_scope
from .._runtime.enqueue import make_room
from .._runtime.runtime import Runtime
from .._scheduler.node import NEW, Value
from .executable import Executable
from .numpy_results import NumpyResults
from .tracer import ARRAYS, Tracer, base_of, open_tracer

_FLAT = NUMBER_TYPES | {Handle}
_A_CALL = OpDef("a traced call", object, object)  # only its name is used, by errors


def call_recorded(name: str, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Run ``fn``, and enqueue its ops as one node. Inside another trace they join that one, and so can fuse."""
    arguments = _Arguments(args, kwargs)
    if (outer := open_tracer()) is not None:
        added = {base_of(handle) for handle in arguments.handles} - outer.arguments
        outer.arguments |= added
        try:
            return arguments.call(fn)
        finally:
            outer.arguments -= added

    runtime = runtime_of([handle._operand() for handle in arguments.handles])
    make_room(runtime, current_scope())  # now, since a refusal afterwards would leave what the code stored without data
    tracer = Tracer(runtime, name)
    tracer.arguments.update(map(base_of, arguments.handles))
    try:
        result = tracer.run(functools.partial(arguments.call, fn))
        executable, results, wait = _fill(tracer, name, tracer.live_stand_ins())
    except BaseException:
        # What it stored before it raised is still computed, as it would be eagerly. No variable changes.
        with contextlib.suppress(Exception):
            if kept := tracer.forget_effects():
                _fill(tracer, name, kept)
        raise
    executable.warn()
    executable.conclude(results, wait)
    return result


def runtime_of(arguments: list[Value]) -> Runtime:
    scope = current_scope()
    runtime = runtime_for(_A_CALL, arguments, scope)
    if runtime.closed and not scope.in_kernel():
        raise runtime.closed_error()
    return runtime


def read_only(value: Value) -> Handle:
    """For the snapshot of a NumPy array. A write to it, or to a view of it, would never reach the caller's array."""
    return _on_path(LazyView(value.type, storage_of(value), writable=False))  # type: ignore[return-value]


def _fill(tracer: Tracer, name: str, stand_ins: list[Value]) -> tuple[Executable, list[Value], int]:
    """Make the stand-ins the results of a node."""
    executable = Executable(tracer, name, [tracer.symbol_for(value) for value in stand_ins])
    wait = executable.wait_at_call()
    before = [(value.node_id, value.failure) for value in stand_ins]
    try:
        for value in stand_ins:
            value.failure = None
        return executable, executable.enqueue((), wait, stand_ins), wait
    except BaseException:
        if stand_ins and not _is_enqueued(stand_ins[0], tracer.runtime):
            for value, (node_id, failure) in zip(stand_ins, before, strict=True):  # or a wait would never end
                value.node_id, value.failure, value.cell = node_id, failure, None
        raise


def _is_enqueued(value: Value, runtime: Runtime) -> bool:
    cell = value.cell
    node = None if cell is None else cell.node
    if node is None:
        return value.data is not None or value.failure is not None
    return node in runtime.scheduler.inbox or node.state != NEW


class _Arguments:
    """A call's arguments, with a handle for each NumPy array. All else reaches the code as it is.

    A list or dict that holds a NumPy array has to be copied, so what the code does to the copy is done to it too.
    """

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._made: list[tuple[Any, Any]] = []
        if not kwargs and _FLAT.issuperset(map(type, args)):
            self.handles = [argument for argument in args if type(argument) is Handle]
        else:
            arrays = trees.find((args, kwargs), ARRAYS, trees.is_dataclass)
            self.handles = [array for array in arrays if type(array) is Handle]
            if len(self.handles) < len(arrays):
                args, kwargs = trees.replace(
                    (args, kwargs), np.ndarray, self._snapshot, trees.is_dataclass, made=self._made
                )
        self._args, self._kwargs = args, kwargs

    def _snapshot(self, array: np.ndarray[Any, Any]) -> Any:
        if holds_objects(array.dtype):
            return array
        self.handles.append(read_only(operand(array, self.handles)))
        return self.handles[-1]

    def call(self, fn: Callable[..., Any]) -> Any:
        copies = [(old, new, _contents(new)) for old, new in self._made if issubclass(type(old), list | dict)]
        try:
            result = fn(*self._args, **self._kwargs)
        finally:
            for old, new, before in copies:
                if [*map(id, _contents(new))] != [*map(id, before)]:
                    self._write_back(old, new)
        if type(result) is Handle:
            return result
        arrays = NumpyResults()
        snapshots: list[Any] = []
        result = trees.replace(result, np.ndarray, functools.partial(self._result, arrays, snapshots))
        for snapshot, is_private in zip(snapshots, arrays.are_private(), strict=True):
            if not is_private:
                snapshot._become(read_only(snapshot._current()))
        return result

    def _result(self, arrays: NumpyResults, snapshots: list[Any], array: np.ndarray[Any, Any]) -> Any:
        if holds_objects(array.dtype):
            return array
        for handle in self.handles:
            if type(array) is np.ndarray and handle._is_exported() and _are_alike(shared(handle), array):
                return handle
        arrays.add(array)
        snapshots.append(wrap(operand(array, self.handles)))
        return snapshots[-1]

    def _write_back(self, original: Any, copy: Any) -> None:
        originals = {id(new): old for old, new in self._made}
        if isinstance(original, list):
            original[:] = [originals.get(id(entry), entry) for entry in copy]
            return
        original.clear()
        for key, entry in copy.items():
            original[key] = originals.get(id(entry), entry)


def _are_alike(first: np.ndarray[Any, Any], second: np.ndarray[Any, Any]) -> bool:
    """The same elements of the same memory, as ``np.asarray`` gives them each time."""
    return first.dtype == second.dtype and first.__array_interface__ == second.__array_interface__


def _contents(container: Any) -> Sequence[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else [*container]
