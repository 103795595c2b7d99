cimport cython

from .._base.ndarrays cimport is_number, rebase
from .._base.recycling cimport new_instance
from .._base.scalars cimport context_value
from .._placement.scope cimport Scope
from .._runtime.plan cimport ArrayType
from .._runtime.runtime cimport Runtime
from .._scheduler.node cimport Value, next_node_id
from .array cimport Array
from .lazy_views cimport LazyView, accessor_along, storages_of
from .pacing cimport note_look
from .storage cimport Storage, fresh_storage, is_on_plain_host, storage_of

cdef int _SCALAR, _WHOLE, _VIEW, _LAZY_VIEW, _OPAQUE, _SHARED
cdef object _NDARRAY, _SCOPE, current_scope


cdef class HandleState(Array):
    cdef public object _numpy, _root
    cdef public Storage _storage
    cdef public LazyView _path
    cdef public Value _value
    cdef public Runtime _runtime
    cdef public long long _id

    cpdef int _kind(self) except -1
    cdef tuple _shape(self)
    cdef bint _is_pinned(self) except -1
    cdef _pin(self)

    @cython.locals(value=Value, runtime=Runtime)
    cdef bint _learns_type(self, Storage storage) except -1

    @cython.locals(scope=Scope)
    cpdef _look(self)

    @cython.locals(value=Value)
    cpdef object _resolve(self, object timeout=*)

    @cython.locals(made=HandleState)
    cdef HandleState _of_storage(self, Storage storage)

    @cython.locals(made=HandleState)
    cpdef HandleState _of_view(self, object view, object root)

    @cython.locals(array_type=ArrayType)
    cdef _stand_for(self, Value value)

    @cython.locals(storage=Storage)
    cpdef object _layout(self)

    @cython.locals(storage=Storage)
    cpdef object _ready(self)

    @cython.locals(value=Value)
    cdef object _scalar(self)

    @cython.locals(storage=Storage)
    cpdef long long _version(self) except -1

    @cython.locals(path=LazyView)
    cpdef _settle(self)

    @cython.locals(path=LazyView)
    cpdef LazyView _as_path(self)

    cpdef bint _is_view(self) except -1
    cpdef bint _is_scalar(self) except -1

    @cython.locals(path=LazyView, storage=Storage)
    cpdef tuple _storages(self)

    @cython.locals(storage=Storage)
    cpdef bint _is_exported(self) except -1

    @cython.locals(path=LazyView, storage=Storage, value=Value)
    cpdef ArrayType _type(self)

    cdef long long _node_id(self) except -1

    @cython.locals(storage=Storage)
    cpdef Value _current(self)

    @cython.locals(value=Value)
    cdef bint _keeps_value(self) except -1

    @cython.locals(storage=Storage, path=LazyView, base=Value, value=Value)
    cpdef Value _operand(self)


cdef object _handle_class

@cython.locals(handle=HandleState)
cpdef HandleState blank_handle()

@cython.locals(handle=HandleState)
cpdef HandleState wrap(Value value)

@cython.locals(made=HandleState)
cpdef HandleState wrap_fresh(object result, Runtime runtime)
