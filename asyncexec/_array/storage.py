"""The memory that an array and its views share, and who may use it now."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.interruptions import raise_if_foreign
from .._base.ndarrays import alias, elements, is_plain, is_stretched, is_writable, lease, leased_buffer
from .._base.thresholds import CHEAP
from .._devices.buffers import copy_with_strides, is_sole_owner
from .._runtime.call_lock import CALL_LOCK
from .._runtime.plan import ArrayType
from .._runtime.runtime import Runtime
from .._scheduler.failure import Failure, WriteFailure
from .._scheduler.node import Value, next_node_id
from .exports import Export
from .formulas import Formula, compute_formula, compute_readers_of, open_formula
from .pacing import may_share
from .watches import note_write

if TYPE_CHECKING:
    import cython
else:
    from .._base import directives as cython

_IS_LENT = "the handle is lent out by ae.borrow(). Inside that block, use the array that borrow() gave."

OPAQUE, BORROWED, STALE, SHARED, OWNED = range(5)
_OPAQUE, _BORROWED, _STALE, _SHARED, _OWNED = range(5)  # as C numbers, where this is compiled


@cython.freelist(32)
@cython.cclass
class Storage:
    """An array that can be written, as a series of versions.

    Nodes and waits know a version as a Value. The ready path needs none: it works on ``root``, the buffer itself,
    which only this storage's handles see. Anyone else gets the buffer through a lease, and while that lives the
    buffer is not written. The call lock guards every change.

    The exception is an export, through which other code reads and writes the buffer at any time. While one lives the
    storage has no value: whoever needs one gets a snapshot, and writes run on their caller.

    Its ``state`` says what the ready path may do with ``root``:

    ============  ========================================================================================
    ``OPAQUE``    Nothing. The array is off the host, is not of numbers, or has a shape that is not known.
    ``BORROWED``  Nothing, and every other use is refused too, until ``take_back``.
    ``STALE``     Make views of it. A node or a formula gives the current version, and ``refresh`` looks.
    ``SHARED``    Read it. Someone else may hold it, and ``reclaim`` ends that.
    ``OWNED``     Read it and write it.
    ============  ========================================================================================
    """

    __slots__ = (
        "__weakref__",
        "export",
        "formula",
        "is_changing",
        "is_in_formula",
        "may_fail",
        "node_id",
        "pinned",
        "readers",
        "root",
        "runtime",
        "state",
        "value",
        "writing",
    )

    state: int
    pinned: bool  # to its device, which ops on it then follow
    formula: Formula | None  # what it will hold, if that was put off. It then has neither a value nor a root.
    is_in_formula: bool  # one may read it
    value: Value | None  # the current version, once someone has asked for it
    node_id: int  # of the current version
    runtime: Runtime
    root: Any  # the buffer of the latest version that was computed, if that is plain
    may_fail: bool  # since it was last assigned whole, it has had a write that nobody waited to see refused
    writing: int  # the ready path is in the middle of so many writes
    is_changing: bool  # the general path is, and may run the kernel itself
    export: Export | None  # it may have died: ask ``live_export``
    readers: list[weakref.ref[Any]] | None  # the views that keep a Value made from the current version

    def type(self) -> ArrayType:
        formula = self.formula
        operation = None if formula is None else formula.operation
        if formula is not None and operation is not None:
            return self.type_like(formula.shape, operation.dtype)
        export, value = self.export, self.value
        if export is not None:
            return export.type
        return self.type_like(self.root.shape, self.root.dtype) if value is None else value.type

    def type_like(self, shape: Any, dtype: Any) -> ArrayType:
        """The type of its buffer, or of a view of that."""
        host = self.runtime.host
        return host.array_type(shape, dtype, pinned=True) if self.pinned else host.plain_type(shape, dtype)

    def current(self) -> Value:
        value = self.value
        if value is not None and value.failure is not None:
            value = self._recovered(value)
        # In this order: a write that is under way has found that nobody else holds the value.
        if value is not None and self.state != _BORROWED and not self.is_changing and self.value is value:
            return value
        if self.formula is not None:
            self.refresh()
        with CALL_LOCK:
            if self.state == _BORROWED:
                raise RuntimeError(_IS_LENT)
            if self.writing:  # a signal handler or a warning's hook has interrupted this thread's own write
                return Value(self.node_id, self.type(), copy_with_strides(self.root))
            export = self.live_export()
            if export is not None:
                return export.snapshot(export.buffer, export.type, self.node_id)
            value = self.value
            if value is None:
                # After a Ctrl-C in ``reclaim`` the buffer may be out on a lease already, and must not get a second.
                data = lease(self.root) if self.state == _OWNED else self.root.view()
                self.state = min(self.state, _SHARED)
                value = self.value = Value(self.node_id, self.type_like(data.shape, data.dtype), data)
            return value

    def begin_change(self) -> None:
        """Until ``end_change``, readers come for the call lock, and those under way start again. Call with it held."""
        self._check_room_for_copy()
        self.is_changing, self.state = True, min(self.state, _STALE)
        self.node_id = next_node_id()

    def _check_room_for_copy(self) -> None:
        """If the write will have to copy the buffer and there is no room, the call itself raises, as NumPy's would."""
        value = self.value
        if value is None or type(value.data) is not np.ndarray or elements(value.data) <= CHEAP:
            return
        has_readers = len(self.runtime.scheduler.inbox) > 0 or value.cell is not None  # which will let go of it
        if not has_readers and not is_sole_owner([value.data], 0, 1):
            np.empty_like(value.data)

    def end_change(self) -> None:
        self.is_changing = False
        if self.value is not None:
            self.node_id = self.value.node_id

    def replace(self, value: Value) -> None:
        """Call with the call lock held."""
        self.before_write()
        note_write(self.value)
        self.state = min(self.state, _STALE) if is_on_plain_host(value.type) else _OPAQUE
        self.value = value
        self.node_id = value.node_id
        self.runtime = value.type.runtime
        self.pinned = value.type.pinned

    def learn_type(self, value: Value) -> None:
        """The shape and dtype of ``value`` have become known. Call with the call lock held."""
        if self.value is value and self.state == _OPAQUE:
            self.state = _state_for(value.type)
        elif self.value is not value and self.export is not None:
            self.export.type = value.type

    def refresh(self) -> bool:
        """Whether ``root`` is the current version, now that a node may have computed that."""
        formula = self.formula
        if formula is not None:
            self._compute(formula)
        value = self.value
        if value is not None and value.failure is not None:
            value = self._recovered(value)
        if self.state != _STALE or value is None or value.data is None:
            return self.state >= _SHARED
        with CALL_LOCK:
            if self.value is value and self.state == _STALE:
                root = leased_buffer(value.data)
                if root is None:
                    root = _as_root(value.data)
                if root is not None:
                    self.root = root
                self.state = _OPAQUE if root is None else _SHARED
            return self.state >= _SHARED

    def _recovered(self, failed: Value) -> Value | None:
        """Its value. After a write that ran out of memory, and whose error has been raised, that is the old one."""
        failure = failed.failure
        if type(failure) is WriteFailure and failure.has_been_raised():
            with CALL_LOCK:
                if self.value is failed and self.state != _BORROWED and not self.is_changing:
                    self.outdate()
                    self.replace(Value(next_node_id(), failed.type, failure.data))
        return self.value

    def _compute(self, formula: Formula) -> None:
        try:
            compute_here(formula, None, self.runtime)
        except Exception as error:  # it comes on waiting, as a node's would
            raise_if_foreign(error)
            with CALL_LOCK:
                if self.formula is formula:
                    failed = Value(self.node_id, self.type())
                    failed.failure = Failure(error.with_traceback(None))
                    self.value, self.formula = failed, None

    def take_result(self, result: Any) -> None:
        """Of its formula, which other formulas may contain. Call with the call lock held."""
        self.root, self.formula = result, None
        self.state, self.is_in_formula = _OWNED, True

    def before_write(self) -> None:
        """Call with the call lock held."""
        if self.is_in_formula:
            compute_readers_of(self)
            self.is_in_formula = False

    def reclaim(self) -> bool:
        """Make ``root`` writable, unless that takes a wait or a large copy. Call with the call lock held."""
        if self.state == _OWNED:
            return True
        if not self.refresh():
            return False
        self.outdate()
        note_write(self.value)
        if not self._end_lease():
            if elements(self.root) > CHEAP:
                return False
            self.root = copy_with_strides(self.root)
        self.value = None
        self.state = _OWNED
        return True

    def _end_lease(self) -> bool:
        """Let go of the value, and see whether the lease dies with it. If not, the value comes back."""
        value = self.value
        if value is None or value.cell is not None or leased_buffer(value.data) is None:
            return False
        array_type, same_value, same_lease = value.type, weakref.ref(value), weakref.ref(value.data)
        self.value = value = None
        data = same_lease()
        if data is not None:
            self.value = same_value() or Value(self.node_id, array_type, data)
        return data is None

    def live_export(self) -> Export | None:
        """Its export, if any array still shares the buffer. One that has died is ended here."""
        export = self.export
        if export is None or export.is_alive():
            return export
        with CALL_LOCK:
            if self.export is export and not export.is_alive():
                if self.root is not export.buffer:
                    self.value = Value(self.node_id, export.type, export.buffer)
                self.export = None
            return self.export

    def pending_value(self) -> Value | None:
        """What must be computed before it can be exported. Call with the call lock held."""
        if self.state == _BORROWED:
            raise RuntimeError(_IS_LENT)
        self.refresh()
        return self.value if self.value is not None and self.value.data is None else None

    def share(self, copy: Any = None) -> Any:
        """An array through which the computed buffer is read and written. None if it must be copied first.

        The caller then makes a ``copy`` of its value, outside the call lock, which it holds for this call.
        """
        if self.export is None:
            array_type = self.type()
            self.outdate()
            note_write(self.value)
            buffer = copy if copy is not None else self._own_buffer()
            if buffer is None:
                return None
            is_root = self.state != _OPAQUE and is_plain(buffer)
            self.export = Export(buffer, array_type)
            self.root = buffer if is_root else self.root
            self.value, self.state = None, _OWNED if is_root else _OPAQUE
        return self.export.array()

    def _own_buffer(self) -> Any:
        """The buffer, if nobody else holds it, or a copy if that is small."""
        if self.refresh():
            return self.root if self.reclaim() else None
        assert self.value is not None
        holder, array_type, same_value = [self.value.data], self.value.type, weakref.ref(self.value)
        if elements(holder[0]) <= CHEAP:
            return copy_with_strides(holder[0])
        if self.value.cell is not None:
            return None
        try:
            self.value = None
            return holder[0] if same_value() is None and is_sole_owner(holder, 0) else None
        finally:
            self.value = same_value() or Value(self.node_id, array_type, holder[0])

    def lend(self) -> None:
        """Refuse every use until ``take_back``. Call with the call lock held."""
        if self.pending_value() is None and self.export is None:
            self.current()
        self.outdate()
        self.state = _BORROWED

    def take_back(self) -> None:
        """Call with the call lock held."""
        if self.value is not None:
            self.state = _state_for(self.value.type)
        else:  # it was exported when it was lent
            self.state = _OWNED if self.export is None or self.export.buffer is self.root else _OPAQUE

    def add_reader(self, view: Any) -> None:
        """``view`` keeps a value until the next write. Call with the call lock held."""
        readers = self.readers
        if readers is None:
            readers = self.readers = []
        elif len(readers) >= 16 and not len(readers) & (len(readers) - 1):
            alive = {id(reference): reference for reference in readers if reference() is not None}
            if 2 * len(alive) <= len(readers):
                readers = self.readers = list(alive.values())
        readers.append(weakref.ref(view))

    def outdate(self) -> None:
        """Before a write. Dropping the views' values also frees the buffer to be written in place."""
        if self.formula is not None:
            self.refresh()
        self.before_write()
        readers, self.readers = self.readers, None
        for reference in readers or ():
            view = reference()
            if view is not None:
                note_write(view._forget_value())


def compute_here(formula: Formula, target: Any, runtime: Runtime) -> None:
    pool = None if runtime.closed else runtime.host.pool
    compute_formula(formula, target, pool, pool is not None and may_share(runtime, formula.cost), runtime.settings.jit)


def _as_root(data: Any) -> Any:
    """A buffer that is not leased serves for reading. Its views hold it, so that a write copies it."""
    if not is_plain(data) or is_stretched(data):
        return None
    return data if is_writable(data) else alias(data, True)  # a view's own flag says whether it may be written


def _empty_storage(runtime: Runtime, node_id: int, state: int) -> Storage:
    storage = Storage.__new__(Storage)
    storage.runtime = runtime
    storage.node_id = node_id
    storage.root = storage.value = storage.formula = storage.readers = storage.export = None
    storage.state = state
    storage.pinned = storage.may_fail = storage.is_in_formula = storage.is_changing = False
    storage.writing = 0
    return storage


def fresh_storage(root: Any, runtime: Runtime) -> Storage:
    """For a plain array that nobody else holds."""
    storage = _empty_storage(runtime, next_node_id(), _OWNED)
    storage.root = root
    return storage


def storage_for(formula: Formula, runtime: Runtime) -> Storage:
    """Call with the call lock held."""
    storage = _empty_storage(runtime, next_node_id(), _STALE)
    storage.formula = formula
    open_formula(formula, storage)
    return storage


def storage_of(value: Value) -> Storage:
    array_type = value.type
    storage = _empty_storage(array_type.runtime, value.node_id, _state_for(array_type))
    storage.value, storage.pinned = value, array_type.pinned
    return storage


def _state_for(array_type: ArrayType) -> int:
    return _STALE if not array_type.scalar and is_on_plain_host(array_type) else _OPAQUE


def is_on_plain_host(array_type: ArrayType) -> bool:
    """Whether an op on such a value needs no decision."""
    return array_type.portable and array_type.known
