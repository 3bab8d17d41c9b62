#include "filters/bloom/kernel.h"

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,bmi2")))

/* The probe's bits for the four lanes from `first` on. */
AVX2 KERNEL_INLINE __m256i half_mask(struct probe probe, long long first) {
    const long long step = PROBE_BITS_PER_LANE;
    __m256i lane = _mm256_setr_epi64x(first, first + 1, first + 2, first + 3);
    __m256i field = _mm256_setr_epi64x(first * step, (first + 1) * step, (first + 2) * step,
                                       (first + 3) * step);
    __m256i marked = _mm256_srlv_epi64(_mm256_set1_epi8((char)probe.lanes), lane);
    __m256i place = _mm256_srlv_epi64(_mm256_set1_epi64x((long long)probe.places), field);
    return _mm256_sllv_epi64(marked & _mm256_set1_epi64x(1), place & _mm256_set1_epi64x(63));
}

AVX2 KERNEL_INLINE bool test_line(const uint8_t *line, struct probe probe) {
    const __m256i_u *halves = (const __m256i_u *)line;
    __m256i missing = _mm256_andnot_si256(halves[0], half_mask(probe, 0)) |
                      _mm256_andnot_si256(halves[1], half_mask(probe, 4));
    return _mm256_testz_si256(missing, missing);
}

AVX2 KERNEL_INLINE bool mark_line(uint8_t *line, struct probe probe) {
    bool held = test_line(line, probe);
    __m256i_u *halves = (__m256i_u *)line;
    halves[0] |= half_mask(probe, 0);
    halves[1] |= half_mask(probe, 4);
    return held;
}

AVX2 static size_t sift(const struct bloom_layer *layer, uint64_t salt, struct selection selection,
                        uint8_t *passed) {
    return kernel_sift(layer, salt, selection, passed, test_line);
}

AVX2 static size_t add(const struct bloom_layer *layer, struct selection selection,
                       uint8_t *outcomes) {
    return kernel_add(layer, selection, outcomes, mark_line);
}

const struct bloom_kernel bloom_kernel_avx2 = {sift, add};
#endif
