/* cli/text.h: numbers as people read them, and clients' bytes made safe to show. Nothing here
 * fails or keeps state. */
#pragma once

#include "protocol/slice.h"

struct label {
    char text[64];
};

struct label text_count(uint64_t count); /* 10,000,000 */
struct label text_bytes(uint64_t bytes); /* 12.4 MB */
struct label text_percent(double rate);  /* 0.1% */
struct label text_bar(double share, int width);
/* These two are for commands, and lose nothing. */
struct label text_integer(uint64_t value);
struct label text_double(double value);

/* The length of the UTF-8 character that `bytes` starts with; 0 if it is malformed. */
size_t text_character_size(struct slice bytes);
bool text_is_utf8(struct slice bytes);
/* Without the spaces and tabs at its ends. */
struct slice text_trim(struct slice bytes);

/* Prints with \xNN for control characters and whatever is not UTF-8. Both count characters. */
size_t text_print(struct slice bytes);
size_t text_width(struct slice bytes);
/* The start of `bytes` in the same form, for a message. */
struct label text_excerpt(struct slice bytes);
