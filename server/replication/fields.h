/* server/replication/fields.h: short texts of numbers and ids, with a space after each but the
 * last. Charters, notes, beats and applications are written so. */
#pragma once

#include "protocol/slice.h"

enum { FIELDS_LIMIT = 1024, HISTORY_ID_DIGITS = 40 };

/* Hexadecimal digits and a NUL, as Redis writes a replication id. */
struct history_id {
    char text[HISTORY_ID_DIGITS + 1];
};

/* Start it zeroed. Every text that this folder writes fits, and ends in a NUL. */
struct fields {
    char text[FIELDS_LIMIT];
    size_t size;
};

/* `number` is at most INT64_MAX. */
void fields_add_number(struct fields *fields, uint64_t number);
void fields_add_id(struct fields *fields, const struct history_id *id);

static inline struct slice fields_slice(const struct fields *fields) {
    return (struct slice){fields->text, fields->size};
}

/* It trusts nothing. A bad field reads as zeros and sets `failed`, so a caller checks once. */
struct field_reader {
    struct slice rest;
    bool failed;
};

/* Offsets and times stay below this, so that adding two of them cannot overflow. */
#define FIELD_MOST ((uint64_t)INT64_MAX / 2)

uint64_t fields_take_number(struct field_reader *reader, uint64_t most);
struct history_id fields_take_id(struct field_reader *reader);

/* Whether every field was sound and none is left. */
static inline bool fields_are_done(const struct field_reader *reader) {
    return !reader->failed && reader->rest.len == 0;
}

static inline bool history_id_equals(const struct history_id *a, const struct history_id *b) {
    return strcmp(a->text, b->text) == 0;
}
