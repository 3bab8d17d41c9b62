#include "server/values/bits.h"

#include "filters/support/region.h"

static uint64_t load_word(const char *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

__attribute__((always_inline)) static inline uint64_t count_bytes_inline(struct slice bytes) {
    uint64_t count = 0;
    size_t at = 0;
    for (; at + 8 <= bytes.len; at += 8) count += __builtin_popcountll(load_word(bytes.data + at));
    for (; at < bytes.len; at++) count += __builtin_popcount((uint8_t)bytes.data[at]);
    return count;
}

#ifdef __x86_64__
__attribute__((target("popcnt"))) static uint64_t count_bytes_popcnt(struct slice bytes) {
    return count_bytes_inline(bytes);
}
#endif

static uint64_t count_bytes(struct slice bytes) {
#ifdef __x86_64__
    if (__builtin_cpu_supports("popcnt")) return count_bytes_popcnt(bytes);
#endif
    return count_bytes_inline(bytes);
}

static bool bit_at(struct slice bitmap, uint64_t position) {
    return (uint8_t)bitmap.data[position / 8] >> (7 - position % 8) & 1;
}

uint64_t bits_count(struct slice bitmap, uint64_t first, uint64_t last) {
    uint64_t count = 0, end = last + 1;
    while (first < end && first % 8 != 0) count += bit_at(bitmap, first++);
    while (first < end && end % 8 != 0) count += bit_at(bitmap, --end);
    return count + count_bytes((struct slice){bitmap.data + first / 8, (end - first) / 8});
}

int64_t bits_find(struct slice bitmap, bool bit, uint64_t first, uint64_t last) {
    uint64_t without_it = bit ? 0 : UINT64_MAX;
    for (uint64_t at = first; at <= last; at++) {
        if (at % 64 == 0)
            while (at + 64 <= last && load_word(bitmap.data + at / 8) == without_it) at += 64;
        if (bit_at(bitmap, at) == bit) return (int64_t)at;
    }
    return -1;
}

/* Sources are combined a page at a time, so that the work in progress stays in the cache. */
enum { PAGE_SIZE = 4096 };

struct page {
    uint8_t bytes[PAGE_SIZE];
};

/* What has been seen of each bit, over the sources after the first. */
struct tally {
    struct page folded, repeated;
};

static void load_page(struct page *page, struct slice source, size_t offset, size_t size) {
    size_t present = offset < source.len ? source.len - offset : 0;
    if (present > size) present = size;
    if (present > 0) memcpy(page->bytes, source.data + offset, present);
    memset(page->bytes + present, 0, size - present);
}

static void fold(enum bits_operation operation, struct tally *restrict tally,
                 const struct page *restrict page, size_t size) {
    uint8_t *folded = tally->folded.bytes;
    if (operation == BITS_ONE)
        for (size_t i = 0; i < size; i++) tally->repeated.bytes[i] |= folded[i] & page->bytes[i];
    switch (operation) {
    case BITS_AND:
        for (size_t i = 0; i < size; i++) folded[i] &= page->bytes[i];
        break;
    case BITS_XOR:
        for (size_t i = 0; i < size; i++) folded[i] ^= page->bytes[i];
        break;
    default:
        for (size_t i = 0; i < size; i++) folded[i] |= page->bytes[i];
    }
}

/* Brings in the first source, and leaves the result in tally->folded. */
static void finish(enum bits_operation operation, struct tally *restrict tally,
                   const struct page *restrict first, size_t size) {
    uint8_t *folded = tally->folded.bytes;
    switch (operation) {
    case BITS_NOT:
        for (size_t i = 0; i < size; i++) folded[i] = ~first->bytes[i];
        break;
    case BITS_DIFF:
        for (size_t i = 0; i < size; i++) folded[i] = first->bytes[i] & ~folded[i];
        break;
    case BITS_DIFF1:
        for (size_t i = 0; i < size; i++) folded[i] &= ~first->bytes[i];
        break;
    case BITS_ONE:
        fold(BITS_ONE, tally, first, size);
        for (size_t i = 0; i < size; i++) folded[i] &= ~tally->repeated.bytes[i];
        break;
    case BITS_ANDOR: fold(BITS_AND, tally, first, size); break;
    default: fold(operation, tally, first, size);
    }
}

void bits_combine(enum bits_operation operation, struct slice *sources, size_t count, uint8_t *out,
                  size_t size) {
    if (operation == BITS_AND)
        for (size_t i = 0; i < count; i++)
            if (sources[i].len < size) size = sources[i].len;
    struct tally tally;
    struct page page;
    for (size_t offset = 0; offset < size; offset += PAGE_SIZE) {
        size_t part = size - offset < PAGE_SIZE ? size - offset : PAGE_SIZE;
        memset(tally.folded.bytes, operation == BITS_AND ? 0xff : 0, part);
        memset(tally.repeated.bytes, 0, part);
        for (size_t i = count - 1; i > 0; i--) {
            load_page(&page, sources[i], offset, part);
            fold(operation, &tally, &page, part);
            /* Dropping a spent source keeps many short ones cheap beside a long one. */
            if (sources[i].len <= offset + part) sources[i] = sources[--count];
        }
        load_page(&page, sources[0], offset, part);
        finish(operation, &tally, &page, part);
        if (!region_bytes_are_zero(tally.folded.bytes, part))
            memcpy(out + offset, tally.folded.bytes, part);
    }
}
