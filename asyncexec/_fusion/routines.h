/* The loops of routines.pyx. Each is inlined for the usual sizes of an item, so that its memcpy is one move. */
#include "native.h"

#define BY_SIZE(call)            \
    switch (size) {              \
        case 1: return call(1);  \
        case 2: return call(2);  \
        case 3: return call(3);  \
        case 4: return call(4);  \
        case 8: return call(8);  \
        case 12: return call(12); \
        case 16: return call(16); \
        default: return call(size); \
    }

NPY_FINLINE int gather_sized(char *to, char *source, npy_intp size, npy_intp count, int axes, int64_t **indices,
                             npy_intp *lengths, npy_intp *strides) {
    int64_t *index[8], length[8], stride[8];  /* copies, which a store to `to` cannot change */
    for (int axis = 0; axis < axes; axis++) {
        index[axis] = indices[axis], length[axis] = lengths[axis], stride[axis] = strides[axis];
    }
    for (npy_intp i = 0; i < count; i++) {
        char *item = source;
        for (int axis = 0; axis < axes; axis++) {
            int64_t at = index[axis][i];
            at += at < 0 ? length[axis] : 0;
            if ((uint64_t)at >= (uint64_t)length[axis]) return 0;
            item += at * stride[axis];
        }
        memcpy(to + i * size, item, size);
    }
    return 1;
}

static int gather_items(char *to, char *source, npy_intp size, npy_intp count, int axes, int64_t **indices,
                        npy_intp *lengths, npy_intp *strides) {
#define GATHER(bytes) gather_sized(to, source, bytes, count, AXES, indices, lengths, strides)
#define AXES 1
    if (axes == 1) BY_SIZE(GATHER)
#undef AXES
#define AXES 2
    if (axes == 2) BY_SIZE(GATHER)
#undef AXES
    return gather_sized(to, source, size, count, axes, indices, lengths, strides);
}

/* It stores every item and moves on only past selected ones, since a branch would often be mispredicted. */
NPY_FINLINE npy_intp compress_sized(char *to, npy_intp room, char *source, npy_intp size, char *mask, npy_intp count) {
    npy_intp i = 0, found = 0;
    for (; i + 8 <= count && found + 8 <= room; i += 8) {
        uint64_t word;
        memcpy(&word, mask + i, 8);
        if (!word) continue;
        if (word == 0x0101010101010101) {
            memcpy(to + found * size, source + i * size, 8 * size);
            found += 8;
            continue;
        }
        for (int j = 0; j < 8; j++) {
            memcpy(to + found * size, source + (i + j) * size, size);
            found += mask[i + j] != 0;
        }
    }
    for (; i < count && found < room; i++) {
        uint64_t word = 1;
        if (i + 8 <= count) memcpy(&word, mask + i, 8);
        if (!word) i += 7;
        else if (mask[i]) memcpy(to + found++ * size, source + i * size, size);
    }
    return found;
}

static npy_intp compress_items(char *to, npy_intp room, char *source, npy_intp size, char *mask, npy_intp count) {
#define COMPRESS(bytes) compress_sized(to, room, source, bytes, mask, count)
    BY_SIZE(COMPRESS)
}

/* `width` columns at a time stay in registers. Each column is added up from zero, in order. */
#define SUM_COLUMNS(Type, width)                                                          \
    for (; column + width <= inner; column += width) {                                    \
        Type totals[width] = {0};                                                         \
        for (npy_intp row = 0; row < middle; row++) {                                     \
            UNROLLED for (int j = 0; j < width; j++) totals[j] += source[row * inner + column + j]; \
        }                                                                                 \
        memcpy(to + column, totals, sizeof totals);                                       \
    }
#if defined(__GNUC__) && !defined(__clang__)
#define UNROLLED _Pragma("GCC unroll 16")
#define SUMMING __attribute__((optimize("tree-vectorize")))
#else
#define UNROLLED
#define SUMMING
#endif
#define DEFINE_SUM(Type)                                                                                   \
    SUMMING static void sum_##Type(Type *to, Type *source, npy_intp outer, npy_intp middle, npy_intp inner) { \
        for (; outer--; to += inner, source += middle * inner) {                                           \
            npy_intp column = 0;                                                                           \
            SUM_COLUMNS(Type, 16) SUM_COLUMNS(Type, 8) SUM_COLUMNS(Type, 4) SUM_COLUMNS(Type, 3)           \
            SUM_COLUMNS(Type, 2) SUM_COLUMNS(Type, 1)                                                      \
        }                                                                                                  \
    }
DEFINE_SUM(float)
DEFINE_SUM(double)

static void sum_middle(char *to, char *source, npy_intp size, npy_intp outer, npy_intp middle, npy_intp inner) {
    if (size == 4) sum_float((float *)to, (float *)source, outer, middle, inner);
    else sum_double((double *)to, (double *)source, outer, middle, inner);
}
