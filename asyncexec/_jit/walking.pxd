cimport cython

cdef object _AST, _EXPR, _NAME

@cython.locals(found=list)
cpdef list walk(object nodes, tuple closed=*)

@cython.locals(position=Py_ssize_t, fields=dict)
cpdef object replace(object node, object kind, object change, tuple closed)

@cython.locals(items=list, fields=dict)
cpdef object filled(object node, dict parts, dict position)

@cython.locals(fields=dict)
cpdef object locate(object node, tuple place=*)
