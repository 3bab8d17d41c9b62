/* server/config/setting.h: the settings table. The file, the flags, --help and CONFIG all read the
 * same row. The table is constant. A value owns its strings and lists until setting_release. */
#pragma once

#include "protocol/buffer.h"
#include "server/base/error.h"
#include "server/config/settings.h"

enum setting_flag {
    SETTING_FIXED = 1 << 0,     /* CONFIG SET cannot change it. */
    SETTING_SECRET = 1 << 1,    /* Holds a password. */
    SETTING_FLAG_ONLY = 1 << 2, /* An action for one start, so no file may hold it. */
    SETTING_HIDDEN = 1 << 3,    /* From CONFIG GET. */
    SETTING_TLS = 1 << 4,       /* Naming it in CONFIG SET reloads the certificates. */
};

struct setting {
    const char *name, *alias;
    const struct setting_type *type;
    size_t offset; /* In struct settings. */
    const char *initial;
    const char *help;
    int64_t min, max;
    const char *const *choices; /* In the order of the field's enum; ends with NULL. */
    unsigned flags;
};

/* Room for a value of any type. */
union setting_value {
    int64_t integer;
    double rate;
    bool on;
    int choice;
    char *text;
    struct word_list list;
    struct save_rules save;
    struct output_limit limits[CLIENT_CLASSES];
    struct primary_address address;
};

/* Words as typed, for a type to parse. */
struct setting_input {
    const struct setting *setting;
    const struct slice *words;
    size_t count;
    const void *current; /* The field as it is now. */
    bool adds;           /* An earlier line gave this setting too. */
};

struct setting_type {
    const char *form; /* For --help. */
    size_t size;
    bool many_words;
    /* `out` starts zeroed, and is released by the caller even on failure. A cause never repeats
     * the value, which may be a password. */
    bool (*parse)(const struct setting_input *in, union setting_value *out, struct error *error);
    /* As CONFIG GET shows it. */
    void (*show)(const struct setting *setting, const void *field, struct buffer *out);
    /* Optional: whole lines for a settings file, where "name shown-value" would not do. */
    void (*write)(const struct setting *setting, const void *field, struct buffer *out);
    void (*release)(void *field); /* Optional. */
};

extern const struct setting_type setting_integer, setting_octal, setting_bytes,
    setting_memory_share, setting_rate, setting_switch, setting_choice, setting_text;
extern const struct setting_type setting_words, setting_lines, setting_paths, setting_save_rules,
    setting_output_limits, setting_address;

enum { SETTINGS_MAX = 128 };
extern const struct setting setting_table[];
extern const size_t setting_count;

/* By name or alias, in any letter case. NULL if there is none. */
const struct setting *setting_find(struct slice name);

static inline size_t setting_index(const struct setting *setting) {
    return (size_t)(setting - setting_table);
}

static inline void *setting_field(const struct setting *setting, const struct settings *settings) {
    return (char *)settings + setting->offset;
}

/* Checks the number of words, and splits a lone word if the type takes many. On success the
 * caller releases `out`. */
bool setting_parse(struct setting_input in, union setting_value *out, struct error *error);
void setting_release(const struct setting *setting, void *value);
/* Appends the lines that give `value` in a settings file. */
void setting_write(const struct setting *setting, const void *value, struct buffer *out);
/* False without memory too. */
bool setting_equals(const struct setting *setting, const void *a, const void *b);
/* Whether `text`, as CONFIG SET would take it, is the setting's value now. */
bool setting_has_value(const struct setting *setting, const struct settings *settings,
                       struct slice text);

/* If there is not exactly one, the error guesses at what was meant. */
bool setting_check_one_word(const struct slice *words, size_t count, struct error *error);
/* "64mb" and the like, with Redis's units. */
bool setting_parse_bytes(struct slice word, int64_t *out);
/* A copy in *out, unless the word holds a NUL or memory runs out. */
bool setting_copy_text(struct slice word, char **out, struct error *error);
