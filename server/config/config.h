/* server/config/config.h: the settings, and where they came from.
 *
 * A config belongs to the event loop's thread. Its `struct settings` stays at one address for as
 * long as it lives, but any change frees the old value's strings. Reading a file may fail midway
 * and leave some lines applied; every other failure leaves the settings as they were. */
#pragma once

#include "protocol/slice.h"
#include "server/base/error.h"
#include "server/config/settings.h"

struct config;

/* The defaults. NULL without memory. */
struct config *config_create(void);
void config_destroy(struct config *config); /* Accepts NULL. */
const struct settings *config_settings(const struct config *config);

/* Logs which settings of Redis were passed over or overruled at start-up. */
void config_log_notes(const struct config *config);

/* Reads what a settings file would hold, except `include`. Errors call it `name`. */
bool config_read_text(struct config *config, const char *name, struct slice text,
                      struct error *error);
/* The settings file's absolute path, or "". */
const char *config_path(const struct config *config);

/* Sets one setting on the server's own behalf, as REPLICAOF does. Calls no listener. */
bool config_store(struct config *config, const char *name, struct slice value, struct error *error);

/* Lowers maxclients for this run. CONFIG REWRITE keeps the value that was asked for. */
void config_limit_clients(struct config *config, int64_t most);

/* Called after CONFIG SET has stored new values, whichever they were. False undoes the change,
 * and the listeners are called once more. */
typedef bool config_listener(void *context, struct error *error);
void config_listen(struct config *config, config_listener *listener, void *context);

/* CONFIG SET: stores all of `count` names, each followed by its value, or none. The error is
 * worded for the client. */
bool config_change(struct config *config, const struct slice *pairs, size_t count,
                   struct error *error);
/* Takes over `lines` as the `user` lines for config_rewrite to write. */
void config_store_users(struct config *config, struct word_list lines);
/* What the settings file and its includes hold now, for the caller to destroy. NULL on failure. */
struct config *config_read_saved(const struct config *config, struct error *error);
/* Brings the settings file, which holds `saved`, up to date in one step, keeping its comments and
 * its order. */
bool config_rewrite(const struct config *config, const struct config *saved, struct error *error);
