/* server/storage/log/terms.h: what a write log says about the promise under which it is written.
 *
 * Start-up cannot see what is missing from the end of a log. It can, however, read the terms that
 * held when the log ended, and so tell whether any acknowledged write can be missing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "server/config/settings.h"
#include "server/storage/note.h"

/* Stored in logs. A later member claims more than an earlier one. */
enum log_terms {
    TERMS_UNSTATED,
    TERMS_UNLOGGED, /* The server goes on without its log. */
    TERMS_WRITTEN,  /* Writes are answered once the running kernel has them. */
    TERMS_SYNCED,   /* Writes are answered once they are on the disk. */
    TERMS_STOPPED,  /* The server has stopped, and this is the end of its journal. */
};

struct encoded_terms {
    uint8_t bytes[1 + sizeof(uint64_t)];
};

enum log_terms terms_of_settings(const struct settings *settings);
struct encoded_terms terms_encode(enum log_terms terms);
/* False if the bytes are not terms. TERMS_WRITTEN from another boot of the kernel, or from another
 * machine, proves nothing and is read as TERMS_UNSTATED. */
bool terms_decode(const void *payload, size_t size, enum log_terms *out);
enum completeness terms_completeness(enum log_terms terms);
