/* What the native modules need from the compiler and the system: atomics, waiting, flags and NumPy's loop record. */
#ifndef ASYNCEXEC_NATIVE_H
#define ASYNCEXEC_NATIVE_H

#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdint.h>
#include <string.h>
#include <numpy/npy_common.h>

#ifdef _WIN32
#include <windows.h>
static inline void yield_core(void) { SwitchToThread(); }
static inline void nap(void) { Sleep(1); }
static inline double seconds_now(void) {
    LARGE_INTEGER count, frequency;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    return (double)count.QuadPart / (double)frequency.QuadPart;
}
#else
#include <sched.h>
#include <time.h>
static inline void yield_core(void) { sched_yield(); }
static inline void nap(void) {
    struct timespec length = {0, 20000};
    nanosleep(&length, NULL);
}
static inline double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
#endif

/* All are sequentially consistent. Those that change a word return what it held. */
#ifdef _MSC_VER
#define word_load(word) InterlockedCompareExchange64(word, 0, 0)
#define word_swap(word, value) InterlockedExchange64(word, value)
#define word_add(word, value) InterlockedExchangeAdd64(word, value)
#define word_or(word, value) InterlockedOr64(word, value)
#define word_and(word, value) InterlockedAnd64(word, value)
#define word_replace(word, old, value) (InterlockedCompareExchange64(word, value, old) == (old))
#define relax() YieldProcessor()
#define prefetch(address) PreFetchCacheLine(PF_TEMPORAL_LEVEL_2, address)
#else
#define word_load(word) __atomic_load_n(word, __ATOMIC_SEQ_CST)
#define word_swap(word, value) __atomic_exchange_n(word, value, __ATOMIC_SEQ_CST)
#define word_add(word, value) __atomic_fetch_add(word, value, __ATOMIC_SEQ_CST)
#define word_or(word, value) __atomic_fetch_or(word, value, __ATOMIC_SEQ_CST)
#define word_and(word, value) __atomic_fetch_and(word, value, __ATOMIC_SEQ_CST)
static inline int word_replace(int64_t *word, int64_t old, int64_t value) {
    return __atomic_compare_exchange_n(word, &old, value, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}
static inline void prefetch(char *address) {
    __builtin_prefetch(address, 0, 2);
    __asm__ __volatile__(""); /* or GCC deletes a loop that does nothing else */
}
#if defined(__x86_64__) || defined(__i386__)
#define relax() __builtin_ia32_pause()
#elif defined(__aarch64__)
#define relax() __asm__ __volatile__("yield")
#else
#define relax() ((void)0)
#endif
#endif

/* NumPy's loops and generated code are not instrumented, so under AddressSanitizer their callers touch the ends. */
#ifdef __SANITIZE_ADDRESS__
static inline void check_span(char *data, npy_intp stride, npy_intp length, npy_intp size) {
    volatile char first = data[0], last = data[stride * (length - 1) + size - 1];
    (void)first, (void)last;
}
#else
#define check_span(data, stride, length, size) ((void)0)
#endif

/* Reads and clears this thread's floating-point flags, and gives them as NumPy's bits. */
static inline int take_flags(void) {
    int raised = fetestexcept(FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW | FE_INVALID);
    if (!raised) return 0;
    feclearexcept(raised);
    return (raised & FE_DIVBYZERO ? 1 : 0) | (raised & FE_OVERFLOW ? 2 : 0) | (raised & FE_UNDERFLOW ? 4 : 0) |
           (raised & FE_INVALID ? 8 : 0);
}

/* Whether a Python float becomes a float32 without overflow or underflow. */
static inline int fits_float32(double number) {
    return !isfinite(number) || number == 0 || (fabs(number) >= FLT_MIN && fabs(number) <= FLT_MAX);
}

typedef int (*StridedLoop)(void *context, char **data, npy_intp *length, npy_intp *strides, void *auxdata);

#define CALL_INFO_NAME "numpy_1.24_ufunc_call_info"
typedef struct {
    StridedLoop loop;
    void *context;
    void *auxdata;
    npy_bool requires_pyapi;
    npy_bool no_floatingpoint_errors;
} CallInfo;

#endif
