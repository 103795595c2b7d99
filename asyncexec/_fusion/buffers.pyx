# cython: binding=False, boundscheck=False, wraparound=False, cdivision=True
"""A bounded pool of large buffers, as a NumPy allocator. Fresh pages often cost more than the arithmetic on them."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from libc.stdint cimport SIZE_MAX, int64_t, uint8_t, uintptr_t
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memmove, memset, strcpy

from .._base.thread_modes cimport has_users_allocator
from .native cimport *

import numpy as np

cnp.import_array()


cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyDataMemAllocator:
        void *ctx
        void *(*malloc)(void *ctx, size_t size) noexcept nogil
        void *(*calloc)(void *ctx, size_t count, size_t size) noexcept nogil
        void *(*realloc)(void *ctx, void *data, size_t size) noexcept nogil
        void (*free)(void *ctx, void *data, size_t size) noexcept nogil

    ctypedef struct PyDataMem_Handler:
        char name[127]
        uint8_t version
        PyDataMemAllocator allocator

    PyObject *PyDataMem_DefaultHandler
    object PyDataMem_GetHandler()
    object PyDataMem_SetHandler(object handler)


cdef extern from * nogil:
    """
    #ifdef _WIN32
    #define pthread_atfork(before, in_parent, in_child) 0
    #else
    #include <pthread.h>
    #endif

    #ifdef __linux__
    #include <sys/mman.h>
    #include <unistd.h>
    static void drop_pages(void *data, size_t size) {
        uintptr_t mask = (uintptr_t)sysconf(_SC_PAGESIZE) - 1;
        uintptr_t start = ((uintptr_t)data + mask) & ~mask, end = ((uintptr_t)data + size) & ~mask;
        if (start < end) madvise((void *)start, end - start, MADV_DONTNEED);
    }
    #else
    #define drop_pages(data, size) ((void)0)
    #endif
    """
    void drop_pages(void *data, size_t size)
    int pthread_atfork(void (*before)() noexcept nogil, void (*parent)() noexcept nogil, void (*child)() noexcept nogil)


cdef enum:
    SMALLEST = 65536  # malloc itself reuses smaller ones well
    LARGEST_CLEARED = 8 << 20  # beyond this, fresh pages have the merit that untouched ones cost nothing
    MAX_IDLE = 64
    ALIGNMENT = 64
    OVERHEAD = 80  # a header, and room to align

cdef struct Header:  # just before the data
    void *allocation
    size_t capacity

cdef struct Pool:
    PyDataMem_Handler handler
    void *idle[MAX_IDLE]  # the oldest first
    int count
    bint keeps
    size_t nbytes
    size_t limit
    size_t large_allocations

cdef PyDataMemAllocator numpys = (
    <PyDataMem_Handler *>PyCapsule_GetPointer(<object>PyDataMem_DefaultHandler, "mem_handler")
).allocator
cdef object np_empty = np.empty
cdef int64_t locked = 0  # guards every pool, for a few instructions at a time


cdef void lock() noexcept nogil:
    while word_swap(&locked, 1):
        yield_core()


cdef void unlock() noexcept nogil:
    word_swap(&locked, 0)


pthread_atfork(lock, unlock, unlock)


cdef inline Header *header_of(void *data) noexcept nogil:
    return <Header *>data - 1


cdef void *allocate(size_t size, bint zeroed) noexcept nogil:
    if size > SIZE_MAX - OVERHEAD:
        return NULL
    cdef void *allocation
    if size < SMALLEST:  # NumPy's cache of small blocks needs the interpreter lock, which a realloc may not have
        allocation = calloc(size + OVERHEAD, 1) if zeroed else malloc(size + OVERHEAD)
    elif zeroed:
        allocation = numpys.calloc(numpys.ctx, size + OVERHEAD, 1)
    else:
        allocation = numpys.malloc(numpys.ctx, size + OVERHEAD)  # it asks for huge pages
    if allocation == NULL:
        return NULL
    cdef void *data = <void *>((<uintptr_t>allocation + OVERHEAD) & ~<uintptr_t>(ALIGNMENT - 1))
    header_of(data)[0] = Header(allocation, size)
    return data


cdef void release(void *data) noexcept nogil:
    cdef Header header = header_of(data)[0]
    if header.capacity < SMALLEST:
        free(header.allocation)
    else:
        numpys.free(numpys.ctx, header.allocation, header.capacity + OVERHEAD)


cdef void *remove(Pool *pool, int position) noexcept nogil:
    cdef void *data = pool.idle[position]
    pool.count -= 1
    memmove(&pool.idle[position], &pool.idle[position + 1], (pool.count - position) * sizeof(void *))
    pool.nbytes -= header_of(data).capacity
    return data


cdef void trim(Pool *pool, void *newcomer) noexcept nogil:
    """Frees the oldest buffers until the pool, with the newcomer if there is one, is within its bounds."""
    cdef size_t size = header_of(newcomer).capacity if newcomer != NULL else 0
    cdef void *unwanted
    while True:
        unwanted = NULL
        lock()
        if newcomer != NULL and (not pool.keeps or size > pool.limit):
            unwanted, newcomer, size = newcomer, NULL, 0
        elif pool.count and (
            not pool.keeps or pool.nbytes + size > pool.limit or (newcomer != NULL and pool.count == MAX_IDLE)
        ):
            unwanted = remove(pool, 0)
        elif newcomer != NULL:
            pool.idle[pool.count] = newcomer
            pool.count += 1
            pool.nbytes += size
        unlock()
        if unwanted == NULL:
            return
        release(unwanted)


cdef void *take_idle(Pool *pool, size_t size) noexcept nogil:
    cdef void *data = NULL
    cdef int position
    lock()
    pool.keeps = True
    pool.large_allocations += 1
    for position in range(pool.count - 1, -1, -1):  # the newest is the likeliest to be in cache
        if size <= header_of(pool.idle[position]).capacity <= size + size // 8:
            data = remove(pool, position)
            break
    unlock()
    return data


cdef void *pool_malloc(void *context, size_t size) noexcept nogil:
    cdef Pool *pool = <Pool *>context
    if size < SMALLEST:
        return allocate(size, False)
    cdef void *data = take_idle(pool, size)
    if data == NULL:
        data = allocate(size, False)
    if data == NULL:
        empty_out(pool)
        data = allocate(size, False)
    return data


cdef void *pool_calloc(void *context, size_t count, size_t size) noexcept nogil:
    if size and count > SIZE_MAX // size:
        return NULL
    size *= count
    cdef void *data = take_idle(<Pool *>context, size) if SMALLEST <= size <= LARGEST_CLEARED else NULL
    if data != NULL:
        return memset(data, 0, size)
    data = allocate(size, True)
    if data == NULL:
        empty_out(<Pool *>context)
        data = allocate(size, True)
    return data


cdef void *pool_realloc(void *context, void *old, size_t size) noexcept nogil:
    cdef void *data = pool_malloc(context, size)
    if data != NULL and old != NULL:
        memcpy(data, old, min(size, header_of(old).capacity))
        release(old)
    return data


cdef void pool_free(void *context, void *data, size_t size) noexcept nogil:
    if data == NULL:
        return
    if header_of(data).capacity < SMALLEST:
        release(data)
    else:
        trim(<Pool *>context, data)


cdef void empty_out(Pool *pool) noexcept nogil:
    lock()
    pool.keeps = False
    unlock()
    trim(pool, NULL)


cdef void give_back(Pool *pool) noexcept nogil:
    """glibc keeps the pages of freed blocks of up to 32 MiB, and even malloc_trim leaves most of a thread's."""
    cdef void *data
    while True:
        lock()
        pool.keeps = False
        data = remove(pool, pool.count - 1) if pool.count else NULL
        unlock()
        if data == NULL:
            return
        drop_pages(data, header_of(data).capacity)
        release(data)


cdef void set_limit(Pool *pool, size_t limit) noexcept nogil:
    lock()
    pool.limit = limit
    unlock()
    trim(pool, NULL)


cdef void destroy(object capsule) noexcept:
    """Each array holds the capsule, so this comes after the last of them."""
    free(PyCapsule_GetPointer(capsule, "mem_handler"))


@cython.final
@cython.no_gc  # the capsule must outlast __dealloc__
cdef class BufferPool:
    """Keeps up to ``limit`` bytes of dead arrays' memory for new ones. ``nbytes`` is how much it keeps now."""

    cdef Pool *pool
    cdef object capsule

    def __cinit__(self, size_t limit):
        cdef Pool *pool = <Pool *>calloc(1, sizeof(Pool))
        if pool == NULL:
            raise MemoryError
        strcpy(pool.handler.name, "asyncexec_pool")
        pool.handler.version = 1
        pool.handler.allocator = PyDataMemAllocator(pool, pool_malloc, pool_calloc, pool_realloc, pool_free)
        pool.limit = limit
        self.capsule = PyCapsule_New(pool, "mem_handler", destroy)
        self.pool = pool

    def __dealloc__(self):
        if self.pool != NULL:
            set_limit(self.pool, 0)

    @property
    def nbytes(self):
        lock()
        cdef size_t nbytes = self.pool.nbytes
        unlock()
        return nbytes

    @property
    def limit(self):
        return self.pool.limit

    @limit.setter
    def limit(self, size_t limit):
        set_limit(self.pool, limit)

    def empty(self, shape, dtype):
        """An ordinary array that owns its data."""
        if has_users_allocator():
            return np_empty(shape, dtype)
        previous = PyDataMem_SetHandler(self.capsule)
        try:
            return np_empty(shape, dtype)
        finally:
            PyDataMem_SetHandler(previous)

    def call(self, function, /, *args, **kwargs):
        """Call it with NumPy's allocations, in the present context, coming from the pool, unless the user has a handler."""
        if has_users_allocator():
            return function(*args, **kwargs)
        previous = PyDataMem_SetHandler(self.capsule)
        try:
            return function(*args, **kwargs)
        finally:
            PyDataMem_SetHandler(previous)

    @property
    def large_allocations(self):
        return self.pool.large_allocations

    def install(self):
        """Make it NumPy's allocator in the present context, and give True, if NumPy's own is that now."""
        handler = PyDataMem_GetHandler()
        if <PyObject *>handler != PyDataMem_DefaultHandler:
            return False
        PyDataMem_SetHandler(self.capsule)
        return True

    def uninstall(self):
        """A handler that the user has set meanwhile stays."""
        if PyDataMem_GetHandler() is self.capsule:
            PyDataMem_SetHandler(<object>PyDataMem_DefaultHandler)

    def clear(self):
        """Free what is kept, and keep nothing more until the next large allocation."""
        empty_out(self.pool)

    def give_back(self):
        """Like ``clear``, but the memory goes to the system, so the next arrays need fresh pages."""
        with nogil:
            give_back(self.pool)
