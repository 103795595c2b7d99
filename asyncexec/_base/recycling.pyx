"""recycling.py, through Python's C interface. That file says what it does."""

cdef extern from *:
    """
    #define MOST_SPARE 64
    static PyTypeObject *recycled, *recycled_base;
    static PyObject *spare[MOST_SPARE];
    static int spare_count;

    static PyObject *take_spare(PyTypeObject *cls, Py_ssize_t items) {
        if (cls != recycled || !spare_count) return PyType_GenericAlloc(cls, items);
        PyObject *object = spare[--spare_count];
        memset(object, 0, cls->tp_basicsize);
        PyObject_Init(object, cls);
        PyObject_GC_Track(object);
        return object;
    }

    static void keep_spare(void *object) {
        if (Py_TYPE((PyObject *)object) == recycled && spare_count < MOST_SPARE) spare[spare_count++] = object;
        else PyObject_GC_Del(object);
    }

    static int recycle(PyObject *cls, PyObject *owner) {
        PyTypeObject *own = (PyTypeObject *)cls, *base = (PyTypeObject *)owner;
        /* Where Handle is a Python class, as on free-threaded Python, the interpreter lock may not guard the list. */
        if (own->tp_flags & Py_TPFLAGS_HEAPTYPE) return 1;
        if (recycled || own->tp_basicsize != base->tp_basicsize || !PyType_IS_GC(base)) return 0;
        recycled = own;
        recycled_base = base;
        own->tp_alloc = take_spare;
        own->tp_free = keep_spare;
        own->tp_dealloc = base->tp_dealloc;
        return 1;
    }

    static int is_recycled(PyObject *cls) { return (PyTypeObject *)cls == recycled; }
    static PyObject *new_recycled(PyObject *arguments) { return recycled_base->tp_new(recycled, arguments, NULL); }
    """
    bint recycle(object cls, object owner)
    bint is_recycled(object cls)
    object new_recycled(tuple arguments)


def recycle_instances(type cls, type owner):
    if not recycle(cls, owner):
        raise TypeError(f"{cls.__name__} has fields that {owner.__name__} lacks, or another class is recycled")


cpdef object new_instance(object cls):
    return new_recycled(()) if is_recycled(cls) else cls.__new__(cls)
