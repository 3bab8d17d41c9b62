#include "cli/draft.h"

#include <inttypes.h>

#include "cli/outcome.h"
#include "server/base/random.h"

/* Long enough for a slow query to give its next line. */
#define LIFE_SECONDS "21600"

bool draft_name(struct buffer *draft, const char *real_name) {
    buffer_printf(draft, "%s.draft-%08" PRIx32, real_name, (uint32_t)random_u64());
    return !draft->failed || fail_memory();
}

bool draft_keep(struct connection *connection, const struct buffer *draft) {
    return connection_do(connection, REDIS_REPLY_INTEGER,
                         WORDS(SLICE("EXPIRE"), buffer_slice(draft), SLICE(LIFE_SECONDS)));
}

bool draft_publish(struct connection *connection, const struct buffer *draft, const char *key,
                   bool replace, const char *advice) {
    struct slice from = buffer_slice(draft), to = slice_of(key);
    if (!connection_do(connection, REDIS_REPLY_INTEGER, WORDS(SLICE("PERSIST"), from)))
        return false;
    if (replace)
        return connection_do(connection, REDIS_REPLY_STATUS, WORDS(SLICE("RENAME"), from, to));
    redisReply *renamed =
        connection_call(connection, REDIS_REPLY_INTEGER, WORDS(SLICE("RENAMENX"), from, to));
    bool published =
        renamed && (renamed->integer == 1 || fail(EXIT_FAILED, "'%s' exists; %s", key, advice));
    freeReplyObject(renamed);
    return published;
}

void draft_discard(struct connection *connection, const struct buffer *draft) {
    connection_queue(connection, WORDS(SLICE("DEL"), buffer_slice(draft)));
    freeReplyObject(connection_receive(connection));
}
