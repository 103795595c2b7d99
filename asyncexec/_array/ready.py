"""The ready path: a cheap op on computed host arrays is NumPy's own call, and a wrapper for its result.

Each function gives None, or False, to leave a call to the general path. So does a call that raises, since only that
path knows whether an error belongs at the call or on waiting.

Readers announce themselves to nobody. They compare their operands' versions before and after, and give up if another
thread has written meanwhile. Writers hold the call lock.

It is one module, so that the compiler can inline its small functions.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .._base.ndarrays import (
    COMPILED,
    broadcast_elements,
    call_one,
    call_three,
    call_two,
    call_with,
    elements,
    float_kind,
    is_inexact,
    is_number,
    is_plain,
    is_same_view,
    is_writable,
    item_at,
    last_length,
    length,
    rank,
    set_at,
)
from .._base.op_def import BLAS_GAIN, ufunc_cost
from .._fusion.direct import call_small, update_small
from .._placement.scope import current_scope
from .._runtime.call_lock import CALL_LOCK
from .._runtime.executor import default_runtime
from .._runtime.runtime import Runtime
from .._scheduler.node import next_node_id
from .formulas import MIN_DEFERRED_BYTES, Formula, Operations, combine, operand_for, reads
from .pacing import (
    ALONE,
    BLAS,
    FUSABLE,
    WORTH_POOLING,
    call_with_buffers,
    most_formula_cost,
    runs_here,
    runs_in_formula,
)
from .state import HandleState
from .storage import compute_here, storage_for
from .table import MEMBERS

_NDARRAY = np.ndarray
_SET_ITEM, _POWER = np.ndarray.__setitem__, operator.pow
_OPTION_TYPES = frozenset({type(None), bool, int, float, str, type, type(np._NoValue)})
# NumPy raises these before it writes, or the general path meets them again.
_REFUSALS = (TypeError, ValueError, IndexError, OverflowError)

_LONG_COPY = 2**20
_writes_under_way = 0
_ALONE, _FUSABLE = ALONE, FUSABLE  # as C numbers, where this is compiled
_MIN_DEFERRED, _WORTH_POOLING = MIN_DEFERRED_BYTES, WORTH_POOLING

# How the work grows with the operands.
EACH, OUTER, DOT, MATMUL, JOIN, VIEW = FORMS = tuple(range(6))


class Rule:
    """A kind of call, and what it costs."""

    __slots__ = ("arrays", "form", "function", "fuses", "most_arguments", "name", "operations", "ufunc", "weight")

    def __init__(self, form: int, weight: float = 1, arrays: int = 1, fuses: bool = False, most: int = 16) -> None:
        self.form = form
        self.weight = weight  # of one element, in additions
        self.arrays = arrays  # so many arguments are arrays, and come first
        self.most_arguments = most  # a later one could make the result larger
        self.fuses = fuses
        # For operators and ufuncs.
        self.name = ""
        self.function: Any = None
        self.ufunc: Any = None  # whose inner loop does the same
        self.operations: Operations | None = None  # if it can be a step of a formula


def ufunc_rule(ufunc: np.ufunc, function: Callable[..., Any] | None = None) -> Rule:
    """``function`` is the operator, where that is what the user wrote."""
    rule = Rule(MATMUL if ufunc is np.matmul else EACH, ufunc_cost(ufunc), ufunc.nin, fuses=True)
    rule.name, rule.function = ufunc.__name__, function or ufunc
    if function is not operator.pow:
        rule.ufunc = ufunc
        if rule.form == EACH and getattr(np, ufunc.__name__, None) is ufunc:
            rule.operations = Operations(ufunc)
    return rule


_SQUARE = ufunc_rule(np.square)


def _runtime_for(handle: HandleState) -> Runtime | None:
    scope = current_scope()
    if not scope.is_usual:
        return None
    if scope.before_op is not None:
        scope.before_op()
    runtime = scope.runtime
    if runtime is None:
        runtime = handle._runtime if handle._storage is None else handle._storage.runtime
        if runtime.closed and handle._ready() is not None:
            runtime = default_runtime()
    return runtime if runtime.runs_inline and runtime.has_ready_path else None


def _data_of(item: Any) -> Any:
    if isinstance(item, HandleState):
        handle = item
        return handle._ready()
    cls = type(item)
    return item if cls is float or cls is int or is_plain(item) or is_number(item) or cls in (bool, complex) else None


def _version_of(item: Any) -> int:
    if isinstance(item, HandleState):
        handle = item
        return handle._version()
    return 0


def _finish(handle: HandleState, result: Any, runtime: Runtime) -> Any:
    if not (is_plain(result) or is_number(result)):
        return None
    runtime.ready_ops += 1
    return handle._of_result(result, runtime)


def _product_cost(first: Any, second: Any, form: int) -> float:
    sizes = float(elements(first)) * elements(second)
    work = sizes / max(1, last_length(first)) if rank(first) and rank(second) else sizes
    if form == MATMUL and rank(first) == rank(second) > 2 and first.shape[:-2] == second.shape[:-2]:
        work = float(elements(first)) * last_length(second)
    gain = BLAS_GAIN if is_inexact(first) and is_inexact(second) else 0.25
    return max(work / gain, elements(first), elements(second))


def _is_cheap(runtime: Runtime, rule: Rule, first: Any, second: Any) -> bool:
    if rule.form == EACH:
        count = broadcast_elements(first, second)
        return runs_here(runtime, rule.weight * count, _FUSABLE if rule.fuses else _ALONE)
    if rule.form == OUTER:
        return runs_here(runtime, rule.weight * elements(first) * elements(second), _ALONE)
    return runs_here(runtime, _product_cost(first, second, rule.form), BLAS)


def compute(handle: HandleState, rule: Rule, first: Any, second: Any) -> Any:
    """An operator or a ufunc. ``handle`` is one of the operands, and ``second`` is None if there is only one."""
    runtime = _runtime_for(handle)
    if runtime is None:
        return None
    a, b = _number_of(first), _number_of(second)
    if a is not None and (b is not None or second is None):
        return _compute_numbers(handle, runtime, rule, a, b)
    if rule.function is _POWER and type(second) is int and second == 2 and _is_of_floats(handle):
        rule, second = _SQUARE, None  # which NumPy calls for it
    if rule.operations is not None and (_is_formula_sized(first) or _is_formula_sized(second)):
        deferred = _defer(handle, runtime, rule, first, second)
        if deferred is not None:
            return deferred
    versions = _version_of(first) + _version_of(second)
    a = _data_of(first)
    b = None if second is None else _data_of(second)
    if a is None or (b is None and second is not None) or not _is_cheap(runtime, rule, a, b):
        return None
    try:
        result = None if rule.ufunc is None else call_small(rule.ufunc, a, b)
        if result is None and COMPILED and rule.form == EACH and broadcast_elements(a, b) >= _WORTH_POOLING:
            result = call_with_buffers(runtime.host.pool, rule.function, (a,) if b is None else (a, b))
        elif result is None:
            result = call_one(rule.function, a) if b is None else call_two(rule.function, a, b)
    except Exception:
        return None
    return _finish(handle, result, runtime) if versions == _version_of(first) + _version_of(second) else None


def _number_of(item: Any) -> Any:
    """If it is one, or a handle that holds one."""
    if isinstance(item, HandleState):
        handle = item
        return handle._numpy if handle._storage is None else None
    return item if type(item) is float or type(item) is int or (item is not None and is_number(item)) else None


def _compute_numbers(handle: HandleState, runtime: Runtime, rule: Rule, a: Any, b: Any) -> Any:
    """Numbers never change, so there is no writer to look out for."""
    try:
        result = call_small(rule.ufunc, a, b) if rule.function is rule.ufunc else None
        if result is None:
            result = call_one(rule.function, a) if b is None else call_two(rule.function, a, b)
    except Exception:
        return None
    if not is_number(result) or not runs_here(runtime, 0, _ALONE):
        return None
    runtime.ready_ops += 1
    return handle._of_result(result, runtime)


def _formula_of(item: Any) -> Formula | None:
    """If it is a handle whose op was put off."""
    if isinstance(item, HandleState):
        handle = item
        if handle._storage is not None and handle._path is None:
            return handle._storage.formula
    return None


def _is_of_floats(handle: HandleState) -> bool:
    return _formula_of(handle) is not None or (handle._storage is not None and float_kind(handle._numpy) >= 0)


def _is_formula_sized(item: Any) -> bool:
    if not COMPILED or not isinstance(item, HandleState):
        return False
    handle = item
    if handle._numpy is None and _formula_of(handle) is not None:
        return True
    data = handle._ready() if handle._numpy is None else handle._numpy
    kind = float_kind(data)
    return (kind == 0 or kind == 1) and elements(data) * (4 if kind else 8) >= _MIN_DEFERRED


def _formula_operand(item: Any) -> Formula | None:
    """Call with the call lock held. A NumPy array cannot be one, since its owner may write to it."""
    if not isinstance(item, HandleState):
        return None if type(item) is _NDARRAY else operand_for(item, None)
    formula = _formula_of(item)
    if formula is not None:
        return formula
    handle = item
    data = handle._ready()
    if data is None:
        return None
    if handle._storage is not None:
        handle._storage.is_in_formula = True
    return operand_for(data, handle._storage)


def _combined(rule: Rule, first: Any, second: Any, most_cost: float) -> Formula | None:
    """Call with the call lock held."""
    a = _formula_operand(first)
    b = None if second is None or a is None else _formula_operand(second)
    if a is None or (b is None and second is not None) or rule.operations is None:
        return None
    return combine(rule.operations, a, b, most_cost)


def _defer(handle: HandleState, runtime: Runtime, rule: Rule, first: Any, second: Any) -> Any:
    most_cost = most_formula_cost(runtime)
    for _ in range(2):
        with CALL_LOCK:
            formula = _combined(rule, first, second, most_cost)
            if formula is not None:
                if not runs_in_formula(runtime, formula.shape, rule.weight):
                    return None
                runtime.ready_ops += 1
                return handle._of_storage(storage_for(formula, runtime))
        if _formula_of(first) is None and _formula_of(second) is None:
            break
        _data_of(first), _data_of(second)  # computed, they may start a new formula
    return None


def _is_option(item: Any) -> bool:
    if type(item) is tuple:
        return _OPTION_TYPES.issuperset(map(type, item))
    return type(item) in _OPTION_TYPES or is_number(item) or isinstance(item, np.dtype)


def call(handle: HandleState, rule: Rule, function: Callable[..., Any], args: tuple[Any, ...], options: Any) -> Any:
    """A NumPy function or method. Only its first ``rule.arrays`` arguments may be arrays."""
    if not rule.arrays <= len(args) <= rule.most_arguments:
        return None
    if len(args) == rule.arrays <= 2 and not options and rule.form != JOIN and rule.form != VIEW:
        return _call_bare(handle, rule, function, args[0], args[1] if len(args) == 2 else None)
    for position in range(rule.arrays, len(args)):
        if not _is_option(args[position]):
            return None
    if options:
        for name, option in options.items():
            if name == "device" or (name == "shape" and rule.form != VIEW) or not _is_option(option):
                return None
    if rule.form == VIEW:
        return _view(handle, function, args[1:], options) if args[0] is handle else None
    runtime = _runtime_for(handle)
    if runtime is None or (rule.form == JOIN and type(args[0]) is not list and type(args[0]) is not tuple):
        return None
    given = args[0] if rule.form == JOIN else args[: rule.arrays]
    versions = 0
    arrays = []
    for item in given:
        versions += _version_of(item)
        data = _data_of(item)
        if data is None:
            return None
        arrays.append(data)
    if not _are_cheap(runtime, rule, arrays):
        return None
    try:
        result = call_with(function, (*([arrays] if rule.form == JOIN else arrays), *args[rule.arrays :]), options)
    except Exception:
        return None
    for item in given:
        versions -= _version_of(item)
    for data in arrays:
        if _aliases(result, data):
            return None
    return None if versions else _finish(handle, result, runtime)


def _call_bare(handle: HandleState, rule: Rule, function: Callable[..., Any], first: Any, second: Any) -> Any:
    """``call`` for one or two arrays and nothing else, which needs no lists."""
    runtime = _runtime_for(handle)
    if runtime is None:
        return None
    versions = _version_of(first) + _version_of(second)
    a = _data_of(first)
    b = None if rule.arrays == 1 else _data_of(second)
    if a is None or (b is None and rule.arrays == 2) or not _is_cheap(runtime, rule, a, b):
        return None
    try:
        result = call_one(function, a) if b is None else call_two(function, a, b)
    except Exception:
        return None
    if _aliases(result, a) or _aliases(result, b) or versions != _version_of(first) + _version_of(second):
        return None
    return _finish(handle, result, runtime)


def _aliases(result: Any, data: Any) -> bool:
    if type(result) is not _NDARRAY or type(data) is not _NDARRAY:
        return False
    return result is data or (result.base is not None and np.may_share_memory(result, data))


def _are_cheap(runtime: Runtime, rule: Rule, arrays: list[Any]) -> bool:
    if rule.form == JOIN:
        cost = 0.0
        for data in arrays:
            cost += elements(data)
        return runs_here(runtime, cost, _ALONE)
    if len(arrays) == 3:  # a bound, which is exact unless each is stretched by another
        pair = max(broadcast_elements(arrays[0], arrays[1]), 1)
        growth = min(broadcast_elements(arrays[0], arrays[2]) / max(elements(arrays[0]), 1), elements(arrays[2]))
        return runs_here(runtime, rule.weight * pair * growth, _FUSABLE)
    return _is_cheap(runtime, rule, arrays[0], arrays[1] if len(arrays) == 2 else None)


def _view(handle: HandleState, function: Callable[..., Any], args: tuple[Any, ...], options: Any) -> Any:
    array = handle._layout() if _runtime_for(handle) is not None else None
    if array is None:
        return None
    root = handle._root
    try:
        view = function(array, *args, **options) if options else function(array, *args)
    except Exception:
        return None
    if type(view) is not _NDARRAY:
        return None
    return handle._of_view(view.view() if view is array else view, root)


# What a key selects.
_NOT_READY, _BASIC, _PICKED, _MASKED = range(4)


def _kind_of(key: Any) -> int:
    """Of a key that holds no handles. NumPy itself asks a slice's ends for their values."""
    if type(key) is not tuple:
        return _kind_of_entry(key)
    kind = _BASIC
    entries = key
    for entry in entries:
        own = _kind_of_entry(entry)
        if own == _NOT_READY:
            return own
        kind = max(kind, own)
    return kind


def _kind_of_entry(entry: Any) -> int:
    if type(entry) is int or type(entry) is slice or entry is None or entry is Ellipsis:
        return _BASIC
    if is_plain(entry):
        return _MASKED if entry.dtype.kind == "b" else _PICKED
    return _BASIC if is_number(entry) and isinstance(entry, np.integer) else _NOT_READY


def _plain_key(key: Any) -> Any:
    """With the data of each handle that is ready."""
    if type(key) is tuple:
        return tuple([_plain_key(entry) if isinstance(entry, HandleState) else entry for entry in key])
    data = _data_of(key)
    return key if data is None else data


def _key_version(key: Any) -> int:
    if type(key) is not tuple:
        return _version_of(key)
    versions = 0
    for entry in key:
        versions += _version_of(entry)
    return versions


def _picking_cost(array: Any, key: Any) -> float:
    """A bound. Slices count as whole axes."""
    entries = key if type(key) is tuple else (key,)
    cost = float(elements(array))
    widest = None
    axis = 0
    for entry in entries:
        if entry is Ellipsis:
            axis = max(axis, rank(array) - len(entries) + axis + 1 + sum([other is None for other in entries]))
        elif entry is not None:
            if type(entry) is not slice:
                if axis >= rank(array) or (is_plain(entry) and entry.dtype.kind == "b"):
                    return 4.0 * elements(array) * (1 if len(entries) == 1 else max(1, elements(entries[-1])))
                cost *= broadcast_elements(widest, entry) / max(1, elements(widest)) / max(1, length(array, axis))
                widest = entry if elements(entry) > elements(widest) else widest
            axis += 1
    return 4 * cost


def get_item(handle: HandleState, key: Any) -> Any:
    runtime = _runtime_for(handle)
    if runtime is None:
        return None
    versions = handle._version()
    data = handle._ready()
    array = handle._layout() if data is None else data
    root = handle._root
    if root is None or array is None:
        return None
    plain = key
    kind = _kind_of(key)
    if kind == _NOT_READY:
        versions += _key_version(key)
        plain = _plain_key(key)
        kind = _kind_of(plain)
    # A mask decides the result's shape, which must not come to be known by the luck of timing.
    if kind != _BASIC and (
        kind != _PICKED or data is None or not runs_here(runtime, _picking_cost(array, plain), _ALONE)
    ):
        return None
    try:
        result = item_at(array, plain)
    except Exception:
        return None
    if kind == _BASIC and type(result) is _NDARRAY:
        return handle._of_view(result, root)
    if data is None or versions != handle._version() + (0 if plain is key else _key_version(key)):
        return None
    return _finish(handle, result, runtime) if runs_here(runtime, 0, _ALONE) else None


def _claim(handle: HandleState) -> Any:
    """The array to write, if its buffer is ready and nobody else's. ``_write`` makes sure that it still is."""
    if handle._ready() is None or handle._storage is None:
        return None
    if not handle._storage.writable:
        with CALL_LOCK:
            if not handle._storage.reclaim():
                return None
    return handle._layout()


def _write(
    handle: HandleState, runtime: Runtime, root: Any, sources: Any, versions: int, name: str, action: Any, args: Any
) -> bool:
    global _writes_under_way
    storage = handle._storage
    assert storage is not None
    with CALL_LOCK:
        storage.before_write()
        if not storage.writable or storage.root is not root or _key_version(sources) != versions:
            return False
        try:
            storage.writing += 1
            _writes_under_way += 1
            storage.node_id = next_node_id()
            if action is _SET_ITEM:
                set_at(args[0], args[1], args[2])
            elif type(action) is Formula:
                compute_here(action, args[0], runtime)
            elif len(args) == 2:
                if not update_small(action, args[0], args[1]):
                    call_two(action, args[0], args[1])
            else:
                call_three(action, args[0], args[1], args[2])
            runtime.ready_ops += 1
            return True
        except _REFUSALS:
            return False
        except Exception as error:
            failure = error.with_traceback(None)
        finally:
            storage.writing = max(0, storage.writing - 1)
            _writes_under_way = max(0, _writes_under_way - 1)
    MEMBERS["poison"](handle, name, failure)
    return True


def set_item(handle: HandleState, key: Any, value: Any) -> bool:
    runtime = _runtime_for(handle)
    if runtime is None:
        return False
    plain = key
    kind = _kind_of(key)
    sources = value
    if kind == _NOT_READY:
        sources = (value, *key) if type(key) is tuple else (value, key)
    versions = _key_version(sources)
    if kind == _NOT_READY:
        plain = _plain_key(key)
        kind = _kind_of(plain)
    if kind == _BASIC and _formula_of(value) is not None and _write_formula(handle, runtime, plain, None, value):
        return True
    source = _data_of(value)
    array = None if source is None or kind == _NOT_READY else _claim(handle)
    if array is None:
        return False
    root = handle._root
    if kind != _BASIC:
        if not runs_here(runtime, _picking_cost(array, plain), _ALONE):
            return False
    elif not _picks_one(array, plain):
        try:
            array, plain = item_at(array, plain), Ellipsis
        except Exception:
            return False
        if type(array) is not _NDARRAY:
            return False
        if is_plain(source) and is_same_view(array, source) and is_writable(array):
            return True  # the last step of ``x[i] += y``
        # A long copy is better shared, and would hold the call lock.
        kind = _ALONE if elements(array) < _LONG_COPY else _FUSABLE
        if not runs_here(runtime, elements(array), kind):
            return False
    elif not runs_here(runtime, 0, _ALONE):
        return False
    elif COMPILED and not _writes_under_way and _set_element(handle, array, root, plain, source):
        runtime.ready_ops += 1
        return True
    return _write(handle, runtime, root, sources, versions, "setitem", _SET_ITEM, (array, plain, source))


def _write_formula(handle: HandleState, runtime: Runtime, key: Any, rule: Rule | None, value: Any) -> bool:
    """Compute ``value``, or with a rule its update of the handle, straight into the target."""
    storage = handle._storage
    # A write holds the call lock, which a thread that computes beside an event loop must leave free.
    if storage is None or current_scope().call is not None or reads(_formula_of(value), storage):
        return False
    array = _claim(handle)
    if array is None:
        return False
    root = handle._root
    try:
        target = array if rule is not None else item_at(array, key)
    except Exception:
        return False
    if type(target) is not _NDARRAY or not is_writable(target):
        return False
    with CALL_LOCK:
        formula = _formula_of(value) if rule is None else _combined(rule, handle, value, most_formula_cost(runtime))
        operation = None if formula is None or formula.site is None else formula.operation  # else it is worth keeping
        if formula is None or operation is None or operation.kind != float_kind(target):
            return False
        if formula.shape != target.shape or not runs_in_formula(runtime, formula.shape, 1):
            return False
        return _write(handle, runtime, root, None, 0, "setitem" if rule is None else rule.name, formula, (target,))


def _picks_one(array: Any, key: Any) -> bool:
    """Of a basic key."""
    if type(key) is not tuple:
        return rank(array) == 1 and type(key) is not slice and key is not None and key is not Ellipsis
    for entry in key:
        if type(entry) is slice or entry is None or entry is Ellipsis:
            return False
    return len(key) == rank(array)


def _set_element(handle: HandleState, array: Any, root: Any, key: Any, number: Any) -> bool:
    """Compiled, this needs no lock: nothing in it lets another thread run."""
    storage = handle._storage
    if storage is None or type(number) is _NDARRAY or not storage.writable or storage.root is not root:
        return False
    if storage.is_in_formula:
        return False
    try:
        set_at(array, key, number)
    except Exception:
        return False
    storage.node_id = next_node_id()
    return True


def update(handle: HandleState, rule: Rule, action: Callable[..., Any], other: Any) -> bool:
    """An operator in place."""
    runtime = _runtime_for(handle)
    if runtime is None:
        return False
    if _formula_of(other) is not None and _write_formula(handle, runtime, None, rule, other):
        return True
    versions = _version_of(other)
    source = _data_of(other)
    array = None if source is None else _claim(handle)
    if array is None or not _is_cheap(runtime, rule, array, source):
        return False
    return _write(handle, runtime, handle._root, other, versions, rule.name, action, (array, source))


def compute_into(handle: HandleState, rule: Rule, inputs: tuple[Any, ...], out: Any) -> bool:
    """A ufunc of one or two operands with ``out``, which is a handle or a NumPy array."""
    runtime = _runtime_for(handle)
    if runtime is None:
        return False
    versions = _key_version(inputs)
    arrays = [_data_of(item) for item in inputs]
    if arrays[0] is None or arrays[-1] is None:
        return False
    if isinstance(out, HandleState):
        target = out
        array = _claim(target)
        if array is None or rule.form != EACH or not _is_cheap(runtime, rule, array, None):
            return False
        return _write(target, runtime, target._root, inputs, versions, rule.name, rule.function, (*arrays, array))
    if not is_plain(out) or rule.form != EACH or current_scope().strict:
        return False
    if not runs_here(runtime, rule.weight * elements(out), _ALONE):
        return False
    with CALL_LOCK:  # there is no second try, so no writer may begin meanwhile
        if _key_version(inputs) != versions:
            return False
        call_with(rule.function, (*arrays, out), None)
    return True
