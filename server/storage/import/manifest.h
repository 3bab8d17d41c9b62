/* server/storage/import/manifest.h: the list of append-only files that Redis keeps from version 7
 * on, and Valkey too. The text is untrusted. */
#pragma once

#include "server/base/error.h"
#include "server/config/settings.h"

#define MANIFEST_SUFFIX ".manifest"

/* Appends the files' names to `out` in the order of replay: the base, if there is one, and then the
 * rest. There is at least one, and none has a path. The caller releases `out`, even on failure.
 * Errors call the text `name`. */
bool manifest_parse(const char *name, struct slice text, struct word_list *out,
                    struct error *error);
