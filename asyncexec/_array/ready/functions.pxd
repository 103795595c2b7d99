cimport cython

from ..._base.ndarrays cimport (
    broadcast_elements, call_with, elements, is_number, is_plain, is_stretched, is_writable, may_overlap,
    alias,
)
from ..._placement.scope cimport Scope
from ..._runtime.runtime cimport Runtime
from ..dispatch cimport runs_now
from ..op cimport Op
from ..state cimport HandleState, wrap_fresh
from .elementwise cimport compute
from .operands cimport product_cost, runtime_for
from .writes cimport claim, compute_into, write

cdef int _COMPUTE, _VIEW, _WRITE, _SIZES, _ANYTHING, _SQUARE, _OUTER, _DOT, _ORDINARY, _SIZE, _DTYPE, _OUT
cdef int _ALONE, _FUSABLE, _BLAS, _DEEPEST_LIST, _MOST_LISTED
cdef object _NDARRAY, _METHOD, current_scope
cdef frozenset _CONSTANT_TYPES


# These two live for one call, and are in no cycle.
@cython.final
@cython.no_gc
cdef class Source:
    cdef HandleState handle
    cdef object data, root
    cdef Source earlier


@cython.final
@cython.no_gc
cdef class Operands:
    cdef bint is_fit, is_mixed, is_pinned, views_only
    cdef HandleState first, target
    cdef Source sources
    cdef long long versions
    cdef object largest, target_root
    cdef double broadcast, listed, product, factor

    cdef object take(self, object item, int role)

    @cython.locals(handle=HandleState)
    cdef object _data(self, object item, int depth)

    @cython.locals(listed=double, entries=list, position=Py_ssize_t)
    cdef object _entries(self, object sequence, int depth)

    @cython.locals(count=Py_ssize_t)
    cdef object add(self, HandleState handle, object data, int depth)

    @cython.locals(source=Source)
    cdef _add_source(self, HandleState handle, object data, object root)

    @cython.locals(count=double)
    cdef double cost(self, Op op, list given) except -1

    @cython.locals(source=Source, found=list)
    cdef tuple handles(self)

    @cython.locals(versions=cython.longlong, source=Source)
    cdef bint is_current(self) except -1

    @cython.locals(entries=list)
    cdef object wrap(self, object result, Runtime runtime)

    @cython.locals(viewed=HandleState, source=Source)
    cdef object _wrap_array(self, object result, Runtime runtime)

    @cython.locals(made=HandleState)
    cdef HandleState _fresh(self, object result, Runtime runtime)


@cython.locals(operands=Operands)
cdef Operands _new_operands(Scope scope)

@cython.locals(size=double)
cdef double _size_in(object argument) except -1

cdef bint _is_numeric(object dtype) except -1

@cython.locals(
    scope=Scope, roles=tuple, operands=Operands, given=list, target=HandleState, position=Py_ssize_t, start=Py_ssize_t,
    runtime=Runtime, work=int,
)
cpdef object call(Op op, object function, tuple args, dict options)

cdef object _data_or_layout(Operands operands, HandleState handle)

@cython.locals(changed=dict)
cdef dict _with_data(Operands operands, Op op, dict options)

@cython.locals(handle=HandleState, runtime=Runtime)
cdef Runtime _runtime_of(Operands operands, Op op, Scope scope)

cdef bint _needs_plan(Op op, list given, dict options) except -1
cpdef object call_ufunc(HandleState handle, Op op, tuple inputs, dict options)
