from libc.stdint cimport int64_t
from numpy cimport npy_intp


cdef extern from "native.h" nogil:
    void yield_core()
    void nap()
    void relax()
    void prefetch(char *address)
    double seconds_now()

    int64_t word_load(int64_t *word)
    int64_t word_swap(int64_t *word, int64_t value)
    int64_t word_add(int64_t *word, int64_t value)
    int64_t word_or(int64_t *word, int64_t value)
    int64_t word_and(int64_t *word, int64_t value)
    bint word_replace(int64_t *word, int64_t old, int64_t value)

    void check_span(char *data, npy_intp stride, npy_intp length, npy_intp size)
    int take_flags()
    bint fits_float32(double number)

    ctypedef int (*StridedLoop)(void *context, char **data, npy_intp *length, npy_intp *strides, void *auxdata) noexcept
    const char *CALL_INFO_NAME
    ctypedef struct CallInfo:
        StridedLoop loop
        void *context
        void *auxdata
        unsigned char requires_pyapi
        unsigned char no_floatingpoint_errors
