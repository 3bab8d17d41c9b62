#include <assert.h>
#include <inttypes.h>

#include "filters/redisbloom/module.h"
#include "server/base/log.h"
#include "server/base/memory.h"
#include "server/config/state.h"
#include "server/config/text.h"

static void exchange(const struct setting *setting, struct settings *settings,
                     union setting_value *value) {
    union setting_value old;
    void *field = setting_field(setting, settings);
    memcpy(&old, field, setting->type->size);
    memcpy(field, value, setting->type->size);
    memcpy(value, &old, setting->type->size);
}

static struct setting_input input_for(const struct setting *setting,
                                      const struct settings *settings, const struct slice *words,
                                      size_t count) {
    return (struct setting_input){setting, words, count, setting_field(setting, settings), false};
}

static bool assign(struct settings *settings, struct setting_input in, struct error *error) {
    union setting_value value;
    if (!setting_parse(in, &value, error)) return false;
    exchange(in.setting, settings, &value);
    setting_release(in.setting, &value);
    return true;
}

static bool fill_with_defaults(struct settings *settings) {
    struct error error;
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++) {
        struct slice initial = slice_of(row->initial);
        if (!assign(settings, input_for(row, settings, &initial, 1), &error)) return false;
    }
    return true;
}

struct config *config_create(void) {
    struct config *config = memory_allocate(sizeof *config);
    if (config) config->passed_over = config->overruled = EMPTY_BUFFER;
    if (config && fill_with_defaults(&config->settings) && fill_with_defaults(&config->defaults))
        return config;
    config_destroy(config);
    return NULL;
}

void config_destroy(struct config *config) {
    if (!config) return;
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++) {
        setting_release(row, setting_field(row, &config->settings));
        setting_release(row, setting_field(row, &config->defaults));
    }
    word_list_release(&config->settings.user_places);
    buffer_release(&config->passed_over);
    buffer_release(&config->overruled);
    memory_free(config);
}

const struct settings *config_settings(const struct config *config) {
    return &config->settings;
}

const char *config_path(const struct config *config) {
    return config->path;
}

void config_log_notes(const struct config *config) {
    if (config->passed_over.len > 0)
        log_write(LOG_NOTICE, "These settings and modules of Redis have no effect here: %s",
                  config->passed_over.data);
    if (config->overruled.len > 0)
        log_write(LOG_WARNING,
                  "Using %s: the file repeats Redis's defaults, under which an added item can be "
                  "reported absent. If you do mean those, add the line '" OBEY_REDIS_DEFAULTS "'.",
                  config->overruled.data);
}

void config_limit_clients(struct config *config, int64_t most) {
    config->asked_maxclients = config->settings.maxclients;
    config->settings.maxclients = most;
}

static bool add_user_line(struct settings *settings, struct setting_input in, const char *place,
                          struct error *error) {
    union setting_value line;
    if (!setting_parse(in, &line, error)) return false;
    bool named = line.list.count > 0;
    bool added = named && word_list_add(&settings->user_places, slice_of(place)) &&
                 word_list_add(&settings->user, slice_of(line.list.words[0]));
    setting_release(in.setting, &line);
    return added || error_set(error, "%s", named ? "out of memory" : "a name is missing");
}

bool config_give(struct config *config, const struct setting *setting, const struct slice *words,
                 size_t count, const char *place, struct error *error) {
    if (count == 0) return error_set(error, "a value is missing");
    struct setting_input in = input_for(setting, &config->settings, words, count);
    in.adds = config->given[setting_index(setting)];
    config->given[setting_index(setting)] = true;
    config->settings.names_bf_error_rate |= strcmp(setting->name, "bf-error-rate") == 0;
    if (setting->type == &setting_lines) return add_user_line(&config->settings, in, place, error);
    return assign(&config->settings, in, error);
}

bool config_store(struct config *config, const char *name, struct slice value,
                  struct error *error) {
    const struct setting *setting = setting_find(slice_of(name));
    if (!setting) return error_set(error, "unknown setting '%s'", name);
    return assign(&config->settings, input_for(setting, &config->settings, &value, 1), error);
}

void config_store_users(struct config *config, struct word_list lines) {
    word_list_release(&config->settings.user);
    word_list_release(&config->settings.user_places);
    config->settings.user = lines;
}

void config_listen(struct config *config, config_listener *listener, void *context) {
    assert(config->listener_count < CONFIG_MAX_LISTENERS);
    config->listeners[config->listener_count].call = listener;
    config->listeners[config->listener_count++].context = context;
}

/* The values of one CONFIG SET. No setting comes twice, which bounds their number. */
struct change {
    const struct setting *settings[SETTINGS_MAX];
    union setting_value values[SETTINGS_MAX];
    size_t count;
};

static bool blame_argument(struct slice name, struct error *error) {
    struct error cause = *error;
    return error_set(error, "CONFIG SET failed (possibly related to argument '%.*s') - %s",
                     SLICE_PRINTF(name), cause.text);
}

/* A fixed setting may be given the value that it has. Tools that apply a whole list of settings
 * rely on that, and naming a TLS file again is how its new contents get loaded. */
static bool may_set(const struct setting *setting, const struct settings *now, struct slice text) {
    if (!(setting->flags & SETTING_FIXED)) return true;
    return !(setting->flags & SETTING_HIDDEN) && setting_has_value(setting, now, text);
}

static bool change_add(struct change *change, const struct settings *now,
                       const struct setting *setting, struct slice value, struct error *error) {
    if (!may_set(setting, now, value)) return error_set(error, "can't set immutable config");
    for (size_t i = 0; i < change->count; i++)
        if (change->settings[i] == setting) return error_set(error, "duplicate parameter");
    if (!setting_parse(input_for(setting, now, &value, 1), &change->values[change->count], error))
        return false;
    change->settings[change->count++] = setting;
    return true;
}

static bool change_parse(struct change *change, const struct settings *now,
                         const struct slice *pairs, size_t count, struct error *error) {
    for (const struct slice *pair = pairs; pair < pairs + 2 * count; pair += 2) {
        const struct setting *setting = setting_find(pair[0]);
        if (!setting)
            return error_set(error, "Unknown option or number of arguments for CONFIG SET - '%.*s'",
                             SLICE_PRINTF(pair[0]));
        if (!change_add(change, now, setting, pair[1], error))
            return blame_argument(pair[0], error);
    }
    return true;
}

/* Leaves the former values in `change`, so doing it twice undoes it. */
static void change_exchange(struct change *change, struct settings *settings) {
    for (size_t i = 0; i < change->count; i++) {
        exchange(change->settings[i], settings, &change->values[i]);
        if (change->settings[i]->flags & SETTING_TLS) settings->tls_revision++;
    }
}

bool config_check_initial_sizes(const struct settings *settings, struct error *error) {
    const struct filter_defaults *filters = &settings->filters;
    if (filters->filter_layout != FILTER_REDISBLOOM) return true;
    bool bloom_fits = filters->bf_initial_size <= REDISBLOOM_MAX_CAPACITY;
    if (bloom_fits && filters->cf_initial_size <= REDISBLOOM_MAX_CAPACITY) return true;
    const struct setting *setting =
        setting_find(slice_of(bloom_fits ? "cf-initial-size" : "bf-initial-size"));
    return error_set(error, "Value for `%s` must be in the range [%" PRId64 ", %d]", setting->name,
                     setting->min, REDISBLOOM_MAX_CAPACITY);
}

static bool change_apply(struct change *change, struct config *config, struct error *error) {
    change_exchange(change, &config->settings);
    bool accepted = config_check_initial_sizes(&config->settings, error);
    for (size_t i = 0; i < config->listener_count && accepted; i++)
        accepted = config->listeners[i].call(config->listeners[i].context, error);
    if (accepted) return true;
    change_exchange(change, &config->settings);
    struct error ignored;
    for (size_t i = 0; i < config->listener_count; i++)
        config->listeners[i].call(config->listeners[i].context, &ignored);
    return false;
}

bool config_change(struct config *config, const struct slice *pairs, size_t count,
                   struct error *error) {
    struct change change;
    change.count = 0;
    bool changed = change_parse(&change, &config->settings, pairs, count, error) &&
                   (change_apply(&change, config, error) || blame_argument(pairs[0], error));
    for (size_t i = 0; i < change.count; i++) {
        if (changed && change.settings[i]->offset == offsetof(struct settings, maxclients))
            config->asked_maxclients = 0;
        setting_release(change.settings[i], &change.values[i]);
    }
    return changed;
}
