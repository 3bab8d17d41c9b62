/* server/replication/redis/mirror.h: does to our keys what one streamed command did to the
 * source's, or says that it cannot.
 *
 * Redis streams a command only if it took effect. So its conditions held, whatever they would do
 * here, and a key that it needed but we lack is of a skipped type. */
#pragma once

#include "server/replication/needs.h"
#include "server/replication/redis/skipped.h"

struct mirror {
    const struct replication_needs *server;
    struct session session;
    struct filter_defaults defaults; /* The source's. */
    struct skipped skipped;          /* Must be set up before mirror_apply. */
    struct buffer words;             /* Room for a rewritten command. */
};

/* The struct must not move afterwards. */
void mirror_open(struct mirror *mirror, const struct replication_needs *server);
void mirror_close(struct mirror *mirror);

/* `argc` is above 0. On failure the error names the command, and the copy may differ. */
bool mirror_apply(struct mirror *mirror, const struct slice *argv, size_t argc,
                  struct error *error);
