/* The loops that NumPy does not give out: casts, `where` and copies. None does arithmetic. */
#include "native.h"

#if defined(__GNUC__) && !defined(__clang__)
#define VECTORISED __attribute__((optimize("O3")))
#else
#define VECTORISED
#endif

#define SIGNATURE(name) \
    VECTORISED static int name(void *context, char **data, npy_intp *length, npy_intp *strides, void *auxdata)

/* A result may lie exactly on an operand of another type, so elements are moved with memcpy. */
#define CAST_EACH(From, To, truth, step)            \
    for (npy_intp i = 0; i < n; i++) {              \
        From x;                                     \
        memcpy(&x, source + i * (step), sizeof x);  \
        To y = (truth) ? (To)(x != 0) : (To)x;      \
        memcpy(target + i * sizeof y, &y, sizeof y); \
    }
#define DEFINE_CAST(from, From, to, To)                                                  \
    SIGNATURE(cast_##from##_##to) {                                                      \
        char *source = data[0], *target = data[1];                                       \
        npy_intp n = *length, stride = strides[0];                                       \
        if (stride == sizeof(From)) CAST_EACH(From, To, from == 0 || to == 0, sizeof(From)) \
        else CAST_EACH(From, To, from == 0 || to == 0, stride)                           \
        return 0;                                                                        \
    }
#define NAME_CAST(from, From, to, To) cast_##from##_##to,

/* In the order of `type_number` in kernel.pxi. */
#define TO_EACH(X, from, From)                                                                             \
    X(from, From, 0, uint8_t) X(from, From, 1, int8_t) X(from, From, 2, int16_t) X(from, From, 3, int32_t) \
    X(from, From, 4, int64_t) X(from, From, 5, uint8_t) X(from, From, 6, uint16_t)                         \
    X(from, From, 7, uint32_t) X(from, From, 8, uint64_t) X(from, From, 9, float) X(from, From, 10, double)
#define EACH_PAIR(X)                                                                                  \
    TO_EACH(X, 0, uint8_t) TO_EACH(X, 1, int8_t) TO_EACH(X, 2, int16_t) TO_EACH(X, 3, int32_t)        \
    TO_EACH(X, 4, int64_t) TO_EACH(X, 5, uint8_t) TO_EACH(X, 6, uint16_t) TO_EACH(X, 7, uint32_t)     \
    TO_EACH(X, 8, uint64_t) TO_EACH(X, 9, float) TO_EACH(X, 10, double)

EACH_PAIR(DEFINE_CAST)
static const StridedLoop CASTS[] = {EACH_PAIR(NAME_CAST)};
static inline StridedLoop cast_loop(int from, int to) { return CASTS[11 * from + to]; }

/* By masks, since a branch on the condition would often be mispredicted. */
#define SELECT_EACH(Word, condition_step, x_step, y_step)     \
    for (npy_intp i = 0; i < n; i++) {                        \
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
