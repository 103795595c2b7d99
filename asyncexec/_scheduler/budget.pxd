cimport cython


@cython.final
cdef class Budget:
    cdef public long long max_nodes, max_bytes, nodes, bytes, rejected_requests
    cdef public list wanting_room
    cdef public dict calls, waiting_calls, running_calls, computing_calls, waiting_requests
    cdef public object line, admitted
