/* cli/json.h: writes one JSON document to standard output as it goes. Start from a zeroed struct.
 * `name` is NULL for the document itself and for an array's elements. */
#pragma once

#include "protocol/slice.h"

struct json {
    unsigned depth;
    bool after_value;
};

void json_open(struct json *json, const char *name, char bracket);
void json_close(struct json *json, char bracket);

/* A byte that is not UTF-8 becomes \udcXX, as in Python's surrogateescape. */
void json_bytes(struct json *json, const char *name, struct slice bytes);
void json_text(struct json *json, const char *name, const char *text); /* NULL gives null. */
void json_integer(struct json *json, const char *name, uint64_t value);
void json_double(struct json *json, const char *name, double value);
void json_bool(struct json *json, const char *name, bool value);
