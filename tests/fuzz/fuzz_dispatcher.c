/* Commands of every family. Each request must get one well-formed reply, replaying the journal
 * must give the same keyspace, and all memory must come back. */
#include <stdlib.h>

#include "server/base/memory.h"
#include "server/scripting/scripting.h"
#include "server/values/types.h"
#include "tests/unit/support/storage_rig.h"

enum { MEMORY_LIMIT = 8 << 20, MOST_OUTPUT = 32 << 20 };

struct follower {
    struct journal_subscriber subscriber;
    struct keyspace *keyspace;
};

static void follow(struct journal_subscriber *subscriber, struct slice batch, bool gap) {
    struct follower *follower = CONTAINER_OF(subscriber, struct follower, subscriber);
    if (gap || keyspace_replay(follower->keyspace, batch) != VALUE_OK) abort();
}

static bool end_script(void *context) {
    (void)context;
    return false;
}

static size_t count_replies(struct slice out) {
    size_t replies = 0;
    long owed = 0;
    for (const char *at = out.data, *end = at + out.len; at < end;) {
        const char *line_end = memchr(at, '\n', (size_t)(end - at));
        if (!line_end || line_end - at < 2 || line_end[-1] != '\r') abort();
        if (owed == 0)
            replies++;
        else
            owed--;
        long number = strchr("$=*~>%", *at) ? strtol(at + 1, NULL, 10) : -1;
        if (number >= 0 && (*at == '$' || *at == '='))
            line_end += number + 2;
        else if (number > 0)
            owed += *at == '%' ? 2 * number : number;
        if (line_end >= end || !strchr("+-:_#,($=*~>%", *at)) abort();
        at = line_end + 1;
    }
    if (owed != 0) abort();
    return replies;
}

/* These answer no request, or one request several times. */
static bool replies_freely(const struct session *session, unsigned flags_before) {
    const struct command_entry *last = session->last_command;
    return ((session->flags | flags_before) & (SESSION_SILENT | SESSION_SKIP_NEXT)) ||
           (last && (strstr(last->row.name, "subscribe") || strstr(last->row.name, "publish") ||
                     strcmp(last->row.name, "exec") == 0));
}

static void run_requests(struct rig *rig, struct slice input) {
    static const struct request_limits limits = {1000, 1 << 20};
    struct request_batch batch = {.arguments = EMPTY_BUFFER, .unquoted = EMPTY_BUFFER};
    struct session *session = &rig->session;
    session->reply.limit = MOST_OUTPUT;
    while (!(session->flags & (SESSION_CLOSING | SESSION_KILLED))) {
        request_parse(&batch, &(struct request_progress){0}, input, &limits, 1);
        if (batch.count == 0) break;
        input = (struct slice){input.data + batch.requests->size, input.len - batch.requests->size};
        unsigned flags = session->flags;
        session->reply.out.len = 0;
        dispatcher_run(rig->core.dispatcher, session, batch.requests, 1);
        journal_flush(&rig->core.journal);
        if (session->reply.out.failed) break;
        if (batch.requests->argc > 0 && !replies_freely(session, flags) &&
            count_replies(buffer_slice(&session->reply.out)) != 1)
            abort();
    }
    request_batch_release(&batch);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size_t memory_before = memory_used();
    struct rig rig;
    rig_create(&rig, "busy-reply-threshold 5\nlua-memory-limit 8mb");
    struct scripting_needs needs = core_for_scripting(&rig.core, end_script, NULL);
    struct scripting *scripting = scripting_open(&needs);
    if (!acl_load(rig.core.acl, NULL, NULL, &rig.error)) abort();
    struct follower follower = {
        .subscriber.receive = follow,
        .keyspace = keyspace_create(keyspace_databases(rig.core.keyspace), NULL, value_type_by_id)};
    list_append(&rig.core.journal.subscribers, &follower.subscriber.link);

    memory_set_limit(MEMORY_LIMIT);
    run_requests(&rig, (struct slice){(const char *)data, size});
    memory_set_limit(0);
    if (keyspace_digest(rig.core.keyspace) != keyspace_digest(follower.keyspace)) abort();

    keyspace_destroy(follower.keyspace);
    scripting_close(scripting);
    rig_destroy(&rig);
    if (memory_used() != memory_before) abort();
    return 0;
}
