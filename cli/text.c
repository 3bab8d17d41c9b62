#include "cli/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/outcome.h"

#define DIGITS "0123456789"

/* Separators count only between groups of three digits, so that 1,5M is never read as 15M. */
static bool drop_separators(const char *text, struct label *out) {
    size_t length = 0;
    for (const char *at = text; *at; at++) {
        if (*at == ',' || *at == '_') {
            if (at == text || *text == '0' || strspn(at + 1, DIGITS) != 3) return false;
        } else if (length + 1 < sizeof out->text) {
            out->text[length++] = *at;
        } else {
            return false;
        }
    }
    out->text[length] = '\0';
    return true;
}

static double scale_of(const char *suffix) {
    if (!*suffix) return 1;
    switch (suffix[1] ? '?' : tolower((unsigned char)*suffix)) {
    case 'k': return 1e3;
    case 'm': return 1e6;
    case 'b':
    case 'g': return 1e9;
    case 't': return 1e12;
    default: return 0;
    }
}

bool text_parse_capacity(const char *text, uint64_t *out) {
    struct label plain;
    char *suffix;
    if (isdigit((unsigned char)*text) && drop_separators(text, &plain)) {
        double value = strtod(plain.text, &suffix);
        value *= scale_of(suffix);
        /* 10.000 is ten thousand to some and ten to others. */
        bool ambiguous = !*suffix && strchr(text, '.') && !strpbrk(text, "eE");
        if (!ambiguous && value >= 1 && value < 0x1p63 && fabs(value - round(value)) < 1e-3) {
            *out = (uint64_t)round(value);
            return true;
        }
    }
    return fail(EXIT_USAGE, "'%s' is not a capacity: write one like 10M, 1.5B or 250000", text);
}

bool text_parse_rate(const char *text, double *out) {
    char *end;
    *out = strtod(text, &end);
    if (*end == '/') {
        *out /= strtod(end + 1, &end);
    } else if (strcmp(end + strspn(end, " "), "%") == 0) {
        /* By way of text, so that 0.07% is the very same number as 0.0007. */
        struct label shifted;
        snprintf(shifted.text, sizeof shifted.text, "%.15g", *out / 100);
        *out = strtod(shifted.text, NULL);
        end = strchr(end, '\0');
    }
    if (!*end && *out > 0 && *out < 1) return true;
    return fail(EXIT_USAGE,
                "'%s' is not an error rate between 0 and 1: write one like 0.1%% or 0.001", text);
}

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
