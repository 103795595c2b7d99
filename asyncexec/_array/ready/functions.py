"""Any NumPy function or method on the ready path. The op's record tells all that is particular to it."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..._base.ndarrays import (
    broadcast_elements,
    call_with,
    elements,
    is_number,
    is_plain,
    is_stretched,
    is_writable,
    may_overlap,
)
from ..._base.op_def import CHEAP
from ..._placement.scope import current_scope
from ..._runtime.executor import current_runtime
from ..._runtime.runtime import Runtime
from .. import op as records
from ..op import Op
from ..pacing import ALONE, BLAS, FUSABLE, runs_here
from ..state import HandleState, wrap_fresh
from .operands import product_cost, runtime_for, version_of
from .writes import claim, write

# As C numbers, where this is compiled.
_WRITE, _SQUARE, _OUTER, _DOT = records.WRITE, records.SQUARE, records.OUTER, records.DOT
_ORDINARY, _SIZE, _DTYPE, _OUT = records.ORDINARY, records.SIZE, records.DTYPE, records.OUT
_ALONE, _FUSABLE, _BLAS, _LONGEST_LIST = ALONE, FUSABLE, BLAS, CHEAP

_NDARRAY, _METHOD = np.ndarray, type(np.ndarray.sum)
_CONSTANT_TYPES = frozenset({bool, complex, str, type, slice, type(...), type(np._NoValue)})
_DEEPEST_LIST = 8


class Operands:
    """The arrays among a call's arguments, gathered while each handle is replaced by its data."""

    def __init__(self) -> None:
        self.is_fit = True  # else some argument is pending, or is nothing that the ready path knows
        self.is_stale = False  # the first has only its layout, which serves for views
        self.first: HandleState | None = None
        # Three entries for each array: the handle or None, the data, and the buffer that those lie in.
        self.arrays: list[Any] = []
        self.versions = 0
        self.target: HandleState | None = None  # given as ``out``
        self.target_root: Any = None
        self.largest: Any = None
        self.broadcast = 1.0  # a bound on the size of the direct arguments broadcast together
        self.listed = 0.0  # the elements inside lists
        self.product = 1.0
        self.factor = 1.0  # of the arguments that are sizes

    def take(self, item: Any, role: int) -> Any:
        """What NumPy is to get in place of an argument."""
        if item is None:
            return None
        if role == _ORDINARY:
            listed = self.listed
            data = self._data(item, 0)
            self.product *= max(1.0, self.listed - listed)
            return data
        if role == _SIZE:
            data = self._data(item, 0)
            self.factor *= _size_in(data) if self.is_fit else 1
            return data
        if role == _DTYPE:
            self.is_fit = self.is_fit and _is_numeric(item)
        elif role == _OUT and isinstance(item, HandleState):
            self.target = item
            item = claim(item)
            self.target_root = self.target._root
            self.is_fit = self.is_fit and item is not None
        elif item is not False:
            self.is_fit = False
        return item

    def _data(self, item: Any, depth: int) -> Any:
        cls = type(item)
        if isinstance(item, HandleState):
            handle = item
            self.versions += handle._version()
            return self.add(handle, handle._ready(), depth)
        if cls is list or cls is tuple:
            if depth == _DEEPEST_LIST or self.listed + len(item) > _LONGEST_LIST * _DEEPEST_LIST:
                self.is_fit = False
                return item
            entries = []
            for entry in item:
                entries.append(self._data(entry, depth + 1))
                if not self.is_fit:
                    break
            return entries if cls is list else tuple(entries)
        if cls is int or cls is float or item is None or is_number(item) or cls in _CONSTANT_TYPES:
            self.listed += depth > 0
        elif is_plain(item):
            self.add(None, item, depth)
        elif not isinstance(item, np.dtype):
            self.is_fit = False
        return item

    def add(self, handle: HandleState | None, data: Any, depth: int) -> Any:
        if data is None:
            self.is_fit = False
            return None
        if self.first is None:
            self.first = handle
        count = elements(data)
        if type(data) is _NDARRAY:
            self.arrays.append(handle)
            self.arrays.append(data)
            self.arrays.append(data if handle is None else handle._root)
        if depth:
            self.listed += count
        else:
            self.product *= max(1, count)
            self.broadcast *= broadcast_elements(self.largest, data) / max(1, elements(self.largest))
            if count > elements(self.largest):
                self.largest = data
        return data

    def cost(self, op: Op, given: list[Any]) -> float:
        count = max(self.broadcast, self.listed) * self.factor
        if op.growth == _SQUARE:
            count *= count
        elif op.growth == _OUTER:
            count = self.product
        elif op.growth >= _DOT:
            is_plain_product = len(given) >= 2 and not self.listed
            return product_cost(given[0], given[1], op.growth) if is_plain_product else self.product
        return op.weight * count

    def is_current(self) -> bool:
        versions = 0
        for position in range(0, len(self.arrays), 3):
            versions += version_of(self.arrays[position])
        return versions == self.versions

    def wrap(self, result: Any, runtime: Runtime) -> Any:
        """Handles for what NumPy gave, or None."""
        cls: Any = type(result)
        if cls is _NDARRAY:
            return self._wrap_array(result, runtime) if is_plain(result) else None
        if is_number(result):
            return None if self.is_stale else wrap_fresh(result, runtime)
        if cls is int or cls is float or cls is bool or cls is complex:
            return self.wrap(np.asarray(result)[()], runtime)
        if cls is not list and not issubclass(cls, tuple):
            return None
        entries = []
        for entry in result:
            entries.append(self.wrap(entry, runtime))
            if entries[-1] is None:
                return None
        return cls(entries) if cls is list or cls is tuple else cls(*entries)

    def _wrap_array(self, result: Any, runtime: Runtime) -> Any:
        """Where NumPy gives back an argument, or a view of one, so does this."""
        viewed: HandleState | None = None
        root = None
        for position in range(0, len(self.arrays), 3):
            handle = self.arrays[position]
            if result is self.arrays[position + 1]:
                return handle
            if self.arrays[position + 2] is not None and may_overlap(result, self.arrays[position + 2]):
                if handle is None or (viewed is not None and viewed._storage is not handle._storage):
                    return None  # memory that the caller may write, or that two storages share
                viewed, root = handle, self.arrays[position + 2]
        if viewed is not None:
            return viewed._of_view(result, root)
        if self.is_stale or not is_writable(result) or is_stretched(result):
            return None
        made = wrap_fresh(result, runtime)
        self.arrays.append(made)  # for a function that gives one array twice
        self.arrays.append(result)
        self.arrays.append(None)
        return made


def _size_in(argument: Any) -> float:
    """By how much a count, a shape or an array of counts can multiply the work."""
    if type(argument) is list or type(argument) is tuple:
        size = 1.0
        for entry in argument:
            size *= _size_in(entry)
        return size
    if type(argument) is int:
        return max(1.0, min(abs(argument), 2**62))
    if not (is_plain(argument) or is_number(argument)) or argument.dtype.kind not in "iu":
        return 1
    return max(1.0, sum(map(abs, argument.ravel().tolist()))) if elements(argument) <= 256 else 2.0**62


def _is_numeric(dtype: Any) -> bool:
    try:
        return np.dtype(dtype).kind in "biufc"
    except Exception:
        return False


def call(op: Op, function: Any, args: tuple[Any, ...], options: Any) -> Any:
    """Call ``function``, which is ``op.run`` or a method that does the same. NotImplemented declines the call."""
    scope = current_scope()
    if not scope.is_usual:
        return NotImplemented
    roles = op.positional_roles
    if roles is None:
        roles = op.find_positional_roles()
    operands = Operands()
    given = []
    if args and isinstance(args[0], HandleState):
        handle: Any = args[0]
        if op.kind == _WRITE:
            given.append(operands.take(handle, _OUT))
        else:
            operands.versions = handle._version()
            data = handle._ready()
            if data is None and op.weight == 0:
                data, operands.is_stale = handle._layout(), True
            if data is None:
                return NotImplemented
            given.append(operands.add(handle, data, 0))
    elif op.kind == _WRITE:
        return NotImplemented
    for position in range(len(given), len(args)):
        given.append(operands.take(args[position], roles[position] if position < len(roles) else _ORDINARY))
    if options:
        options = {name: operands.take(item, op.roles.get(name, _ORDINARY)) for name, item in options.items()}
    if not operands.is_fit:
        return NotImplemented

    handle = operands.first if operands.target is None else operands.target
    runtime = _open_runtime(scope) if handle is None else runtime_for(handle)
    if runtime is None or (op.data_decide and (scope.strict or not runtime.has_only_host)):
        return NotImplemented  # what is refused, and where later ops are placed, must not depend on timing
    if operands.target is not None:
        operands.broadcast = max(operands.broadcast, elements(operands.target._numpy))
    work = _BLAS if op.growth >= _DOT else _FUSABLE if op.fuses else _ALONE
    try:
        if op.needs_plan is not None and op.needs_plan(*given, **(options or {})):
            return NotImplemented
    except TypeError:
        return NotImplemented
    if op.weight and not runs_here(runtime, operands.cost(op, given), work):
        return NotImplemented
    if operands.target is not None:
        return _write(operands, runtime, op, function, tuple(given), options)

    if type(function) is _METHOD and type(given[0]) is not _NDARRAY:
        function = getattr(type(given[0]), function.__name__, function)
    try:
        result = call_with(function, tuple(given), options)
    except Exception:
        return NotImplemented
    if op.is_query:
        return result
    made = operands.wrap(result, runtime) if operands.is_current() else None
    if made is None:
        return NotImplemented
    runtime.ready_ops += op.weight > 0
    return made


def _open_runtime(scope: Any) -> Runtime | None:
    """For a call that has no handle to follow."""
    if scope.before_op is not None:
        scope.before_op()
    runtime = current_runtime(scope)
    return runtime if runtime.runs_inline and runtime.has_ready_path else None


def _write(operands: Operands, runtime: Runtime, op: Op, function: Any, given: tuple[Any, ...], options: Any) -> Any:
    target = operands.target
    assert target is not None
    # Claiming the target may have moved it to a new buffer. The old one, which a source may be, has the same data.
    sources = tuple(operands.arrays[::3])
    if not write(target, runtime, operands.target_root, sources, operands.versions, function, given, options):
        return NotImplemented
    return None if op.kind == _WRITE else target
