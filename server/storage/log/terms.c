#include "server/storage/log/terms.h"

#include <stdio.h>

#include "filters/support/codec.h"
#include "persistence/record.h"

/* Differs for each boot of each machine. 0 if the kernel does not say. */
static uint64_t boot_id(void) {
    static uint64_t id;
    FILE *file = id == 0 ? fopen("/proc/sys/kernel/random/boot_id", "re") : NULL;
    if (!file) return id;
    char text[64];
    if (fgets(text, sizeof text, file)) id = record_checksum(text, strlen(text));
    fclose(file);
    return id;
}

enum log_terms terms_of_settings(const struct settings *settings) {
    if (!settings->appendonly) return TERMS_UNLOGGED;
    return settings->appendfsync == FSYNC_ALWAYS ? TERMS_SYNCED : TERMS_WRITTEN;
}

struct encoded_terms terms_encode(enum log_terms terms) {
    struct encoded_terms encoded;
    struct encoder out = {encoded.bytes, 0};
    encode_uint(&out, terms, 1);
    encode_uint(&out, terms == TERMS_WRITTEN ? boot_id() : 0, 8);
    return encoded;
}

bool terms_decode(const void *payload, size_t size, enum log_terms *out) {
    struct decoder in = {payload, size, false};
    uint64_t terms = decode_uint(&in, 1), boot = decode_uint(&in, 8);
    if (in.failed || in.left > 0 || terms > TERMS_STOPPED) return false;
    bool outlived = terms == TERMS_WRITTEN && (boot == 0 || boot != boot_id());
    *out = outlived ? TERMS_UNSTATED : (enum log_terms)terms;
    return true;
}

enum completeness terms_completeness(enum log_terms terms) {
    if (terms == TERMS_STOPPED) return COMPLETE_ALL;
    return terms >= TERMS_WRITTEN ? COMPLETE_ACKNOWLEDGED : COMPLETE_UNKNOWN;
}
