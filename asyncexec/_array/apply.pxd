cimport cython

from .._placement.scope cimport Scope
from .._runtime.enqueue cimport enqueue, make_room
from .._runtime.plan cimport ArrayType, Plan
from .._runtime.runtime cimport Runtime
from .._scheduler.node cimport Value
from .data_errors cimport note_doubts, raise_if_expected
from .dispatch cimport runs_now
from .inline cimport cost_of, run_inline
from .pacing cimport keep_pace, note_node

@cython.locals(runtime=Runtime, plan=Plan, is_ready=bint, scope=Scope)
cpdef list apply(object op, list operands, object attrs=*)

@cython.locals(value=Value)
cpdef bint are_computed(list operands) except -1

@cython.locals(value=Value, parts=list, plans=dict)
cpdef Plan plan_for(Runtime runtime, object op, list operands, object attrs, Scope scope)

cdef list _launch(Runtime runtime, Plan plan, list operands, Scope scope)

@cython.locals(value=Value, array_type=ArrayType, bound=Runtime, first=Runtime)
cpdef Runtime runtime_for(object op, list operands, Scope scope)

@cython.locals(value=Value, runtime=Runtime)
cpdef after_call(object values)
