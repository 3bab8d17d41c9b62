#include "filters/bloom/kernel.h"

static inline uint64_t lane_mask(struct probe probe, unsigned lane) {
    uint64_t marked = probe.lanes >> lane & 1;
    return marked << (probe.places >> (lane * PROBE_BITS_PER_LANE) & 63);
}

KERNEL_INLINE bool test_line(const uint8_t *line, struct probe probe) {
    uint64_t missing = 0;
    for (unsigned lane = 0; lane < LINE_LANES; lane++) {
        uint64_t word;
        memcpy(&word, line + lane * sizeof word, sizeof word);
        missing |= lane_mask(probe, lane) & ~word;
    }
    return missing == 0;
}

KERNEL_INLINE bool mark_line(uint8_t *line, struct probe probe) {
    uint64_t missing = 0;
    for (unsigned lane = 0; lane < LINE_LANES; lane++) {
        uint64_t word, mask = lane_mask(probe, lane);
        memcpy(&word, line + lane * sizeof word, sizeof word);
        missing |= mask & ~word;
        word |= mask;
        memcpy(line + lane * sizeof word, &word, sizeof word);
    }
    return missing == 0;
}

static size_t sift(const struct bloom_layer *layer, uint64_t salt, struct selection selection,
                   uint8_t *passed) {
    return kernel_sift(layer, salt, selection, passed, test_line);
}

static size_t add(const struct bloom_layer *layer, struct selection selection, uint8_t *outcomes) {
    return kernel_add(layer, selection, outcomes, mark_line);
}

const struct bloom_kernel bloom_kernel_portable = {sift, add};
