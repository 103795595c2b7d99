"""Any NumPy function or method on the ready path. The op's record tells all that is particular to it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..._base.interruptions import raise_if_foreign
from ..._base.ndarrays import (
    alias,
    broadcast_elements,
    call_with,
    elements,
    is_number,
    is_plain,
    is_stretched,
    is_writable,
    may_overlap,
)
from ..._placement.scope import Scope, current_scope
from ..._runtime.executor import current_runtime
from ..._runtime.runtime import Runtime
from .. import op as records
from ..dispatch import ALONE, BLAS, FUSABLE, runs_now
from ..op import Op
from ..state import HandleState, wrap_fresh
from .elementwise import compute
from .operands import product_cost, runtime_for
from .writes import claim, compute_into, write

if TYPE_CHECKING:
    import cython
else:
    from ..._base import directives as cython

# As C numbers, where this is compiled.
_COMPUTE, _VIEW, _WRITE = records.COMPUTE, records.VIEW, records.WRITE
_SIZES, _ANYTHING = records.SIZES, records.ANYTHING
_SQUARE, _OUTER, _DOT = records.SQUARE, records.OUTER, records.DOT
_ORDINARY, _SIZE, _DTYPE, _OUT = records.ORDINARY, records.SIZE, records.DTYPE, records.OUT
_ALONE, _FUSABLE, _BLAS = ALONE, FUSABLE, BLAS

_NDARRAY, _METHOD = np.ndarray, type(np.ndarray.sum)
_CONSTANT_TYPES = frozenset({complex, type, slice, type(...), type(np._NoValue)})
_DEEPEST_LIST, _MOST_LISTED = 8, 2**16


@cython.freelist(8)
@cython.cclass
class Source:
    """An array among a call's arguments, and the one before it."""

    __slots__ = ("data", "earlier", "handle", "root")

    handle: HandleState | None
    data: Any
    root: Any  # the buffer that the data lie in
    earlier: Source | None


@cython.freelist(2)
@cython.cclass
class Operands:
    """What is learned of a call's arguments while each handle is replaced by its data."""

    is_fit: bool  # else some argument is pending, or is nothing that the ready path knows
    views_only: bool  # as when the first has only its layout
    is_pinned: bool  # to the host, by a request or by an operand
    is_mixed: bool  # some array is not pinned
    first: HandleState | None
    sources: Source | None
    versions: int
    target: HandleState | None  # what it writes to
    target_root: Any
    largest: Any
    broadcast: float  # a bound on the size of the arguments broadcast together
    listed: float  # the elements inside lists
    product: float  # of all arguments' sizes
    factor: float  # of the arguments that are sizes themselves

    def take(self, item: Any, role: int) -> Any:
        """What NumPy is to get in place of an argument."""
        if item is None:
            return None
        if role == _ORDINARY:
            return self._data(item, 0)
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
            self.broadcast = max(self.broadcast, elements(item))
        elif item is not False:
            self.is_fit = False
        return item

    def _data(self, item: Any, depth: int) -> Any:
        cls = type(item)
        if cls is int or cls is float or cls is bool or cls is str or item is None:
            self.listed += depth > 0
        elif isinstance(item, HandleState):
            handle = item
            self.versions += handle._version()
            return self.add(handle, handle._ready(), depth)
        elif cls is list or cls is tuple:
            return self._entries(item, depth)
        elif is_plain(item) or is_number(item):
            self.add(None, item, depth)
        elif cls not in _CONSTANT_TYPES and not isinstance(item, np.dtype):
            self.is_fit = False
        return item

    def _entries(self, sequence: Any, depth: int) -> Any:
        listed, entries = self.listed, None
        self.is_fit = self.is_fit and depth < _DEEPEST_LIST and listed + len(sequence) <= _MOST_LISTED
        for position in range(len(sequence)):
            if not self.is_fit:
                break
            entry = sequence[position]
            data = self._data(entry, depth + 1)
            if data is not entry:
                if entries is None:
                    entries = list(sequence)
                entries[position] = data
        if not depth:
            self.product *= max(1.0, self.listed - listed)
        return sequence if entries is None else entries if type(sequence) is list else tuple(entries)

    def add(self, handle: HandleState | None, data: Any, depth: int) -> Any:
        if data is None:
            self.is_fit = False
            return None
        if self.first is None:
            self.first = handle
        if handle is not None and handle._is_pinned():
            self.is_pinned = True
        elif type(data) is _NDARRAY:
            self.is_mixed = True
        if type(data) is not _NDARRAY:
            self.listed += depth > 0
            return data
        self._add_source(handle, data, data if handle is None else handle._root)
        count = elements(data)
        if depth:
            self.listed += count
        elif self.largest is None:
            self.largest, self.product, self.broadcast = data, self.product * max(1, count), max(self.broadcast, count)
        else:
            self.product *= max(1, count)
            self.broadcast *= broadcast_elements(self.largest, data) / max(1, elements(self.largest))
            if count > elements(self.largest):
                self.largest = data
        return data

    def _add_source(self, handle: HandleState | None, data: Any, root: Any) -> None:
        source = Source.__new__(Source)
        source.handle, source.data, source.root, source.earlier = handle, data, root, self.sources
        self.sources = source

    def cost(self, op: Op, given: list[Any]) -> float:
        count = max(self.broadcast, self.listed) * self.factor
        if op.growth == _SQUARE:
            count *= count
        elif op.growth == _OUTER:
            count = max(count, self.product)
        elif op.growth >= _DOT:
            is_plain_product = len(given) >= 2 and not self.listed
            return product_cost(given[0], given[1], op.growth) if is_plain_product else self.product
        return op.weight * count

    def handles(self) -> tuple[Any, ...]:
        found, source = [], self.sources
        while source is not None:
            found.append(source.handle)
            source = source.earlier
        return tuple(found)

    def is_current(self) -> bool:
        versions, source = 0, self.sources
        while source is not None:
            versions += 0 if source.handle is None else source.handle._version()
            source = source.earlier
        return versions == self.versions

    def wrap(self, result: Any, runtime: Runtime) -> Any:
        """Handles for what NumPy gave, or None."""
        cls: Any = type(result)
        if cls is _NDARRAY:
            return self._wrap_array(result, runtime) if is_plain(result) else None
        if is_number(result):
            return None if self.views_only else self._fresh(result, runtime)
        if cls is int or cls is float or cls is bool or cls is complex:
            return self.wrap(np.asarray(result)[()], runtime)
        if cls is not list and not issubclass(cls, tuple):
            return None
        if self.is_pinned and self.is_mixed:
            return None  # a plan may place each result by its own operand
        entries = []
        for entry in result:
            made = self.wrap(entry, runtime)
            if made is None:
                return None
            entries.append(made)
            if type(entry) is _NDARRAY:
                self._add_source(made, entry, None)  # NumPy may give one array twice
        return cls(entries) if cls is list or cls is tuple else cls(*entries)

    def _wrap_array(self, result: Any, runtime: Runtime) -> Any:
        """Where NumPy gives back an argument, or a view of one, so does this."""
        viewed: HandleState | None = None
        root, source = None, self.sources
        while source is not None:
            if result is source.data:
                return source.handle
            if source.root is not None and may_overlap(result, source.root):
                if source.handle is None or (viewed is not None and viewed._storage is not source.handle._storage):
                    return None  # memory that the caller may write, or that two storages share
                viewed, root = source.handle, source.root
            source = source.earlier
        if viewed is not None:
            return viewed._of_view(result, root)
        if self.views_only or is_stretched(result):
            return None
        if is_writable(result):
            return self._fresh(result, runtime)
        root = alias(result, True)  # a view's own flag says whether it may be written
        return self._fresh(root, runtime)._of_view(result, root)

    def _fresh(self, result: Any, runtime: Runtime) -> HandleState:
        made = wrap_fresh(result, runtime)
        if self.is_pinned:
            made._pin()
        return made


def _new_operands(scope: Scope) -> Operands:
    operands = Operands.__new__(Operands)
    operands.is_fit, operands.broadcast, operands.product, operands.factor = True, 1, 1, 1
    operands.is_pinned = scope.request is not None
    if not cython.compiled:  # a compiled class starts with its fields cleared
        operands.first = operands.sources = operands.target = operands.largest = None
        operands.is_mixed, operands.views_only, operands.versions, operands.listed = False, False, 0, 0
    return operands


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
    if dtype is float or dtype is int or dtype is bool:
        return True
    try:
        return np.dtype(dtype).kind in "biufc"
    except Exception as error:
        raise_if_foreign(error)
        return False


def call(op: Op, function: Any, args: tuple[Any, ...], options: dict[str, Any] | None) -> Any:
    """Call ``function``, which is ``op.run`` or a method that does the same. NotImplemented declines the call."""
    scope = current_scope()
    if not scope.is_usual:
        return NotImplemented
    roles = op.positional_roles
    if roles is None:
        roles = op.find_positional_roles()
    operands, given, start = _new_operands(scope), list(args), 0
    if args and isinstance(args[0], HandleState) and (op.kind == _WRITE or op.weight == 0):
        given[0], start = operands.take(args[0], _OUT) if op.kind == _WRITE else _data_or_layout(operands, args[0]), 1
    elif op.kind == _WRITE:
        return NotImplemented
    if op.kind == _VIEW and scope.request is not None:
        operands.views_only = True  # its copy would stay with the array, whatever is requested
    for position in range(start, len(args)):
        given[position] = operands.take(args[position], roles[position] if position < len(roles) else _ORDINARY)
        if not operands.is_fit:
            return NotImplemented
    if options:
        options = _with_data(operands, op, options)
    runtime = _runtime_of(operands, op, scope) if operands.is_fit else None
    if runtime is None or (op.needs_plan is not None and _needs_plan(op, given, options)):
        return NotImplemented
    work = _BLAS if op.growth >= _DOT else _FUSABLE if op.fuses else _ALONE
    if op.weight and not runs_now(runtime, operands.cost(op, given), work):
        return NotImplemented

    target = operands.target
    if target is not None:
        # Claiming the target may have moved it to a new buffer. The old one, which a source may be, has the same data.
        sources, root = operands.handles(), operands.target_root
        if not write(target, runtime, root, sources, operands.versions, function, tuple(given), options):
            return NotImplemented
        return None if op.kind == _WRITE else target

    if type(function) is _METHOD and type(given[0]) is not _NDARRAY:
        function = getattr(type(given[0]), function.__name__, function)
    try:
        result = call_with(function, tuple(given), options)
    except Exception as error:
        raise_if_foreign(error)
        return NotImplemented
    if op.is_query:
        return result
    made = operands.wrap(result, runtime) if operands.is_current() else None
    if made is None:
        return NotImplemented
    runtime.ready_ops += op.weight > 0
    return made


def _data_or_layout(operands: Operands, handle: HandleState) -> Any:
    operands.versions += handle._version()
    data = handle._ready()
    if data is None:
        data, operands.views_only = handle._layout(), True
    return operands.add(handle, data, 0)


def _with_data(operands: Operands, op: Op, options: dict[str, Any]) -> dict[str, Any]:
    changed = options
    for name, item in options.items():
        data = operands.take(item, op.roles.get(name, _ORDINARY))
        if data is not item:
            changed = {**changed, name: data}
    return changed


def _runtime_of(operands: Operands, op: Op, scope: Scope) -> Runtime | None:
    handle = operands.first if operands.target is None else operands.target
    if handle is not None:
        runtime = runtime_for(handle)
    elif op.kind == _COMPUTE and (operands.sources is not None or op.takes == _SIZES or op.takes == _ANYTHING):
        if scope.before_op is not None:
            scope.before_op()
        runtime = current_runtime(scope)
        if not (runtime.runs_inline and runtime.has_ready_path):
            return None
    else:
        return None  # views of NumPy's arrays are NumPy's, and so is arithmetic on Python's numbers
    if runtime is not None and op.data_decide and (scope.strict or not runtime.has_only_host):
        return None  # what is refused, and where later ops are placed, must not depend on timing
    return runtime


def _needs_plan(op: Op, given: list[Any], options: dict[str, Any] | None) -> bool:
    try:
        return bool(op.needs_plan(*given, **(options or {})))  # type: ignore[misc]
    except Exception as error:
        raise_if_foreign(error)
        return True  # the plan raises NumPy's error


def call_ufunc(handle: HandleState, op: Op, inputs: tuple[Any, ...], options: dict[str, Any] | None) -> Any:
    """``handle`` is among the arguments, and ``out`` is a tuple if it is given. NotImplemented declines the call."""
    if not options:
        if op.is_simple and inputs[-1] is not None and type(inputs[0]) is not list and type(inputs[-1]) is not list:
            result = compute(handle, op, inputs[0], inputs[1] if len(inputs) == 2 else None)
            return NotImplemented if result is None else result
    elif "out" in options and len(options["out"]) == 1:
        out = options["out"][0]
        if op.is_simple and len(options) == 1 and compute_into(handle, op, inputs, out):
            return out
        options = {**options, "out": out}
    return call(op, op.run, inputs, options)
