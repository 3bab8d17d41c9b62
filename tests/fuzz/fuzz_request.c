/* The RESP parser: however the bytes are split, they give the same requests and the same error. */
#include <stdlib.h>

#include "server/base/memory.h"
#include "tests/unit/support/reparse.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0) return 0;
    static const struct request_limits limits = {1 << 24, 1 << 29};
    struct slice input = {(const char *)data + 1, size - 1};
    struct buffer whole = EMPTY_BUFFER, split = EMPTY_BUFFER;
    const char *whole_error = reparse(input, SIZE_MAX, &limits, &whole);
    const char *split_error = reparse(input, 1 + data[0] % 32, &limits, &split);
    if (!slice_equals(buffer_slice(&whole), buffer_slice(&split)) || !whole_error != !split_error)
        abort();
    buffer_release(&whole);
    buffer_release(&split);
    return 0;
}
