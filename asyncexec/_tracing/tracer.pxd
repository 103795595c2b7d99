cimport cython

from .._base.call_site cimport user_site
from .._placement.scope cimport Scope
from .._scheduler.node cimport Value
from .interruptions cimport Interruptions
from .placer cimport Placer
from .program cimport Origin, PlannedCall, is_symbol, stand_in, symbol


@cython.final
cdef class Tracer:
    cdef readonly object runtime
    cdef readonly bint sets_context
    cdef readonly list parameters
    cdef readonly dict captured, loaded, stored
    cdef public set arguments
    cdef object _what, _watch, _environment
    cdef Tracer _outer
    cdef long long _start
    cdef Interruptions _interruptions
    cdef Placer _placer
    cdef list _calls, _stand_ins, _sources
    cdef dict _symbols, _context, _rules

    cdef bint _is_open(self) except -1

    @cython.locals(found=Value)
    cpdef Value symbol_for(self, Value value)

    cdef list _symbols_for(self, object operands)
    cdef Value _stand_in(self, Value original)

    @cython.locals(tracer=Tracer, context=tuple)
    cdef Origin _origin(self, Scope scope)

    @cython.locals(step=PlannedCall)
    cpdef list record(self, object op, list operands, object attrs, Scope scope)


@cython.locals(tracer=Tracer)
cpdef Tracer open_tracer()
