/* Vector arithmetic for the CPU kernels.
 *
 * A word is one float32 or, with BFLOAT16, two neighbouring terms of a dot product.
 */
#pragma once

#include <immintrin.h>
#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef __AVX512DQ__
#define LANES 16
#define SIMD(name) _mm512_##name
#define LANE_NUMBERS ((integers){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})
#define permuted(x, lanes) _mm512_permutexvar_ps((__m512i)(lanes), x)
#elif defined(__AVX2__) && defined(__FMA__)
#define LANES 8
#define SIMD(name) _mm256_##name
#define LANE_NUMBERS ((integers){0, 1, 2, 3, 4, 5, 6, 7})
#define permuted(x, lanes) _mm256_permutevar8x32_ps(x, (__m256i)(lanes))
#else
#error "needs AVX2 or AVX-512"
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < (count); i++)
#define FLUSH_DENORMALS 0x8040 /* control bits: tiny numbers, which are slow, count as 0 */

typedef float vec __attribute__((vector_size(4 * LANES), may_alias));
typedef int integers __attribute__((vector_size(4 * LANES)));
typedef float word __attribute__((may_alias));

INLINE vec splat(float x) { return SIMD(set1_ps)(x); }
INLINE vec larger(vec a, vec b) { return SIMD(max_ps)(a, b); }
INLINE vec where(integers mask, vec then, vec otherwise) {
    return (vec)((mask & (integers)then) | (~mask & (integers)otherwise));
}

/* With few queries the time goes into reading weights and KV caches from main memory. Asking for
 * them 16 KB early halves it. An address past the end of an array does no harm here. */
INLINE void fetch_ahead(const word *at) { __builtin_prefetch(at + 4096, 0, 2); }

#ifdef BFLOAT16
#define PACK 2
INLINE vec pack_terms(const vec *x) {
    const __m512i interleave = _mm512_set_epi16(31, 15, 30, 14, 29, 13, 28, 12, 27, 11, 26, 10,
        25, 9, 24, 8, 23, 7, 22, 6, 21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0);
    return (vec)_mm512_permutexvar_epi16(interleave, (__m512i)_mm512_cvtne2ps_pbh(x[1], x[0]));
}
INLINE vec pack_lanes(const vec *x) { return (vec)_mm512_cvtne2ps_pbh(x[1], x[0]); }
INLINE vec multiply_add(vec sum, vec terms, word factor) {
    return _mm512_dpbf16_ps(sum, (__m512bh)terms, (__m512bh)splat(factor));
}
#else
#define PACK 1
INLINE vec pack_terms(const vec *x) { return *x; }
INLINE vec pack_lanes(const vec *x) { return *x; }
INLINE vec multiply_add(vec sum, vec terms, word factor) { return sum + terms * factor; }
#endif

/* For x <= 0. The polynomials are Chebyshev fits of 2^f on [0, 1], as exact as a word. */
INLINE vec power_of_two(vec x) {
#if LANES == 16
    vec f = _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
#else
    x = larger(x, splat(-126));
    vec whole = _mm256_floor_ps(x), f = x - whole;
#endif
#ifdef BFLOAT16
    vec p = 0.999900288f + f * (0.696324771f + f * (0.224693156f + f * 0.078967257f));
#else
    vec p = 0.999999898f + f * (0.69315449f + f * (0.240141818f
        + f * (0.0558603371f + f * (0.00894959042f + f * 0.00189375406f))));
#endif
#if LANES == 16
    return _mm512_scalef_ps(p, x);
#else
    return p * (vec)_mm256_slli_epi32(_mm256_cvtps_epi32(whole + 127), 23);
#endif
}

/* 1 / erfc(size / sqrt(2)), the inverse of both tails of a normal distribution, by
 * Abramowitz and Stegun's formula 7.1.28; erfc is within 3e-7. */
INLINE vec inverse_tails(vec size) {
    vec z = size * 0.70710678f;
    vec p = 1 + z * (0.0705230784f + z * (0.0422820123f + z * (0.0092705272f
        + z * (0.0001520143f + z * (0.0002765672f + z * 0.0000430638f)))));
    UNROLLED(i, 4) p *= p;
    return p;
}

INLINE vec gelu(vec x) {
    vec size = larger(x, -x);
    return larger(x, splat(0)) - 0.5f * size / inverse_tails(size);
}
