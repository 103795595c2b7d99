"""What a handle stands for, and the values that it gives to nodes and waits."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .._base.array_spec import DType, Shape
from .._base.device_spec import Device
from .._base.errors import NodeCancelledError
from .._base.ndarrays import is_number, rebase
from .._base.recycling import new_instance
from .._base.scalars import context_value
from .._devices.buffers import read_only
from .._placement.scope import current_scope
from .._runtime import waits
from .._runtime.call_lock import CALL_LOCK
from .._runtime.plan import ArrayType
from .._runtime.runtime import Runtime
from .._runtime.suspend import block_on, refuse_if_strict
from .._scheduler.failure import Failure
from .._scheduler.node import Value, next_node_id
from .accessors import StridedAccessor
from .array import Array
from .lazy_views import LazyView, accessor_along, derive, storages_of
from .pacing import note_look
from .storage import BORROWED, OPAQUE, SHARED, Storage, fresh_storage, is_on_plain_host, storage_of

if TYPE_CHECKING:
    import cython
else:
    from .._base import directives as cython

SCALAR, WHOLE, VIEW, LAZY_VIEW = range(4)
_SCALAR, _WHOLE, _VIEW, _LAZY_VIEW = range(4)  # as C numbers, where this is compiled
_OPAQUE, _SHARED = OPAQUE, SHARED

_NDARRAY, _SCOPE = np.ndarray, current_scope.__self__  # type: ignore[attr-defined]


class _CancelledView(Failure):
    """By the view's own ``cancel``."""

    __slots__ = ()


class HandleState(Array):
    """A handle is of one of four kinds, which ``_kind`` tells. The call lock guards every change between them.

    =============  ==============  =========================================================================
    ``SCALAR``     no storage      ``_numpy`` is the NumPy scalar, or else ``_value`` will have it.
    ``WHOLE``      ``_storage``    ``_numpy`` is ``_root``: the storage's buffer when last seen, or None.
    ``VIEW``       ``_storage``    ``_numpy`` is a NumPy view of ``_root``.
    ``LAZY_VIEW``  ``_path``       Its layout is not known, so it keeps the steps from its storage.
    =============  ==============  =========================================================================

    Views keep a ``_value`` that someone has asked for until the next write.
    """

    __slots__ = ("_id", "_numpy", "_path", "_root", "_runtime", "_storage", "_value")

    _numpy: Any
    _root: Any
    _storage: Storage | None
    _path: LazyView | None
    _value: Value | None
    _id: int  # of a scalar or a view
    _runtime: Runtime  # the one that it was made on

    def _kind(self) -> int:
        if self._storage is not None:
            return _WHOLE if self._numpy is self._root else _VIEW
        return _SCALAR if self._path is None else _LAZY_VIEW

    @property
    def device(self) -> Device:
        """The device on which its op runs. This never waits."""
        return self._type().home.device

    @property
    def shape(self) -> Shape:
        return self._shape()

    def _shape(self) -> Shape:
        data = self._numpy
        shape = self._type().shape if data is None else data.shape
        return self._known_type().shape if shape is None else shape  # type: ignore[return-value]

    @property
    def dtype(self) -> DType:
        """As NumPy's. This waits only if the data decide the dtype."""
        data = self._numpy
        dtype = self._type().dtype if data is None else data.dtype
        return self._known_type().dtype if dtype is None else dtype  # type: ignore[return-value]

    @property
    def ndim(self) -> int:
        """The number of its axes. This waits only if the data decide its shape."""
        return len(self._shape())

    @property
    def size(self) -> int:
        """The number of its elements. This waits only if the data decide its shape."""
        return math.prod(self._shape())

    def _known_type(self) -> ArrayType:
        refuse_if_strict()
        value = self._current()
        block_on(waits.computed(value), None, "the data decide this handle's shape or dtype")
        return self._learn_type(value)

    def _look(self) -> None:
        """The caller is about to use its value."""
        scope = context_value(_SCOPE)
        if scope.strict:
            refuse_if_strict()
        if scope.stop is not None:
            scope.stop.check()
        if scope.tracer is not None:
            scope.tracer.note_read(self._storages())
        note_look(self._runtime)

    def _resolve(self, timeout: float | None = None) -> NDArray[Any]:
        """Block until it is computed, and give it as a read-only array on the host."""
        self._look()
        value = self._current()
        if value.data is not None and value.type.in_host_memory:
            return read_only(value.data)
        return block_on(waits.on_host(value), timeout)

    def _of_storage(self, storage: Storage) -> Any:
        made = blank_handle()
        made._runtime = storage.runtime
        made._storage = storage
        return made

    def _of_view(self, view: Any, root: Any) -> Any:
        """A new handle on the same storage."""
        made = blank_handle()
        made._runtime = self._runtime
        made._storage = self._storage
        made._numpy = view
        made._root = root
        return made

    def _become(self, view: Any) -> None:
        """Stand for another view of the same array, which nobody else holds."""
        with CALL_LOCK:
            self._numpy, self._root, self._storage, self._path = view._numpy, view._root, view._storage, view._path
            self._value, self._id = None, 0

    def _stand_for(self, value: Value) -> None:
        array_type = value.type
        self._runtime = array_type.runtime
        if array_type.scalar and array_type.shape is not None:
            self._value = value
            self._id = value.node_id
        else:
            self._storage = storage_of(value)

    def _layout(self) -> Any:
        """The NumPy array that it is, whose contents may be out of date. None if there is none."""
        if self._path is not None:
            self._settle()
        storage = self._storage
        if storage is None:
            return None
        if storage.state < _SHARED:
            storage.refresh()
        if storage.root is not self._root:
            with CALL_LOCK:
                root = storage.root
                data = root if self._numpy is self._root else rebase(self._numpy, self._root, root)
                self._numpy, self._root = data, root
        return self._numpy

    def _ready(self) -> Any:
        """The NumPy array or scalar that it is, if that is up to date. It must not be kept, or given to anyone."""
        storage = self._storage
        if storage is None:
            if self._path is None:
                return self._scalar() if self._numpy is None else self._numpy
            self._settle()
            storage = self._storage
            if storage is None:
                return None
        if storage.writing or not (storage.state >= _SHARED or storage.refresh() or self._learns_type(storage)):
            return None
        if self._value is not None and type(self._value.failure) is _CancelledView:
            return None
        return self._numpy if storage.root is self._root else self._layout()

    def _learns_type(self, storage: Storage) -> bool:
        """Take a shape that the data have decided as known, unless that could change where later ops are placed."""
        value, runtime = storage.value, storage.runtime
        if storage.state != _OPAQUE or value is None or value.data is None or value.type.known:
            return False
        if not (runtime.has_only_host and runtime.runs_inline and runtime.has_ready_path) or current_scope().strict:
            return False
        self._learn_type(value)
        return storage.refresh()

    def _is_pinned(self) -> bool:
        """For one that is ready."""
        if self._storage is not None:
            return self._storage.pinned
        return self._value is not None and self._value.type.pinned

    def _pin(self) -> None:
        """Pin a new result of the ready path to the host."""
        if self._storage is not None:
            self._storage.pinned = True
        else:
            array_type = self._runtime.host.array_type((), self._numpy.dtype, pinned=True, scalar=True)
            self._value = Value(self._id, array_type, self._numpy)

    def _scalar(self) -> Any:
        value = self._value
        if value is None or value.data is None or not is_on_plain_host(value.type):
            return None
        scalar = value.data[()]
        if not is_number(scalar):
            return None
        with CALL_LOCK:
            if self._storage is None:
                self._numpy = scalar
        return scalar

    def _computed_on_host(self) -> Any:
        """The data of its current value, if they are at hand. It neither waits nor enqueues."""
        storages = self._storages()
        value = self._value if self._value is not None or not storages else storages[-1].value
        if value is not None and not value.type.in_host_memory:
            value = value.copies and value.copies.get(value.type.runtime.host)  # type: ignore[assignment]
        return value.data if value else None

    def _version(self) -> int:
        """It grows with every write."""
        storage = self._storage
        if storage is not None:
            return storage.node_id
        return 0 if self._path is None else max([storage.node_id for storage in self._path.storages])

    def _settle(self) -> None:
        """Turn a path into a NumPy view, or into the copy that it has turned out to be, once the data exist."""
        path = self._path
        if path is None or not path.may_settle():
            return
        with CALL_LOCK:
            if self._path is not path or not path.settle() or (path.strided is None and not path.writable):
                return
            strided = path.strided
            if strided is None:
                self._storage, self._value, self._path = path.storage, None, None
            else:
                self._numpy, self._root, self._storage, self._path = strided.view, strided.root, path.storage, None

    def _as_path(self) -> LazyView:
        """Call with the call lock held."""
        self._settle()
        path = self._path
        if path is not None:
            return path
        if self._storage is None:  # a scalar that is about to be written
            self._storage, self._numpy, self._value = storage_of(self._current()), None, None
        path = LazyView(self._type(), self._storage)
        if self._numpy is not self._root:
            path.strided = StridedAccessor(self._numpy, self._root, path.type)
            path.writable = self._numpy.flags.writeable
        return path

    def _is_view(self) -> bool:
        return self._kind() >= _VIEW

    def _storages(self) -> tuple[Storage, ...]:
        """All whose writes may show in it, the base first. A scalar has none."""
        path, storage = self._path, self._storage
        return path.storages if path is not None else () if storage is None else (storage,)

    def _is_exported(self) -> bool:
        for storage in self._storages():
            if storage.export is not None and storage.live_export() is not None:
                return True
        return False

    def _is_scalar(self) -> bool:
        if self._kind() == _SCALAR:
            return True
        return self._numpy is None and self._type().scalar and self._type().shape == ()

    def _type(self) -> ArrayType:
        path, storage, value, data = self._path, self._storage, self._value, self._numpy
        if path is not None:
            return path.type
        if storage is not None:
            return storage.type() if data is None else storage.type_like(data.shape, data.dtype)
        array_type: ArrayType = self._runtime.host.scalar_type(data.dtype) if value is None else value.type
        return array_type

    def _learn_type(self, value: Value) -> ArrayType:
        """``value`` is its own, and computed. Later ops are planned with its shape and dtype."""
        array_type = value.type
        shape, dtype = array_type.memory.driver.describe(value.data)
        scalar = array_type.scalar and not shape
        value.type = array_type = array_type.home.array_type(
            shape, dtype, memory=array_type.memory, pinned=array_type.pinned, scalar=scalar
        )
        with CALL_LOCK:
            storage = self._storage
            if self._path is not None:
                self._path.type = array_type
            elif storage is not None:
                storage.learn_type(value)
        return array_type  # type: ignore[no-any-return]

    def _node_id(self) -> int:
        with CALL_LOCK:
            if self._kind() == _WHOLE:
                return self._version()
            if self._id < self._version() or not self._id:
                self._id = next_node_id()
            return self._id

    def _current(self) -> Value:
        storage = self._storage
        if storage is not None and self._numpy is self._root:
            return storage.current()
        with CALL_LOCK:
            self._settle()
            if self._is_view():
                return self._value if self._keeps_value() else self._derive()  # type: ignore[return-value]
            if self._storage is not None:
                return self._storage.current()
            if self._value is None:
                self._value = Value(self._id, self._type(), self._numpy)
            return self._value

    def _keeps_value(self) -> bool:
        """Only a view's own ``cancel`` ends it for good. After another's, or a lack of memory, it is derived again."""
        value = self._value
        if value is None or value.failure is None:
            return value is not None
        return type(value.failure) is _CancelledView or not (value.failure.cancelled or value.failure.spares_targets)

    def _derive(self) -> Value:
        """Call with the call lock held."""
        path = self._as_path()
        lineage = path.lineage()
        storages = storages_of(lineage)
        export = storages[0].live_export() if path.is_pure and storages[0].state != BORROWED else None
        if export is not None:  # only the part that it views is copied
            return export.snapshot(accessor_along(lineage, []).follow((export.buffer,)), path.type, self._node_id())
        operands: list[Any] = [storage.current() for storage in storages]
        base = operands[0]
        if path.parent is None and path.strided is None:
            return base  # type: ignore[no-any-return]
        is_traced = current_scope().tracer is not None
        if path.parent is None and base.data is not None and not is_traced:
            value = Value(self._node_id(), path.type, rebase(self._numpy, self._root, base.data))
            value.base = base.base or base
        else:
            value = derive(accessor_along(lineage, operands), operands, len(storages), path.type)
        # What is derived in a trace must not stay on a handle that outlives it.
        if not is_traced and storages[0].value is base:
            self._keep(value, path)
        return value

    def _keep(self, value: Value, path: LazyView) -> None:
        if self._is_exported():
            return  # it would not hear of the next write
        for storage in path.storages:
            storage.add_reader(self)
        self._value = value

    def _forget_value(self) -> Value | None:
        value, self._value = self._value, None
        return value

    def _operand(self) -> Value:
        if not self._is_view():
            return self._current()
        with CALL_LOCK:
            path = self._as_path()
            storage = path.storages[0]
            is_simple = path.is_pure and storage.runtime.has_only_host and current_scope().tracer is None
            if not is_simple or not self._is_view() or self._keeps_value() or self._is_exported():
                return self._current()
            base = storage.current()
            if base.data is not None and path.parent is not None:
                return self._current()
            value = Value(self._node_id(), path.type)
            value.base, value.failure = base, base.failure
            value.accessor = accessor_along(path.lineage(), [])
            if base.data is not None:
                value.data = value.accessor.follow((base.data,))
            return value

    def _cancel_view(self) -> Value:
        """Fail a pending view, and give the value of its base, whose readers through this view must end too."""
        with CALL_LOCK:
            path = self._as_path()
            cancelled = Value(self._node_id(), path.type)
            cancelled.failure = _CancelledView(NodeCancelledError(f"node {cancelled.node_id} was cancelled"))
            self._keep(cancelled, path)
            return path.storages[0].current()


_handle_class: Any = None


def set_handle_class(cls: type[HandleState]) -> None:
    """New handles are of this class. It adds only methods, which call the ops, and so it lies above them."""
    global _handle_class
    _handle_class = cls


def blank_handle() -> HandleState:
    handle: HandleState = new_instance(_handle_class)
    if not cython.compiled:  # a compiled class starts with its fields cleared
        handle._numpy = handle._root = handle._storage = handle._path = handle._value = None
        handle._id = 0
    return handle


def wrap(value: Value) -> HandleState:
    handle = blank_handle()
    handle._stand_for(value)
    return handle


def wrap_fresh(result: Any, runtime: Runtime) -> HandleState:
    """For a number, or a plain array that nobody else holds."""
    made = blank_handle()
    made._runtime = runtime
    made._numpy = result
    if type(result) is _NDARRAY:
        made._root = result
        made._storage = fresh_storage(result, runtime)
    else:
        made._id = next_node_id()
    return made
