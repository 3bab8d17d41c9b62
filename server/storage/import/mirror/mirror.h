/* server/storage/import/mirror/mirror.h: does to our keys what one of Redis's logged or streamed
 * commands did to its own, or says that it cannot.
 *
 * Redis passes a command on only if it took effect. So its conditions held, whatever they would do
 * here, and a key that it needed but we lack is of a skipped type. No key expires under a mirror:
 * the source says when one goes. Only the loop's thread may use it. */
#pragma once

#include "protocol/reply.h"
#include "server/storage/import/skipped.h"
#include "server/storage/import/traits.h"

/* Zero it, and set the first four fields. Then call mirror_restart before mirror_apply. */
struct mirror {
    struct dispatcher *dispatcher; /* For the commands that mean here what they mean there. */
    struct keyspace *keyspace;     /* A follower's, or one whose time is 0. */
    struct redis_traits traits;
    /* The commands come from an append-only file. A live source can be asked for a new snapshot, so
     * a filter that may lack an item is a failure. A file cannot, so there the filter is marked. */
    bool reads_file;

    unsigned db;
    struct skipped skipped;
    /* The names of filters that cannot grow, and whose size came from a guess. */
    struct keyspace *guessed;
    /* Set when a command has sized a filter that cannot grow from the defaults, and when an add has
     * found a filter full. The owner may read and clear them. */
    bool relied_on_defaults, met_full_filter;
    struct reply reply;
};

/* Starts on a new copy of the data, and takes `skipped` over. False without memory. */
bool mirror_restart(struct mirror *mirror, struct skipped *skipped, unsigned db);
/* Frees what it has learnt of the copy. It may be restarted. */
void mirror_release(struct mirror *mirror);

/* `argc` is above 0. On failure the error names the command and its key,
 * and the copy may differ. */
bool mirror_apply(struct mirror *mirror, const struct slice *argv, size_t argc,
                  struct error *error);
