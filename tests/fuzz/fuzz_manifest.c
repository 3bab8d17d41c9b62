/* Any text as the manifest of Redis's append-only files. No name may lead out of its folder. */
#undef NDEBUG
#include <assert.h>

#include "server/config/text.h"
#include "server/storage/import/manifest.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct word_list names = {0};
    struct error error;
    if (manifest_parse("manifest", (struct slice){(const char *)data, size}, &names, &error))
        assert(names.count > 0);
    for (size_t i = 0; i < names.count; i++)
        assert(*names.words[i] && !strchr(names.words[i], '/'));
    word_list_release(&names);
    return 0;
}
