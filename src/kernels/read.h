/* Stored values of any type and stride, as vectors of doubles. */
#ifndef GD_READ_H
#define GD_READ_H

#include "vector.h"

typedef uint64_t long_vec __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t short_vec __attribute__((vector_size(VECTOR_BYTES / 2)));

/* Call body(type, ...) with the type as a constant, so that each gets its own copy of the loops. */
#define WITH_TYPE(body, type, ...)                                                                 \
    ((type) == GDCORE_FLOAT64   ? body(GDCORE_FLOAT64, __VA_ARGS__)                                \
     : (type) == GDCORE_FLOAT32 ? body(GDCORE_FLOAT32, __VA_ARGS__)                                \
     : (type) == GDCORE_INT64   ? body(GDCORE_INT64, __VA_ARGS__)                                  \
     : (type) == GDCORE_INT32   ? body(GDCORE_INT32, __VA_ARGS__)                                  \
     : (type) == GDCORE_INT16   ? body(GDCORE_INT16, __VA_ARGS__)                                  \
     : (type) == GDCORE_INT8    ? body(GDCORE_INT8, __VA_ARGS__)                                   \
     : (type) == GDCORE_UINT8   ? body(GDCORE_UINT8, __VA_ARGS__)                                  \
                                : body(GDCORE_BOOL, __VA_ARGS__))

/* A matrix is read in parts that each have one type: whole, or else a column at a time. */
INLINE int64_t n_parts(const gdcore_matrix *x) { return x->type == GD_MIXED ? x->n_columns : 1; }

INLINE const gdcore_matrix *part_of(const gdcore_matrix *x, int64_t k)
{
    return x->type == GD_MIXED ? gd_own_matrix(x, k) : x;
}

INLINE bool is_float(gdcore_type type) { return type == GDCORE_FLOAT64 || type == GDCORE_FLOAT32; }

INLINE ptrdiff_t size_of(gdcore_type type)
{
    return type == GDCORE_FLOAT64 || type == GDCORE_INT64   ? 8
           : type == GDCORE_FLOAT32 || type == GDCORE_INT32 ? 4
           : type == GDCORE_INT16                           ? 2
                                                            : 1;
}

/* Few CPUs convert vectors of int64. Each half is placed exactly in the fraction of a power of
 * two instead, and the one addition that joins them rounds correctly. */
INLINE vec from_int64(long_vec v)
{
    const vec high = (vec)((v >> 32) ^ 0x4530000080000000),
              low = (vec)((v & 0xFFFFFFFF) | 0x4330000000000000);
    return (high - (0x1p84 + 0x1p63 + 0x1p52)) + low;
}

/* LANES elements, `stride` bytes apart. */
INLINE vec read_strided(const char *at, ptrdiff_t stride, gdcore_type type)
{
    vec v = {0};
    narrow_vec narrow = {0};
    short_vec shorts = {0};
    unrolled_for (int k = 0; k < LANES; k++, at += stride)
        if (size_of(type) == 8)
            v[k] = gd_read(at, type);
        else if (type == GDCORE_FLOAT32)
            narrow[k] = *(const float *)at;
        else
            shorts[k] = gd_read_short(at, type);
    return size_of(type) == 8       ? v
           : type == GDCORE_FLOAT32 ? widen(narrow)
                                    : __builtin_convertvector(shorts, vec);
}

/* LANES adjacent elements. */
INLINE vec read_run(const char *at, gdcore_type type)
{
    if (type == GDCORE_FLOAT64) return load(at);
    if (type == GDCORE_INT64) return from_int64((long_vec)load(at));
    if (type != GDCORE_FLOAT32) return read_strided(at, size_of(type), type);
    narrow_vec v;
    memcpy(&v, at, sizeof v);
    return widen(v);
}

INLINE vec read_any(const char *at, ptrdiff_t stride, gdcore_type type)
{
    return stride == size_of(type) ? read_run(at, type) : read_strided(at, stride, type);
}

/* The same for y, which is never of integers. */
INLINE vec read_floats(const char *at, ptrdiff_t stride, gdcore_type type)
{
    return type == GDCORE_FLOAT32 ? read_any(at, stride, GDCORE_FLOAT32)
                                  : read_any(at, stride, GDCORE_FLOAT64);
}

/* Whether vectors are better read along a row than down a column. */
INLINE bool is_row_major(const gdcore_matrix *matrix)
{
    return !matrix->columns && matrix->n_columns >= LANES &&
           labs(matrix->column_stride) <= labs(matrix->row_stride);
}

/* Bytes between the elements of such a vector. */
INLINE ptrdiff_t step_of(const gdcore_matrix *matrix)
{
    return is_row_major(matrix) ? matrix->column_stride : matrix->row_stride;
}

#endif
