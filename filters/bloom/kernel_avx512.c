#include "filters/bloom/kernel.h"

#ifdef __x86_64__
#include <immintrin.h>

#define AVX512 __attribute__((target("avx512f,avx512dq,bmi2")))

/* One bit in every lane. Those of the lanes that are not marked are masked out by the caller. */
AVX512 KERNEL_INLINE __m512i lane_bits(struct probe probe) {
    const long long step = PROBE_BITS_PER_LANE;
    __m512i field =
        _mm512_setr_epi64(0, step, 2 * step, 3 * step, 4 * step, 5 * step, 6 * step, 7 * step);
    __m512i place = _mm512_srlv_epi64(_mm512_set1_epi64((long long)probe.places), field);
    return _mm512_rolv_epi64(_mm512_set1_epi64(1), place);
}

AVX512 KERNEL_INLINE bool test_line(const uint8_t *line, struct probe probe) {
    return !_mm512_mask_testn_epi64_mask(probe.lanes, _mm512_loadu_si512(line), lane_bits(probe));
}

AVX512 KERNEL_INLINE bool mark_line(uint8_t *line, struct probe probe) {
    bool held = test_line(line, probe);
    __m512i bits = _mm512_loadu_si512(line);
    _mm512_storeu_si512(line, _mm512_mask_or_epi64(bits, probe.lanes, bits, lane_bits(probe)));
    return held;
}

AVX512 static size_t sift(const struct bloom_layer *layer, uint64_t salt,
                          struct selection selection, uint8_t *passed) {
    return kernel_sift(layer, salt, selection, passed, test_line);
}

AVX512 static size_t add(const struct bloom_layer *layer, struct selection selection,
                         uint8_t *outcomes) {
    return kernel_add(layer, selection, outcomes, mark_line);
}

const struct bloom_kernel bloom_kernel_avx512 = {sift, add};
#endif
