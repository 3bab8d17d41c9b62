#include "server/config/directives.h"

#include <ctype.h>

#include "server/config/redis_settings.h"

/* Lists each name once, however many lines have it. */
static void pass_over(struct config *config, struct slice name) {
    struct buffer *names = &config->passed_over;
    for (size_t at = 0; at < names->len;) {
        struct slice listed = {names->data + at, strcspn(names->data + at, " ")};
        if (slice_equals(listed, name)) return;
        at += listed.len + 1;
    }
    if (names->len < PASSED_OVER_LIMIT)
        buffer_printf(names, "%s%.*s", names->len > 0 ? " " : "", SLICE_PRINTF(name));
}

static bool give(struct config *config, const struct setting *setting,
                 const struct directive *directive, struct error *error) {
    if (directive->source == FROM_INCLUDED_FILE) config->included[setting_index(setting)] = true;
    return config_give(config, setting, directive->words, directive->count, directive->place,
                       error);
}

/* RedisBloom's arguments are pairs of a name and a value, and each is one of our settings. */
static bool give_bloom_arguments(struct config *config, const struct directive *directive,
                                 struct error *error) {
    for (size_t i = 1; i < directive->count; i += 2) {
        struct slice word = directive->words[i];
        const char *name = slice_is(word, "error_rate")          ? "bf-error-rate"
                           : slice_is(word, "initial_size")      ? "bf-initial-size"
                           : slice_is(word, "cf_max_expansions") ? "cf-max-expansions"
                                                                 : NULL;
        if (!name)
            return error_set(error,
                             "RedisBloom takes ERROR_RATE, INITIAL_SIZE and CF_MAX_EXPANSIONS, "
                             "not '%.*s'",
                             SLICE_PRINTF(word));
        struct directive value = *directive;
        value.words += i + 1;
        value.count = i + 1 < directive->count;
        if (!give(config, setting_find(slice_of(name)), &value, error))
            return text_blame(error, name);
    }
    return true;
}

static bool contains(struct slice text, const char *part) {
    return memmem(text.data, text.len, part, strlen(part)) != NULL;
}

/* Modules are told apart by their file's name, since none is ever opened. The others of Redis Stack
 * and Valkey only add commands, which then fail by name. An unknown one might guard access. */
static bool load_module(struct config *config, const struct directive *directive,
                        struct error *error) {
    static const char *const only_commands[] = {"search", "json",   "timeseries",   "graph",
                                                "gears",  "compat", "valkey_bloom", NULL};
    if (directive->count == 0) return error_set(error, "a path is missing");
    struct slice path = directive->words[0], file = {path.data + path.len, 0};
    while (file.len < path.len && file.data[-1] != '/')
        file = (struct slice){file.data - 1, file.len + 1};
    if (contains(file, "redisbloom") || contains(file, "rebloom"))
        return give_bloom_arguments(config, directive, error);
    for (const char *const *part = only_commands; *part; part++) {
        if (!contains(file, *part)) continue;
        pass_over(config, file);
        return true;
    }
    return error_set(error, "Bloomery loads no modules, and cannot stand in for %.*s",
                     SLICE_PRINTF(file));
}

struct slice directive_name(struct slice word) {
    struct slice name = {word.data, 0};
    for (; name.len < word.len; name.len++) {
        unsigned char next = (unsigned char)word.data[name.len];
        if (!isalnum(next) && next != '-' && next != '_') break;
    }
    return name;
}

bool directive_is_known(struct slice name) {
    return setting_find(name) || slice_is(name, "loadmodule") || redis_setting_is_known(name) ||
           slice_is(name, OBEY_REDIS_DEFAULTS);
}

bool directive_apply(struct config *config, const struct directive *directive,
                     struct error *error) {
    const struct setting *setting = setting_find(directive->name);
    if (setting) return give(config, setting, directive, error);
    if (slice_is(directive->name, "loadmodule")) return load_module(config, directive, error);
    if (slice_is(directive->name, OBEY_REDIS_DEFAULTS)) {
        config->obeys_redis_defaults = true;
        return directive->count == 0 || error_set(error, "it takes no value");
    }
    if (!redis_setting_check(directive->name, directive->words, directive->count, error))
        return false;
    pass_over(config, directive->name);
    config->is_written_for_redis |= directive->source != FROM_FLAG;
    return true;
}
