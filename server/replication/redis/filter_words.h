/* server/replication/redis/filter_words.h: RedisBloom reads options more loosely than we do. These
 * spell out a command that it accepted, so that our parsers take it to mean what it did there.
 *
 * Each writes to `out`, which has room for argc + FILTER_WORDS_GAIN, and returns how many words it
 * wrote. A word that makes no sense is left for our parser to refuse. */
#pragma once

#include "server/config/settings.h"

enum { FILTER_WORDS_GAIN = 6 };

size_t filter_words_bloom_reserve(const struct slice *argv, size_t argc, struct slice *out);
size_t filter_words_cuckoo_reserve(const struct slice *argv, size_t argc, struct slice *out);
size_t filter_words_bloom_insert(const struct slice *argv, size_t argc,
                                 const struct filter_defaults *defaults, struct slice *out);
size_t filter_words_cuckoo_insert(const struct slice *argv, size_t argc, struct slice *out);
