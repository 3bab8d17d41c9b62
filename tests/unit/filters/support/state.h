/* Making filters, and comparing and storing their whole state. Everything here asserts success. */
#pragma once

#include "filters/filter.h"

/* A scaling filter in the native layout, with the server's default settings otherwise. */
struct filter_params params_for(enum filter_kind kind, uint64_t capacity, double error_rate);
struct filter *filter_made(struct filter_params params, struct filter_mem *mem);
struct filter *filter_copied(const struct filter *filter);

/* The header's size in four bytes, the header, then each region. Release `bytes` with free. */
struct image {
    uint8_t *bytes;
    size_t size;
};

struct image image_of(struct filter *filter);
struct filter *image_open(struct image image, struct filter_mem *mem);
/* A hash of the image. */
uint64_t state_digest(struct filter *filter);
void assert_same_state(struct filter *a, struct filter *b);
