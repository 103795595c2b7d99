cimport cython

from .._base.ndarrays cimport (
    broadcast_elements, call_one, call_three, call_two, call_with, elements, float_kind, is_inexact, is_number, is_plain,
    is_same_view, is_writable, item_at, last_length, length, rank, set_at,
)
from .._fusion.direct cimport call_small, update_small
from .._placement.scope cimport Scope
from .._runtime.runtime cimport Runtime
from .._scheduler.node cimport next_node_id
from .formulas cimport Formula, Operation, Operations, combine, operand_for, reads
from .pacing cimport most_formula_cost, runs_here, runs_in_formula
from .state cimport HandleState
from .storage cimport Storage, compute_here, storage_for

cdef object _NDARRAY, _SET_ITEM, _POWER, current_scope, CALL_LOCK
cdef bint COMPILED
cdef int _writes_under_way, _NOT_READY, _BASIC, _PICKED, _MASKED
cdef int EACH, OUTER, DOT, MATMUL, JOIN, VIEW, _ALONE, _FUSABLE
cdef Py_ssize_t _MIN_DEFERRED, _WORTH_POOLING, _LONG_COPY


@cython.final
cdef class Rule:
    cdef public int form, arrays, most_arguments
    cdef public double weight
    cdef public bint fuses
    cdef public object name, function, ufunc
    cdef public Operations operations


cdef Rule _SQUARE


@cython.locals(runtime=Runtime, scope=Scope)
cdef Runtime _runtime_for(HandleState handle)

@cython.locals(handle=HandleState)
cdef object _data_of(object item)

@cython.locals(handle=HandleState)
cdef long long _version_of(object item) except -1

cdef object _finish(HandleState handle, object result, Runtime runtime)

@cython.locals(sizes=double, work=double, gain=double)
cdef double _product_cost(object first, object second, int form) except -1

@cython.locals(count=double)
cdef bint _is_cheap(Runtime runtime, Rule rule, object first, object second) except -1

@cython.locals(runtime=Runtime, versions=cython.longlong)
cpdef object compute(HandleState handle, Rule rule, object first, object second)

@cython.locals(handle=HandleState)
cdef object _number_of(object item)

cdef object _compute_numbers(HandleState handle, Runtime runtime, Rule rule, object a, object b)

@cython.locals(handle=HandleState)
cdef Formula _formula_of(object item)

cdef bint _is_of_floats(HandleState handle) except -1

@cython.locals(handle=HandleState, kind=int)
cdef bint _is_formula_sized(object item) except -1

@cython.locals(handle=HandleState)
cdef Formula _formula_operand(object item)

@cython.locals(a=Formula, b=Formula)
cdef Formula _combined(Rule rule, object first, object second, double most_cost)

@cython.locals(formula=Formula, most_cost=double)
cdef object _defer(HandleState handle, Runtime runtime, Rule rule, object first, object second)

@cython.locals(storage=Storage, formula=Formula, operation=Operation)
cdef bint _write_formula(HandleState handle, Runtime runtime, object key, Rule rule, object value) except -1

cdef bint _is_option(object item) except -1

@cython.locals(runtime=Runtime, versions=cython.longlong, position=Py_ssize_t, arrays=list)
cpdef object call(HandleState handle, Rule rule, object function, tuple args, object options)

@cython.locals(cost=double, pair=double, growth=double)
cdef bint _are_cheap(Runtime runtime, Rule rule, list arrays) except -1

@cython.locals(runtime=Runtime, versions=cython.longlong)
cdef object _call_bare(HandleState handle, Rule rule, object function, object first, object second)

cdef bint _aliases(object result, object data) except -1
cdef object _view(HandleState handle, object function, tuple args, object options)

@cython.locals(kind=int, own=int, entries=tuple)
cdef int _kind_of(object key) except -1

cdef int _kind_of_entry(object entry) except -1
cdef object _plain_key(object key)

@cython.locals(versions=cython.longlong)
cdef long long _key_version(object key) except -1

@cython.locals(cost=double, axis=int, entries=tuple)
cdef double _picking_cost(object array, object key) except -1

@cython.locals(runtime=Runtime, versions=cython.longlong, kind=int)
cpdef object get_item(HandleState handle, object key)

cdef object _claim(HandleState handle)

@cython.locals(storage=Storage)
cdef bint _write(
    HandleState handle, Runtime runtime, object root, object sources, long long versions, object name, object action,
    tuple args,
) except -1

@cython.locals(runtime=Runtime, versions=cython.longlong, kind=int)
cpdef bint set_item(HandleState handle, object key, object value) except -1

cdef bint _picks_one(object array, object key) except -1

@cython.locals(storage=Storage)
cdef bint _set_element(HandleState handle, object array, object root, object key, object number) except -1

@cython.locals(runtime=Runtime, versions=cython.longlong)
cpdef bint update(HandleState handle, Rule rule, object action, object other) except -1

@cython.locals(runtime=Runtime, versions=cython.longlong, target=HandleState)
cpdef bint compute_into(HandleState handle, Rule rule, tuple inputs, object out) except -1
