#include "cli/json.h"

#include <math.h>
#include <stdio.h>

#include "cli/text.h"

static void begin_value(struct json *json, const char *name) {
    if (json->after_value) putchar(',');
    if (name) printf("\"%s\":", name);
    json->after_value = true;
}

static void literal(struct json *json, const char *name, const char *text) {
    begin_value(json, name);
    fputs(text, stdout);
}

void json_open(struct json *json, const char *name, char bracket) {
    begin_value(json, name);
    putchar(bracket);
    json->depth++;
    json->after_value = false;
}

void json_close(struct json *json, char bracket) {
    putchar(bracket);
    if (--json->depth == 0) putchar('\n');
    json->after_value = true;
}

void json_bytes(struct json *json, const char *name, struct slice bytes) {
    begin_value(json, name);
    putchar('"');
    for (size_t size; bytes.len > 0; bytes.data += size, bytes.len -= size) {
        uint8_t byte = (uint8_t)*bytes.data;
        size = text_character_size(bytes);
        if (size == 0) {
            printf("\\udc%02x", byte);
            size = 1;
        } else if (byte < ' ') {
            printf("\\u%04x", byte);
        } else {
            if (byte == '"' || byte == '\\') putchar('\\');
            fwrite(bytes.data, 1, size, stdout);
        }
    }
    putchar('"');
}

void json_text(struct json *json, const char *name, const char *text) {
    if (text)
        json_bytes(json, name, slice_of(text));
    else
        literal(json, name, "null");
}

void json_integer(struct json *json, const char *name, uint64_t value) {
    literal(json, name, text_integer(value).text);
}

void json_double(struct json *json, const char *name, double value) {
    struct label number = text_double(value);
    literal(json, name, isfinite(value) ? number.text : "null");
}

void json_bool(struct json *json, const char *name, bool value) {
    literal(json, name, value ? "true" : "false");
}
