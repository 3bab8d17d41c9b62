/* server/config/config.h: the settings, and where they came from. */
#pragma once

#include "protocol/slice.h"
#include "server/base/error.h"
#include "server/config/settings.h"

struct config;

/* The defaults. NULL without memory. */
struct config *config_create(void);
void config_destroy(struct config *config); /* Accepts NULL. */
const struct settings *config_settings(const struct config *config);

enum config_start { CONFIG_RUN, CONFIG_DONE, CONFIG_FAILED };

/* Reads `[file.conf] [--name value ...]`. CONFIG_DONE: --help or --version has been answered. */
enum config_start config_read_arguments(struct config *config, int argc, char *const *argv,
                                        struct error *error);

/* Sets one setting on the server's own behalf, as REPLICAOF does. Calls no listener. */
bool config_store(struct config *config, const char *name, struct slice value, struct error *error);

/* Called after CONFIG SET has stored new values, whichever they were. False undoes the change,
 * and the listeners are called once more. */
typedef bool config_listener(void *context, struct error *error);
void config_listen(struct config *config, config_listener *listener, void *context);
