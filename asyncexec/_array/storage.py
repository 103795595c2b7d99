"""The memory that an array and its views share, and who may use it now."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from .._base.interruptions import raise_if_foreign
from .._base.ndarrays import alias, elements, is_plain, lease, leased_buffer
from .._base.thresholds import CHEAP
from .._devices.buffers import copy_with_strides, is_sole_owner
from .._runtime.call_lock import CALL_LOCK
from .._runtime.plan import ArrayType
from .._runtime.runtime import Runtime
from .._scheduler.failure import Failure
from .._scheduler.node import Value, next_node_id
from .exports import Export
from .formulas import Formula, compute_formula, compute_readers_of, open_formula
from .pacing import may_share
from .watches import note_write

if TYPE_CHECKING:
    import cython
else:
    from .._base import directives as cython

_BORROWED = "the handle is lent out by ae.borrow(). Inside that block, use the array that borrow() gave."


@cython.freelist(32)
@cython.cclass
class Storage:
    """An array that can be written, as a series of versions.

    Nodes and waits know a version as a Value. The ready path needs none: it works on ``root``, the buffer itself,
    which only this storage's handles see. Anyone else gets the buffer through a lease, and while that lives the
    buffer is not written. The call lock guards every change.

    The exception is an export, through which other code reads and writes the buffer at any time. While one lives the
    storage has no value: whoever needs one gets a snapshot, and writes run on their caller.
    """

    __slots__ = (
        "__weakref__",
        "borrowed",
        "export",
        "formula",
        "is_changing",
        "is_in_formula",
        "may_be_plain",
        "may_fail",
        "node_id",
        "readable",
        "readers",
        "root",
        "runtime",
        "value",
        "writable",
        "writing",
    )

    formula: Formula | None  # what it will hold, if that was put off. It then has neither a value nor a root.
    is_in_formula: bool  # one may read it
    value: Value | None  # the current version, once someone has asked for it
    node_id: int  # of the current version
    runtime: Runtime
    root: Any  # the buffer of the latest version that was computed, if that is plain
    may_be_plain: bool  # it is on the host, of numbers, not pinned, and of a known shape
    may_fail: bool  # since it was last assigned whole, it has had a write that nobody waited to see refused
    readable: bool  # ``root`` is the current version
    writable: bool  # and nobody else holds it
    writing: int  # the ready path is in the middle of so many writes
    is_changing: bool  # the general path is, and may run the kernel itself
    borrowed: bool
    export: Export | None  # it may have died: ask ``is_exported``
    readers: list[weakref.ref[Any]] | None  # the views that keep a Value made from the current version

    def type(self) -> ArrayType:
        formula = self.formula
        operation = None if formula is None else formula.operation
        if formula is not None and operation is not None:
            return self.runtime.host.plain_type(formula.shape, operation.dtype)
        export, value = self.export, self.value
        if export is not None:
            return export.type
        return self.runtime.host.type_of(self.root) if value is None else value.type

    def current(self) -> Value:
        value = self.value
        # In this order: a write that is under way has found that nobody else holds the value.
        if value is not None and not (self.borrowed or self.is_changing) and self.value is value:
            return value
        if self.formula is not None:
            self.refresh()
        with CALL_LOCK:
            if self.borrowed:
                raise RuntimeError(_BORROWED)
            if self.writing:  # a signal handler or a warning's hook has interrupted this thread's own write
                return Value(self.node_id, self.type(), copy_with_strides(self.root))
            export = self.live_export()
            if export is not None:
                return export.snapshot(export.buffer, export.type, self.node_id)
            value = self.value
            if value is None:
                # After a Ctrl-C in ``reclaim`` the buffer may be out on a lease already, and must not get a second.
                data = lease(self.root) if self.writable else self.root.view()
                self.writable = False
                value = self.value = Value(self.node_id, self.runtime.host.type_of(self.root), data)
            return value

    def begin_change(self) -> None:
        """Until ``end_change``, readers come for the call lock, and those under way start again. Call with it held."""
        self.is_changing, self.readable = True, False
        self.node_id = next_node_id()

    def end_change(self) -> None:
        self.is_changing = False
        if self.value is not None:
            self.node_id = self.value.node_id

    def replace(self, value: Value) -> None:
        """Call with the call lock held."""
        self.before_write()
        note_write(self.value)
        self.readable = self.writable = False
        self.value = value
        self.node_id = value.node_id
        self.runtime = value.type.runtime
        self.may_be_plain = self.may_be_plain and is_on_plain_host(value.type)

    def refresh(self) -> bool:
        """Whether ``root`` is the current version, now that a node may have computed that."""
        formula = self.formula
        if formula is not None:
            self._compute(formula)
        value = self.value
        if self.readable or value is None or value.data is None or not self.may_be_plain or self.borrowed:
            return self.readable
        with CALL_LOCK:
            if self.value is value and not self.readable:
                root = leased_buffer(value.data)
                if root is None:
                    root = _as_root(value.data)
                self.may_be_plain = root is not None
                if root is not None:
                    self.root = root
                    self.readable = True
            return self.readable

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
        self.readable = self.writable = self.is_in_formula = True

    def before_write(self) -> None:
        """Call with the call lock held."""
        if self.is_in_formula:
            compute_readers_of(self)
            self.is_in_formula = False

    def reclaim(self) -> bool:
        """Make ``root`` writable, unless that takes a wait or a large copy. Call with the call lock held."""
        if self.writable:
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
        self.writable = True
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
                if not self.writable:
                    self.value = Value(self.node_id, export.type, export.buffer)
                self.export = None
            return self.export

    def pending_value(self) -> Value | None:
        """What must be computed before it can be exported. Call with the call lock held."""
        if self.borrowed:
            raise RuntimeError(_BORROWED)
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
            is_root = self.may_be_plain and is_plain(buffer)
            self.export = Export(buffer, array_type)
            self.root = buffer if is_root else self.root
            self.value, self.readable, self.writable = None, is_root, is_root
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
        self.readable, self.borrowed = False, True

    def take_back(self) -> None:
        """Call with the call lock held."""
        self.readable, self.borrowed = self.writable, False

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
    if not is_plain(data):
        return None
    flags = data.flags
    if not flags.forc and 0 in data.strides:
        return None  # a copy would have other strides
    return data if flags.writeable else alias(data, True)  # a view's own flag says whether it may be written


def _empty_storage(runtime: Runtime, node_id: int) -> Storage:
    storage = Storage.__new__(Storage)
    storage.runtime = runtime
    storage.node_id = node_id
    storage.root = storage.value = storage.formula = storage.readers = storage.export = None
    storage.may_be_plain = storage.readable = storage.writable = False
    storage.borrowed = storage.may_fail = storage.is_in_formula = storage.is_changing = False
    storage.writing = 0
    return storage


def fresh_storage(root: Any, runtime: Runtime) -> Storage:
    """For a plain array that nobody else holds."""
    storage = _empty_storage(runtime, next_node_id())
    storage.root = root
    storage.may_be_plain = storage.readable = storage.writable = True
    return storage


def storage_for(formula: Formula, runtime: Runtime) -> Storage:
    """Call with the call lock held."""
    storage = _empty_storage(runtime, next_node_id())
    storage.formula = formula
    storage.may_be_plain = True
    open_formula(formula, storage)
    return storage


def storage_of(value: Value) -> Storage:
    array_type = value.type
    storage = _empty_storage(array_type.runtime, value.node_id)
    storage.value = value
    storage.may_be_plain = not array_type.scalar and is_on_plain_host(array_type)
    return storage


def is_on_plain_host(array_type: ArrayType) -> bool:
    """Whether an op on such a value needs no decision. A shape that the program has not asked for counts as unknown."""
    return array_type.portable and array_type.known and not array_type.pinned
