/* server/replication/redis/settings_poll.h: keeps asking a Redis primary for its filter settings.
 *
 * Nothing in the stream tells that they have changed, though the same commands then make other
 * filters. So a second connection asks again each time that it has been answered. What had been
 * applied when a question was sent is sound if the answer shows no change. */
#pragma once

#include "server/net/dialer.h"
#include "server/replication/needs.h"
#include "server/storage/import/traits.h"

enum poll_finding { POLL_UNCHANGED, POLL_CHANGED, POLL_SILENT };

/* Set the first two fields, which are borrowed, and zero the rest. */
struct settings_poll {
    const struct replication_needs *server;
    const struct redis_traits *expected;

    uint64_t checked_offset; /* The owner may read it. */
    struct dial *dial;
    struct buffer input;
    bool awaits_login, may_ask, saw_change;
    uint64_t asked_offset;
    uint64_t heard_ms, retry_ms; /* The loop's time. */
};

/* Call it several times a second, with how much of the stream has been applied. That is 0 while a
 * snapshot is on its way, and silence is not counted then. */
enum poll_finding settings_poll_tick(struct settings_poll *poll, uint64_t offset);
/* Closes the connection, and forgets what it found. A later tick starts afresh. */
void settings_poll_stop(struct settings_poll *poll);
