#include "tests/unit/support/storage_fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    storage_fuzz(FILE_SNAPSHOT, (struct slice){(const char *)data, size});
    return 0;
}
