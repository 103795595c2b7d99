cimport cython

from ..._base.ndarrays cimport (
    broadcast_elements, call_with, elements, is_number, is_plain, is_stretched, is_writable, may_overlap,
)
from ..._placement.scope cimport Scope
from ..._runtime.runtime cimport Runtime
from ..op cimport Op
from ..pacing cimport runs_here
from ..state cimport HandleState, wrap_fresh
from .operands cimport product_cost, runtime_for, version_of
from .writes cimport claim, write

cdef int _WRITE, _SQUARE, _OUTER, _DOT, _ORDINARY, _SIZE, _DTYPE, _OUT, _ALONE, _FUSABLE, _BLAS, _DEEPEST_LIST
cdef Py_ssize_t _LONGEST_LIST
cdef object _NDARRAY, _METHOD, current_scope
cdef frozenset _CONSTANT_TYPES


@cython.final
cdef class Operands:
    cdef bint is_fit, is_stale
    cdef HandleState first, target
    cdef list arrays
    cdef long long versions
    cdef object largest, target_root
    cdef double broadcast, listed, product, factor

    @cython.locals(listed=double)
    cdef object take(self, object item, int role)

    @cython.locals(handle=HandleState, entries=list)
    cdef object _data(self, object item, int depth)

    @cython.locals(count=Py_ssize_t)
    cdef object add(self, HandleState handle, object data, int depth)

    @cython.locals(count=double)
    cdef double cost(self, Op op, list given) except -1

    @cython.locals(versions=cython.longlong, position=Py_ssize_t)
    cdef bint is_current(self) except -1

    @cython.locals(entries=list)
    cdef object wrap(self, object result, Runtime runtime)

    @cython.locals(viewed=HandleState, handle=HandleState, position=Py_ssize_t)
    cdef object _wrap_array(self, object result, Runtime runtime)


@cython.locals(size=double)
cdef double _size_in(object argument) except -1

cdef bint _is_numeric(object dtype) except -1

@cython.locals(
    scope=Scope, roles=tuple, operands=Operands, given=list, handle=HandleState, position=Py_ssize_t, runtime=Runtime,
    work=int,
)
cpdef object call(Op op, object function, tuple args, object options)

@cython.locals(runtime=Runtime)
cdef Runtime _open_runtime(Scope scope)

@cython.locals(target=HandleState)
cdef object _write(Operands operands, Runtime runtime, Op op, object function, tuple given, object options)
