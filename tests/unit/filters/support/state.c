#include "tests/unit/filters/support/state.h"

#include <stdlib.h>

#include "filters/hash.h"
#include "tests/unit/filters/support/unit.h"

struct filter_params params_for(enum filter_kind kind, uint64_t capacity, double error_rate) {
    struct filter_params params = {
        .kind = kind, .capacity = capacity, .error_rate = error_rate, .expansion = 2};
    if (kind == FILTER_CUCKOO) {
        params.expansion = 1;
        params.bucket_size = 2;
        params.max_iterations = 20;
    }
    return params;
}

struct filter *filter_made(struct filter_params params, struct filter_mem *mem) {
    struct filter *filter;
    assert_int_equal(filter_create(&params, mem, &filter), FILTER_OK);
    return filter;
}

struct filter *filter_copied(const struct filter *filter) {
    struct filter *copy;
    assert_int_equal(filter_copy(filter, &copy), FILTER_OK);
    return copy;
}

static size_t write_image(struct filter *filter, uint8_t *out) {
    struct encoder image = {out, 0};
    size_t header_size = filter_header_size(filter);
    encode_uint(&image, header_size, 4);
    if (out) filter_header_write(filter, out + image.size);
    image.size += header_size;
    for (size_t i = 0; i < filter_region_count(filter); i++)
        encode_bytes(&image, filter_region(filter, i)->bytes, filter_region(filter, i)->size);
    return image.size;
}

struct image image_of(struct filter *filter) {
    uint8_t *bytes = malloc(write_image(filter, NULL));
    assert_non_null(bytes);
    return (struct image){bytes, write_image(filter, bytes)};
}

struct filter *image_open(struct image image, struct filter_mem *mem) {
    struct decoder rest = {image.bytes, image.size, false};
    size_t header_size = decode_uint(&rest, 4);
    const uint8_t *header = decode_bytes(&rest, header_size);
    assert_non_null(header);
    struct filter *filter;
    assert_int_equal(filter_header_read(header, header_size, mem, &filter), FILTER_OK);
    for (size_t i = 0; i < filter_region_count(filter); i++) {
        struct region *region = filter_region(filter, i);
        const uint8_t *bytes = decode_bytes(&rest, region->size);
        if (bytes && region->size > 0) memcpy(region->bytes, bytes, region->size);
    }
    assert_false(rest.failed || rest.left > 0);
    assert_int_equal(filter_seal(filter), FILTER_OK);
    return filter;
}

uint64_t state_digest(struct filter *filter) {
    struct image image = image_of(filter);
    uint64_t digest = XXH3_64bits(image.bytes, image.size);
    free(image.bytes);
    return digest;
}

void assert_same_state(struct filter *a, struct filter *b) {
    assert_int_equal(state_digest(a), state_digest(b));
}
