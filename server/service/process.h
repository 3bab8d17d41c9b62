/* server/service/process.h: the process, as the system and its supervisor see it. These change
 * the state of the whole process, and belong to the main thread. */
#pragma once

#include "server/base/error.h"
#include "server/config/config.h"

/* Obeys `daemonize`, so call it before any thread or event loop exists. It returns only in the
 * process that serves. The other one exits when that has reported ready, or has failed. */
bool process_detach(const struct settings *settings, struct error *error);
/* Opens the log and makes room for maxclients descriptors, lowering that setting if it must. */
bool process_prepare(struct config *config, struct error *error);
/* Follows CONFIG SET. False if maxclients cannot be met. */
bool process_follow_settings(const struct settings *settings, struct error *error);

/* Writes the pid file, and tells systemd or whoever waits for a detached server. */
void process_report_ready(const struct settings *settings);
/* `state` is a line of systemd's protocol, such as "STOPPING=1". */
void process_notify(const char *state);
void process_remove_pidfile(const struct settings *settings);
