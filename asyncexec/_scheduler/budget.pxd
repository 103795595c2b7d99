cimport cython


@cython.final
cdef class Budget:
    cdef public long long max_nodes, max_bytes, nodes, bytes, unbegun_calls, waiting_requests, rejected_requests
    cdef public list wanting_room
    cdef public dict calls, computing_calls
    cdef public object line, admitted
