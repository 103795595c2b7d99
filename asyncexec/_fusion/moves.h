/* The loops that NumPy does not give out: casts, `where` and copies. None does arithmetic. */
#include "native.h"

/* A result lies exactly on an operand or apart from it, so no element depends on another. */
#if defined(__GNUC__) && !defined(__clang__)
#define VECTORISED __attribute__((optimize("tree-vectorize", "vect-cost-model=cheap")))
#define INDEPENDENT _Pragma("GCC ivdep")
#else
#define VECTORISED
#define INDEPENDENT
#endif

#define SIGNATURE(name) \
    VECTORISED static int name(void *context, char **data, npy_intp *length, npy_intp *strides, void *auxdata)

/* For contiguous elements. The operand that a result lies on has another type, so they are moved with memcpy. */
#define DEFINE_CAST(From, to, To, expression)                \
    SIGNATURE(From##_to_##to) {                              \
        char *source = data[0], *target = data[1];           \
        npy_intp n = *length;                                \
        INDEPENDENT for (npy_intp i = 0; i < n; i++) {       \
            From x;                                          \
            memcpy(&x, source + i * sizeof x, sizeof x);     \
            To y = (To)(expression);                         \
            memcpy(target + i * sizeof y, &y, sizeof y);     \
        }                                                    \
        return 0;                                            \
    }

/* An integer result has the same bits whether it is signed or not, unless it comes from a float. */
#define CASTS_OF_FLOAT(From, x) \
    DEFINE_CAST(From, bool, uint8_t, x != 0) DEFINE_CAST(From, f4, float, x) DEFINE_CAST(From, f8, double, x)
#define CASTS_OF_INTEGER(From, x)                                                                  \
    CASTS_OF_FLOAT(From, x) DEFINE_CAST(From, 1, uint8_t, x) DEFINE_CAST(From, 2, uint16_t, x)     \
    DEFINE_CAST(From, 4, uint32_t, x) DEFINE_CAST(From, 8, uint64_t, x)
#define FLOAT_ROW(From) \
    {From##_to_bool, From##_to_i1, From##_to_i2, From##_to_i4, From##_to_i8, From##_to_u1, From##_to_u2, From##_to_u4, \
     From##_to_u8, From##_to_f4, From##_to_f8}
#define INTEGERS(From) From##_to_1, From##_to_2, From##_to_4, From##_to_8
#define INTEGER_ROW(From) {From##_to_bool, INTEGERS(From), INTEGERS(From), From##_to_f4, From##_to_f8}

CASTS_OF_INTEGER(npy_bool, (x != 0))
CASTS_OF_INTEGER(int8_t, x) CASTS_OF_INTEGER(int16_t, x) CASTS_OF_INTEGER(int32_t, x) CASTS_OF_INTEGER(int64_t, x)
CASTS_OF_INTEGER(uint8_t, x) CASTS_OF_INTEGER(uint16_t, x) CASTS_OF_INTEGER(uint32_t, x) CASTS_OF_INTEGER(uint64_t, x)
CASTS_OF_FLOAT(float, x) CASTS_OF_FLOAT(double, x)

/* What NumPy makes of a float that does not fit depends on the CPU and on its place in the array, so that fails. */
#define DEFINE_TRUNCATION(From, to, To, Via, below, above)           \
    SIGNATURE(From##_to_##to) {                                      \
        char *source = data[0], *target = data[1];                   \
        npy_intp n = *length;                                        \
        int fits = 1;                                                \
        INDEPENDENT for (npy_intp i = 0; i < n; i++) {               \
            From x;                                                  \
            memcpy(&x, source + i * sizeof x, sizeof x);             \
            fits &= (x > (From)below) & (x < (From)above);           \
        }                                                            \
        if (!fits)   return -1;                                      \
        INDEPENDENT for (npy_intp i = 0; i < n; i++) {               \
            From x;                                                  \
            memcpy(&x, source + i * sizeof x, sizeof x);             \
            To y = (To)(Via)x;                                       \
            memcpy(target + i * sizeof y, &y, sizeof y);             \
        }                                                            \
        return 0;                                                    \
    }
#define TRUNCATIONS(From)                                                                                            \
    DEFINE_TRUNCATION(From, i1, int8_t, int32_t, -129, 128) DEFINE_TRUNCATION(From, u1, uint8_t, int32_t, -1, 256)   \
    DEFINE_TRUNCATION(From, i2, int16_t, int32_t, -32769, 32768) DEFINE_TRUNCATION(From, u2, uint16_t, int32_t, -1, 65536) \
    DEFINE_TRUNCATION(From, i4, int32_t, int32_t, -0x1p31, 0x1p31) DEFINE_TRUNCATION(From, u4, uint32_t, int64_t, -1, 0x1p32) \
    DEFINE_TRUNCATION(From, i8, int64_t, int64_t, -0x1p63, 0x1p63) DEFINE_TRUNCATION(From, u8, uint64_t, int64_t, -1, 0x1p63)
TRUNCATIONS(float) TRUNCATIONS(double)

/* In the order of `type_number` in kernel.pxi. */
static const StridedLoop CASTS[11][11] = {
    INTEGER_ROW(npy_bool),
    INTEGER_ROW(int8_t), INTEGER_ROW(int16_t), INTEGER_ROW(int32_t), INTEGER_ROW(int64_t),
    INTEGER_ROW(uint8_t), INTEGER_ROW(uint16_t), INTEGER_ROW(uint32_t), INTEGER_ROW(uint64_t),
    FLOAT_ROW(float), FLOAT_ROW(double),
};
static inline StridedLoop cast_loop(int from, int to) { return CASTS[from][to]; }

/* By masks, since a branch on the condition would often be mispredicted. */
#define SELECT_EACH(Word, condition_step, x_step, y_step)     \
    INDEPENDENT for (npy_intp i = 0; i < n; i++) {            \
        Word a, b, mask = (Word)0 - (condition[i * (condition_step)] != 0); \
        memcpy(&a, x + i * (x_step), sizeof a);               \
        memcpy(&b, y + i * (y_step), sizeof b);               \
        a = (a & mask) | (b & ~mask);                         \
        memcpy(target + i * sizeof a, &a, sizeof a);          \
    }
#define DEFINE_FOR_SIZE(size, Word)                                                                   \
    SIGNATURE(select_##size) {                                                                        \
        char *condition = data[0], *x = data[1], *y = data[2], *target = data[3];                     \
        npy_intp n = *length, c_step = strides[0], x_step = strides[1], y_step = strides[2];          \
        if (c_step == 1 && x_step == size && y_step == size) SELECT_EACH(Word, 1, size, size)         \
        else if (c_step == 1 && x_step == size && y_step == 0) SELECT_EACH(Word, 1, size, 0)          \
        else if (c_step == 1 && x_step == 0 && y_step == size) SELECT_EACH(Word, 1, 0, size)          \
        else SELECT_EACH(Word, c_step, x_step, y_step)                                                \
        return 0;                                                                                     \
    }                                                                                                 \
    VECTORISED static void copy_##size(View to, View from, npy_intp rows, npy_intp columns) {         \
        for (; rows--; to.data += to.row, from.data += from.row) {                                    \
            Word word;                                                                                \
            if (to.column == size && from.column == size && columns * size >= 64) {                   \
                memmove(to.data, from.data, columns * size);                                          \
            } else if (to.column == size && from.column == 0) {                                       \
                memcpy(&word, from.data, size);                                                       \
                for (npy_intp i = 0; i < columns; i++) memcpy(to.data + i * size, &word, size);       \
            } else {                                                                                  \
                for (npy_intp i = 0; i < columns; i++) {                                              \
                    memcpy(&word, from.data + i * from.column, size);                                 \
                    memcpy(to.data + i * to.column, &word, size);                                     \
                }                                                                                     \
            }                                                                                         \
        }                                                                                             \
    }

/* A block of a value. A stride is 0 where the value does not change. */
typedef struct {
    char *data;
    npy_intp row, column;
} View;

DEFINE_FOR_SIZE(1, uint8_t)
DEFINE_FOR_SIZE(2, uint16_t)
DEFINE_FOR_SIZE(4, uint32_t)
DEFINE_FOR_SIZE(8, uint64_t)

static inline StridedLoop select_loop(npy_intp size) {
    return size == 8 ? select_8 : size == 4 ? select_4 : size == 2 ? select_2 : select_1;
}

static inline void copy_view(View to, View from, npy_intp rows, npy_intp columns, npy_intp size) {
    (size == 8 ? copy_8 : size == 4 ? copy_4 : size == 2 ? copy_2 : copy_1)(to, from, rows, columns);
}
