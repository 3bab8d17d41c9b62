/* filters/bloom/bloom.h: the native Bloom filter's state. Private to filters/bloom/. */
#pragma once

#include "filters/bloom/chain.h"

struct bloom {
    struct filter base;
    struct growth growth;
    struct chain chain;
};

static inline const struct bloom *bloom_of(const struct filter *filter) {
    return (const struct bloom *)filter;
}

enum filter_status bloom_merge(struct filter *dest, const struct filter *const *sources,
                               size_t count, bool force, const char **reason);
