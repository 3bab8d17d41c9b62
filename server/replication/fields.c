#include "server/replication/fields.h"

#include <assert.h>

static void add(struct fields *fields, struct slice word) {
    assert(fields->size + word.len + 2 <= FIELDS_LIMIT);
    if (fields->size > 0) fields->text[fields->size++] = ' ';
    memcpy(fields->text + fields->size, word.data, word.len);
    fields->size += word.len;
}

void fields_add_number(struct fields *fields, uint64_t number) {
    char text[INTEGER_TEXT_SIZE];
    add(fields, slice_from_integer(text, (int64_t)number));
}

void fields_add_id(struct fields *fields, const struct history_id *id) {
    add(fields, slice_of(id->text));
}

static struct slice take(struct field_reader *reader) {
    struct slice *rest = &reader->rest;
    if (rest->len == 0) return SLICE("");
    const char *space = memchr(rest->data, ' ', rest->len);
    struct slice word = {rest->data, space ? (size_t)(space - rest->data) : rest->len};
    size_t size = word.len + (space != NULL);
    *rest = (struct slice){rest->data + size, rest->len - size};
    return word;
}

uint64_t fields_take_number(struct field_reader *reader, uint64_t most) {
    int64_t number;
    if (slice_to_integer(take(reader), &number) && number >= 0 && (uint64_t)number <= most)
        return (uint64_t)number;
    reader->failed = true;
    return 0;
}

struct history_id fields_take_id(struct field_reader *reader) {
    struct slice word = take(reader);
    struct history_id id = {0};
    if (word.len == HISTORY_ID_DIGITS) memcpy(id.text, word.data, word.len);
    if (strspn(id.text, "0123456789abcdef") == HISTORY_ID_DIGITS) return id;
    reader->failed = true;
    return (struct history_id){0};
}
