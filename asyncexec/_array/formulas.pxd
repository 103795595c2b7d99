cimport cython

from .._base.call_site cimport user_site
from .._base.environment cimport Environment, current_environment, is_catching_warnings
from .._base.ndarrays cimport broadcasts_to, elements, float_kind, is_row_major, rank
from .._base.numpy_warnings cimport current_errstate
from .._base.thread_modes cimport float_mode, swap_float_mode
from .._fusion.builder cimport Builder, Form, ignored_in
from .._fusion.direct cimport call_small

cdef int _ABSENT, _MAX_STEPS, _MAX_OPEN
cdef double _SMALL_ENOUGH
cdef list _open


@cython.final
cdef class Operation:
    cdef readonly Form form
    cdef readonly object dtype
    cdef readonly int kind
    cdef readonly double weight


@cython.final
cdef class Operations:
    cdef object _ufunc
    cdef list _found

    @cython.locals(position=int)
    cdef Operation find(self, int first, int second)


@cython.final
cdef class Formula:
    cdef readonly object data, storage, owner, errstate, site
    cdef readonly Operation operation
    cdef readonly Environment environment
    cdef readonly Formula first, second
    cdef readonly tuple shape
    cdef readonly int steps
    cdef readonly double cost


@cython.locals(operand=Formula)
cpdef Formula operand_for(object data, object storage)

cdef int _kind(Formula formula) except -2

@cython.locals(
    first_kind=int, second_kind=int, operation=Operation, largest=Formula, shape=tuple, cost=double, count=double, length=double,
    step=Formula, environment=Environment,
)
cpdef Formula combine(Operations operations, Formula first, Formula second, double most_cost)

cdef bint _can_join(Formula formula, tuple shape, object errstate, Environment environment) except -1
cdef bint _holds_much_more(Formula formula, double count) except -1
cpdef open_formula(Formula formula, object storage)

@cython.locals(position=Py_ssize_t)
cdef list _open_storages()

cpdef compute_readers_of(object source)
cpdef bint reads(Formula formula, object storage) except -1


@cython.final
cdef class Pass:
    cdef list steps, _operands, _kept, _owners, _outputs
    cdef Builder _builder
    cdef tuple _shape
    cdef double _count
    cdef object _errstate, _target

    @cython.locals(first=Formula, second=Formula, position=Py_ssize_t, left=Py_ssize_t, operands=tuple)
    cdef Py_ssize_t _add(self, Formula formula, Formula last) except? -1000

    @cython.locals(count=double, step=Formula)
    cdef run(self, object pool, bint may_share, bint jit)

    cdef bint _run_fused(self, object program, object pool, bint may_share, bint jit) except -1
    cdef object _empty(self, object dtype, object pool)

    @cython.locals(position=Py_ssize_t, at=Py_ssize_t, operands=tuple)
    cpdef _run_in_turn(self)

    @cython.locals(step=Formula)
    cdef bint is_current(self) except -1

    @cython.locals(step=Formula, number=Py_ssize_t)
    cdef publish(self)


@cython.locals(one_pass=Pass)
cpdef compute_formula(Formula formula, object target, object pool, bint may_share, bint jit)
