/* server/config/state.h: what the files of this folder share. */
#pragma once

#include <limits.h>

#include "server/config/config.h"
#include "server/config/setting.h"

enum { CONFIG_MAX_LISTENERS = 16 };

struct config {
    struct settings settings, defaults;
    char path[PATH_MAX];
    /* By setting_index: whether start-up was given it, and whether by an included file. */
    bool given[SETTINGS_MAX], included[SETTINGS_MAX];
    struct {
        config_listener *call;
        void *context;
    } listeners[CONFIG_MAX_LISTENERS];
    size_t listener_count;
};

/* Applies a line or a flag at start-up. `place` says where it is. */
bool config_give(struct config *config, const struct setting *setting, const struct slice *words,
                 size_t count, const char *place, struct error *error);
/* `depth` is 0 for the main file, and one more for each include. */
bool config_read_file(struct config *config, const char *path, unsigned depth, struct error *error);
