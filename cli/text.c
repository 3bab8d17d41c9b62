#include "cli/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct label text_count(uint64_t count) {
    struct label digits = text_integer(count), grouped = {0};
    char *out = grouped.text;
    for (size_t i = 0, length = strlen(digits.text); i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0) *out++ = ',';
        *out++ = digits.text[i];
    }
    return grouped;
}

struct label text_bytes(uint64_t bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    size_t unit = 0;
    double amount = (double)bytes;
    for (; amount >= 999.5; unit++) amount /= 1000;
    struct label label;
    snprintf(label.text, sizeof label.text, "%.3g %s", amount, units[unit]);
    return label;
}

struct label text_percent(double rate) {
    struct label label;
    snprintf(label.text, sizeof label.text, "%.3g%%", 100 * rate);
    return label;
}

struct label text_bar(double share, int width) {
    struct label bar = {"["};
    for (int i = 0; i < width; i++) bar.text[1 + i] = i + 0.5 <= share * width ? '#' : '.';
    bar.text[1 + width] = ']';
    return bar;
}

struct label text_integer(uint64_t value) {
    struct label label;
    snprintf(label.text, sizeof label.text, "%" PRIu64, value);
    return label;
}

struct label text_double(double value) {
    struct label label;
    snprintf(label.text, sizeof label.text, "%.15g", value);
    if (strtod(label.text, NULL) != value) snprintf(label.text, sizeof label.text, "%.17g", value);
    return label;
}

size_t text_character_size(struct slice bytes) {
    static const uint32_t least[] = {[2] = 0x80, 0x800, 0x10000};
    uint8_t lead = (uint8_t)bytes.data[0];
    if (lead < 0x80) return 1;
    size_t size = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc0 || lead >= 0xf8 || size > bytes.len) return 0;
    uint32_t code = lead & 0x7f >> size;
    for (size_t i = 1; i < size; i++) {
        if ((bytes.data[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (bytes.data[i] & 0x3f);
    }
    return code >= least[size] && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff) ? size : 0;
}

bool text_is_utf8(struct slice bytes) {
    for (size_t size; bytes.len > 0; bytes.data += size, bytes.len -= size)
        if ((size = text_character_size(bytes)) == 0) return false;
    return true;
}

/* C0, DEL and C1, any of which may steer a terminal. */
static bool is_control(const uint8_t *character) {
    return *character < ' ' || *character == 0x7f || (*character == 0xc2 && character[1] < 0xa0);
}

struct label text_excerpt(struct slice bytes) {
    struct label label = {""};
    size_t length = 0;
    for (size_t size; bytes.len > 0 && length < 48; bytes.data += size, bytes.len -= size) {
        size = text_character_size(bytes);
        if (size > 0 && !is_control((const uint8_t *)bytes.data)) {
            memcpy(label.text + length, bytes.data, size);
            length += size;
        } else {
            length += (size_t)snprintf(label.text + length, 5, "\\x%02x", (uint8_t)*bytes.data);
            size = 1;
        }
    }
    if (bytes.len > 0) snprintf(label.text + length, 4, "...");
    return label;
}

/* A space, a tab, or the no-break space that comes with text copied from a web page. */
static size_t space_size(const char *at, size_t room, bool backwards) {
    if (room >= 1 && (at[-backwards] == ' ' || at[-backwards] == '\t')) return 1;
    return room >= 2 && memcmp(backwards ? at - 2 : at, "\xc2\xa0", 2) == 0 ? 2 : 0;
}

struct slice text_trim(struct slice bytes) {
    size_t size;
    while ((size = space_size(bytes.data + bytes.len, bytes.len, true)) > 0) bytes.len -= size;
    while ((size = space_size(bytes.data, bytes.len, false)) > 0)
        bytes = (struct slice){bytes.data + size, bytes.len - size};
    return bytes;
}

static size_t show(struct slice bytes, FILE *stream) {
    size_t width = 0;
    for (size_t size; bytes.len > 0; bytes.data += size, bytes.len -= size) {
        size = text_character_size(bytes);
        if (size > 0 && !is_control((const uint8_t *)bytes.data)) {
            if (stream) fwrite(bytes.data, 1, size, stream);
            width++;
        } else {
            if (stream) fprintf(stream, "\\x%02x", (uint8_t)*bytes.data);
            width += strlen("\\x00");
            size = 1;
        }
    }
    return width;
}

size_t text_print(struct slice bytes) {
    return show(bytes, stdout);
}

size_t text_width(struct slice bytes) {
    return show(bytes, NULL);
}
