"""The memory that an array and its views share, and who may use it now."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from .._base.ndarrays import elements, is_plain, lease, leased_buffer, writable_alias
from .._base.op_def import CHEAP
from .._devices.buffers import copy_with_strides
from .._runtime.call_lock import CALL_LOCK
from .._runtime.plan import ArrayType
from .._runtime.runtime import Runtime
from .._scheduler.failure import Failure
from .._scheduler.node import Value, next_node_id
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
    """

    __slots__ = (
        "__weakref__",
        "borrowed",
        "formula",
        "is_changing",
        "is_in_formula",
        "may_be_plain",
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
    readable: bool  # ``root`` is the current version
    writable: bool  # and nobody else holds it
    writing: int  # the ready path is in the middle of so many writes
    is_changing: bool  # the general path is, and may run the kernel itself
    borrowed: bool
    readers: list[weakref.ref[Any]] | None  # the views that keep a Value made from the current version

    def type(self) -> ArrayType:
        formula = self.formula
        operation = None if formula is None else formula.operation
        if formula is not None and operation is not None:
            return self.runtime.host.plain_type(formula.shape, operation.dtype)
        value = self.value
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

    def lend(self) -> None:
        """Refuse every use until ``borrowed`` is cleared. Call with the call lock held."""
        self.current()
        self.outdate()
        self.readable, self.borrowed = False, True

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
    return data if flags.writeable else writable_alias(data)  # a view's own flag says whether it may be written


def _empty_storage(runtime: Runtime, node_id: int) -> Storage:
    storage = Storage.__new__(Storage)
    storage.runtime = runtime
    storage.node_id = node_id
    storage.root = storage.value = storage.formula = storage.readers = None
    storage.may_be_plain = storage.readable = storage.writable = False
    storage.borrowed = storage.is_in_formula = storage.is_changing = False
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
