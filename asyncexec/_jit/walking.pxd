cimport cython

cdef object _AST

@cython.locals(found=list)
cpdef list walk(object nodes, tuple closed=*)

@cython.locals(position=Py_ssize_t, fields=dict)
cpdef object replace(object node, object kind, object change, tuple closed)

@cython.locals(fields=dict)
cpdef object locate(object node, tuple place=*)
