/* A thin vector layer. The build sets VARIANT and VECTOR_BYTES, and forbids the compiler to
 * contract a * b + c, so a multiply-add is fused exactly where the source says `madd`. */
#ifndef GD_VECTOR_H
#define GD_VECTOR_H

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

#define LANES (VECTOR_BYTES / 8)
#define CACHE_LINE 64
#define INLINE static inline __attribute__((always_inline))
#define unrolled_for _Pragma("GCC unroll 16") for
#define PASTE(a, b) a##_##b
#define SUFFIXED(name, suffix) PASTE(name, suffix)
#define KERNEL(name) SUFFIXED(SUFFIXED(gd, name), VARIANT)

typedef double vec __attribute__((vector_size(VECTOR_BYTES)));
typedef int64_t mask __attribute__((vector_size(VECTOR_BYTES)));
typedef float float_vec __attribute__((vector_size(VECTOR_BYTES)));
typedef float narrow_vec __attribute__((vector_size(VECTOR_BYTES / 2)));

#if VECTOR_BYTES == 64 && defined(__AVX512F__)
#include <immintrin.h>
#define HAS_FMA 1
INLINE vec madd(vec a, vec b, vec c) { return _mm512_fmadd_pd(a, b, c); }
INLINE float_vec float_madd(float_vec a, float_vec b, float_vec c)
{
    return _mm512_fmadd_ps(a, b, c);
}
INLINE vec widen(narrow_vec a) { return _mm512_cvtps_pd(a); }
#elif VECTOR_BYTES == 32 && defined(__FMA__)
#include <immintrin.h>
#define HAS_FMA 1
INLINE vec madd(vec a, vec b, vec c) { return _mm256_fmadd_pd(a, b, c); }
INLINE float_vec float_madd(float_vec a, float_vec b, float_vec c)
{
    return _mm256_fmadd_ps(a, b, c);
}
INLINE vec widen(narrow_vec a) { return _mm256_cvtps_pd(a); }
#elif VECTOR_BYTES == 16 && defined(__aarch64__)
#include <arm_neon.h>
#define HAS_FMA 1
INLINE vec madd(vec a, vec b, vec c) { return vfmaq_f64(c, a, b); }
INLINE float_vec float_madd(float_vec a, float_vec b, float_vec c) { return vfmaq_f32(c, a, b); }
INLINE vec widen(narrow_vec a) { return vcvt_f64_f32(a); }
#else
#define HAS_FMA 0
INLINE vec madd(vec a, vec b, vec c) { return a * b + c; }
INLINE float_vec float_madd(float_vec a, float_vec b, float_vec c) { return a * b + c; }
INLINE vec widen(narrow_vec a) { return __builtin_convertvector(a, vec); }
#endif

#if defined(__clang__)
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (mask){__VA_ARGS__})
#endif

/* Exchange a's odd runs of `run` lanes with b's even ones: one stage of a transpose. */
INLINE void butterfly(vec *a, vec *b, int run)
{
    const vec x = *a, y = *b;
#if LANES == 2
    (void)run;
    *a = SHUFFLE(x, y, 0, 2);
    *b = SHUFFLE(x, y, 1, 3);
#elif LANES == 4
    *a = run == 1 ? SHUFFLE(x, y, 0, 4, 2, 6) : SHUFFLE(x, y, 0, 1, 4, 5);
    *b = run == 1 ? SHUFFLE(x, y, 1, 5, 3, 7) : SHUFFLE(x, y, 2, 3, 6, 7);
#else
    *a = run == 1   ? SHUFFLE(x, y, 0, 8, 2, 10, 4, 12, 6, 14)
         : run == 2 ? SHUFFLE(x, y, 0, 1, 8, 9, 4, 5, 12, 13)
                    : SHUFFLE(x, y, 0, 1, 2, 3, 8, 9, 10, 11);
    *b = run == 1   ? SHUFFLE(x, y, 1, 9, 3, 11, 5, 13, 7, 15)
         : run == 2 ? SHUFFLE(x, y, 2, 3, 10, 11, 6, 7, 14, 15)
                    : SHUFFLE(x, y, 4, 5, 6, 7, 12, 13, 14, 15);
#endif
}

#define STAGES (LANES == 2 ? 1 : LANES == 4 ? 2 : 3)

INLINE void transpose(vec v[LANES])
{
    unrolled_for (int stage = 0; stage < STAGES; stage++)
        unrolled_for (int k = 0; k < LANES; k++)
            if (!(k >> stage & 1)) butterfly(&v[k], &v[k + (1 << stage)], 1 << stage);
}

/* Lane k of the result is the sum of v[k]'s lanes. Overwrites v. */
INLINE vec sum_each(vec v[LANES])
{
    unrolled_for (int stage = 0; stage < STAGES; stage++)
        unrolled_for (int k = 0; k < LANES / 2; k++)
            if (k < LANES >> (stage + 1)) {
                butterfly(&v[2 * k], &v[2 * k + 1], 1 << stage);
                v[k] = v[2 * k] + v[2 * k + 1];
            }
    return v[0];
}

INLINE double sum_lanes(vec a)
{
    unrolled_for (int stage = STAGES - 1; stage >= 0; stage--) {
        vec b = a;
        butterfly(&a, &b, 1 << stage);
        a += b;
    }
    return a[0];
}

INLINE vec broadcast(double x) { return x - (vec){0}; }

INLINE vec where(mask chosen, vec a) { return (vec)(chosen & (mask)a); } /* and zero elsewhere */
INLINE vec blend(mask chosen, vec a, vec b)
{
    return (vec)((chosen & (mask)a) | (~chosen & (mask)b));
}
INLINE vec absolute(vec a) { return (vec)((mask)a & INT64_MAX); }

INLINE bool any(mask chosen)
{
#if VECTOR_BYTES == 64 && defined(__AVX512F__)
    return _mm512_test_epi64_mask((__m512i)chosen, (__m512i)chosen);
#elif VECTOR_BYTES == 32 && defined(__FMA__)
    return !_mm256_testz_si256((__m256i)chosen, (__m256i)chosen);
#else
    int64_t bits = 0;
    unrolled_for (int k = 0; k < LANES; k++) bits |= chosen[k];
    return bits;
#endif
}

INLINE vec square_root(vec a)
{
#if VECTOR_BYTES == 64 && defined(__AVX512F__)
    return _mm512_sqrt_pd(a);
#elif VECTOR_BYTES == 32 && defined(__FMA__)
    return _mm256_sqrt_pd(a);
#else
    unrolled_for (int k = 0; k < LANES; k++) a[k] = sqrt(a[k]);
    return a;
#endif
}

/* Built in pairs, where setting one lane after another would make each wait for the last. */
INLINE vec vector_of(const double a[LANES])
{
#if LANES == 2
    return (vec){a[0], a[1]};
#elif LANES == 4
    return (vec){a[0], a[1], a[2], a[3]};
#else
    return (vec){a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]};
#endif
}

INLINE mask lane_numbers(void)
{
    mask numbers = {0};
    unrolled_for (int k = 0; k < LANES; k++) numbers[k] = k;
    return numbers;
}

/* Lane k of the result is the sum of lanes 0 to k. */
INLINE vec running_sums(vec a)
{
    const vec zero = {0};
#if LANES == 2
    return a + SHUFFLE(zero, a, 1, 2);
#elif LANES == 4
    a += SHUFFLE(zero, a, 3, 4, 5, 6);
    return a + SHUFFLE(zero, a, 2, 3, 4, 5);
#else
    a += SHUFFLE(zero, a, 7, 8, 9, 10, 11, 12, 13, 14);
    a += SHUFFLE(zero, a, 6, 7, 8, 9, 10, 11, 12, 13);
    return a + SHUFFLE(zero, a, 4, 5, 6, 7, 8, 9, 10, 11);
#endif
}

/* A pointer to a vector type claims the vector's alignment, which only `allocate` and the stack
 * give. Every other buffer goes through these three. */
INLINE vec load(const void *at)
{
    vec v;
    memcpy(&v, at, sizeof v);
    return v;
}

INLINE void store(double *at, vec v)
{
    typedef double unaligned __attribute__((vector_size(VECTOR_BYTES), aligned(8)));
    *(unaligned *)at = v;
}

INLINE void store_narrowed(float *at, vec v)
{
    typedef float unaligned __attribute__((vector_size(VECTOR_BYTES / 2), aligned(4)));
    *(unaligned *)at = __builtin_convertvector(v, narrow_vec);
}

/* All bits set is a NaN, so negative weights surface in the sums. */
INLINE vec nan_if_negative(vec weights) { return (vec)((mask)weights | (mask)(weights < 0)); }

INLINE int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }
INLINE int64_t round_up(int64_t n, int64_t unit) { return (n + unit - 1) / unit * unit; }

/* Memory that starts on a cache line. A small pass would spend longer in `aligned_alloc` than on
 * its sums, so only the sanitizer gets that, to see overruns. */
#ifdef __SANITIZE_ADDRESS__
INLINE void *allocate(int64_t bytes)
{
    return aligned_alloc(CACHE_LINE, (size_t)round_up(max(bytes, 1), CACHE_LINE));
}

INLINE void release(void *memory) { free(memory); }
#else
INLINE void *allocate(int64_t bytes)
{
    char *block = malloc((size_t)(round_up(bytes, CACHE_LINE) + CACHE_LINE));
    if (!block) return NULL;
    void **memory = (void **)(block + CACHE_LINE - (uintptr_t)block % CACHE_LINE);
    memory[-1] = block;
    return memory;
}

INLINE void release(void *memory) { free(memory ? ((void **)memory)[-1] : NULL); }
#endif

#endif
