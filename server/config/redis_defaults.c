#include "server/config/redis_defaults.h"

static const struct redis_default {
    const char *name, *value;
} unsafe_defaults[] = {
    {"appendonly", "no"},
    {"appendfsync", "everysec"},
    {0},
};

static bool would_overrule(const struct config *file, const struct settings *settings,
                           const struct redis_default *row) {
    const struct setting *setting = setting_find(slice_of(row->name));
    /* A stock file takes snapshots, so whoever turned those off too wants no files at all. */
    if (strcmp(row->name, "appendonly") == 0 && settings->save.count == 0) return false;
    return file->is_written_for_redis && !file->obeys_redis_defaults &&
           strcmp(setting->initial, row->value) != 0 &&
           setting_has_value(setting, settings, slice_of(row->value));
}

bool redis_defaults_overrule(struct config *config, struct error *error) {
    config->settings.redis_had_no_log =
        config->is_written_for_redis && !config->settings.appendonly;
    for (const struct redis_default *row = unsafe_defaults; row->name; row++) {
        const struct setting *setting = setting_find(slice_of(row->name));
        if (config->given[setting_index(setting)]) continue; /* By a flag. */
        if (!would_overrule(config, &config->settings, row)) continue;
        if (!config_store(config, row->name, slice_of(setting->initial), error)) return false;
        buffer_printf(&config->overruled, "%s'%s %s'", config->overruled.len > 0 ? ", " : "",
                      row->name, setting->initial);
    }
    return true;
}

bool redis_defaults_need_obeying(const struct config *saved, const struct settings *wanted) {
    for (const struct redis_default *row = unsafe_defaults; row->name; row++)
        if (would_overrule(saved, wanted, row)) return true;
    return false;
}
