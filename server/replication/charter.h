/* server/replication/charter.h: what every copy of the data says about itself: where it came from,
 * and who must agree on what happens to it next.
 *
 * Only a primary changes the charter, and it does so by a record in the stream. Two servers at the
 * same place in the stream therefore hold the same charter. It is a plain value. */
#pragma once

#include "server/replication/roster.h"

enum { CHARTER_MOST_ANCESTORS = 6 };

/* Up to `end`, the stream also goes by this earlier id. */
struct ancestor {
    struct history_id id;
    uint64_t end;
};

struct charter {
    /* Drawn when the data began, and shared by all that descends from it. 0 for a copy of a source
     * that tells no history: Redis, or version 1 of the stream. */
    uint64_t family;
    uint64_t epoch; /* How many promotions have succeeded. A restart is not one. */
    struct history_id id;
    size_t ancestor_count;
    struct ancestor ancestors[CHARTER_MOST_ANCESTORS]; /* The latest first. */
    struct roster roster;                              /* Empty until a Sentinel watches. */
};

static inline bool charter_is_watched(const struct charter *charter) {
    return charter->roster.count > 0;
}

/* A random name for a family or a node. Never 0. */
uint64_t charter_draw_name(void);
struct history_id charter_draw_id(void);

/* From `offset` on, the stream goes by `id`. The oldest ancestor may be forgotten. */
void charter_branch(struct charter *charter, struct history_id id, uint64_t offset);
/* NULL unless `id` is among the ancestors. */
const struct ancestor *charter_find_ancestor(const struct charter *charter,
                                             const struct history_id *id);

void charter_write(const struct charter *charter, struct fields *out);
void charter_read(struct charter *charter, struct field_reader *reader);
