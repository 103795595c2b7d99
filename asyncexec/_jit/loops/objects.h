/* What native.pyx needs of Python's and NumPy's objects, and cannot say in Cython. */
#ifndef ASYNCEXEC_OBJECTS_H
#define ASYNCEXEC_OBJECTS_H

#include <Python.h>
#include <fenv.h>
#include <float.h>
#include <structmember.h>
#include <numpy/arrayobject.h>

/* A new reference to an attribute, if reading it, or writing it, runs no code. Otherwise NULL, with no error set.
   With `wants_method` it must be a function of the class, and it is not bound. */
static PyObject *plain_attribute(PyObject *owner, PyObject *name, int wants_method, int is_written) {
    PyTypeObject *type = Py_TYPE(owner);
    int is_class = PyType_Check(owner);
    if (is_class) {
        if (type->tp_getattro != PyType_Type.tp_getattro || _PyType_Lookup(type, name) || is_written) return NULL;
        type = (PyTypeObject *)owner;
    } else if (type->tp_getattro != PyObject_GenericGetAttr) {
        return NULL;
    } else if (is_written && type->tp_setattro != PyObject_GenericSetAttr) {
        return NULL;
    }
    PyObject *member = _PyType_Lookup(type, name);
    int is_function = member && PyFunction_Check(member);
    if (member && Py_TYPE(member)->tp_descr_get && !is_function && !Py_IS_TYPE(member, &PyStaticMethod_Type)) {
        if (is_class || !Py_IS_TYPE(member, &PyMemberDescr_Type)) return NULL;
        PyMemberDef *slot = ((PyMemberDescrObject *)member)->d_member;
        if (slot->type != T_OBJECT_EX || (is_written && slot->flags)) return NULL;
    } else if (member && Py_TYPE(member)->tp_descr_set) {
        return NULL;
    }
    /* Without a dictionary, only a slot can be written. */
    if (is_written && member && !Py_TYPE(member)->tp_descr_set && !type->tp_dictoffset) return NULL;
    PyObject *value = is_class ? PyType_Type.tp_getattro(owner, name) : PyObject_GenericGetAttr(owner, name);
    if (!value) {
        if (PyErr_ExceptionMatches(PyExc_AttributeError)) PyErr_Clear();
        return NULL;
    }
    int is_bound = is_function && PyMethod_Check(value) && PyMethod_GET_FUNCTION(value) == member &&
                   PyMethod_GET_SELF(value) == owner;
    if (!is_bound && !wants_method) return value;
    Py_DECREF(value);
    return is_bound && wants_method ? Py_NewRef(member) : NULL;
}

/* LLVM folds constants as if this thread rounded to the nearest, and kept subnormal numbers. */
static int has_usual_float_mode(void) {
    volatile double tiny = DBL_MIN / 4, sum = tiny + tiny;
    return sum != 0 && fegetround() == FE_TONEAREST;
}

static PyObject *array_over(int typenum, int axes, npy_intp *shape, npy_intp *strides, char *data, int flags) {
    return PyArray_NewFromDescr(&PyArray_Type, PyArray_DescrFromType(typenum), axes, shape, strides, data, flags, NULL);
}

static void *plain_malloc(void *context, size_t size) { return malloc(size); }
static void *plain_calloc(void *context, size_t count, size_t size) { return calloc(count, size); }
static void *plain_realloc(void *context, void *data, size_t size) { return realloc(data, size); }
static void plain_free(void *context, void *data, size_t size) { free(data); }

static void *malloc_handler(void) {
    static PyDataMem_Handler handler = {"malloc", 1, {NULL, plain_malloc, plain_calloc, plain_realloc, plain_free}};
    return &handler;
}

/* The array owns its data from now on, and frees them through that handler. */
static void give_memory_to(PyArrayObject *array, PyObject *handler) {
    ((PyArrayObject_fields *)array)->mem_handler = Py_NewRef(handler);
    PyArray_ENABLEFLAGS(array, NPY_ARRAY_OWNDATA);
}

/* Whether its elements can be read as C numbers, and a write to one changes no other and gives no warning. */
static int is_ordinary(PyArrayObject *array) {
    int flags = PyArray_FLAGS(array), axes = PyArray_NDIM(array);
    npy_intp *shape = PyArray_DIMS(array), *strides = PyArray_STRIDES(array);
    if (!(flags & NPY_ARRAY_ALIGNED) || !PyArray_ISNOTSWAPPED(array) || PyDataType_METADATA(PyArray_DESCR(array))) return 0;
    if (flags < 0) return 0; /* NumPy's private NPY_ARRAY_WARN_ON_WRITE */
    if (!(flags & NPY_ARRAY_WRITEABLE) || flags & (NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_F_CONTIGUOUS)) return 1;
    for (int axis = 0; axis < axes; axis++) {
        npy_intp step = llabs(strides[axis]), span = PyArray_ITEMSIZE(array);
        for (int other = 0; other < axes; other++) {
            if (other != axis && llabs(strides[other]) <= step) span += llabs(strides[other]) * (shape[other] - 1);
        }
        if (shape[axis] > 1 && step < span) return 0;
    }
    return 1;
}

#endif
