from libc.stdint cimport uint64_t


cdef extern from * nogil:
    """
    #include <fenv.h>
    #include <stdint.h>
    #if defined(__x86_64__) || defined(_M_X64)
    #include <xmmintrin.h>
    /* The lowest six bits of MXCSR are flags. The x87's rounding, which long doubles use, follows fesetround. */
    static inline uint64_t get_float_mode(void) { return _mm_getcsr() & ~0x3Fu; }
    static inline void set_float_mode(uint64_t mode) {
        static const int roundings[] = {FE_TONEAREST, FE_DOWNWARD, FE_UPWARD, FE_TOWARDZERO};
        fesetround(roundings[mode >> 13 & 3]);
        _mm_setcsr((_mm_getcsr() & 0x3Fu) | (unsigned)mode);
    }
    #elif defined(__aarch64__)
    static inline uint64_t get_float_mode(void) {
        uint64_t mode;
        __asm__ __volatile__("mrs %0, fpcr" : "=r"(mode));
        return mode;
    }
    static inline void set_float_mode(uint64_t mode) { __asm__ __volatile__("msr fpcr, %0" : : "r"(mode)); }
    #else
    static inline uint64_t get_float_mode(void) { return (uint64_t)fegetround(); }
    static inline void set_float_mode(uint64_t mode) { fesetround((int)mode); }
    #endif

    static inline uint64_t exchange_float_mode(uint64_t mode) {
        uint64_t previous = get_float_mode();
        if (previous != mode) set_float_mode(mode);
        return previous;
    }
    """
    uint64_t get_float_mode()
    uint64_t exchange_float_mode(uint64_t mode)


cpdef uint64_t float_mode() noexcept
cpdef uint64_t swap_float_mode(uint64_t mode) noexcept
cpdef bint has_users_allocator() except -1
