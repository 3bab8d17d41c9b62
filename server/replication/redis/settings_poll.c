/* Nothing in a Redis primary's stream tells that its filter settings have changed, though the same
 * commands then make other filters. So a second connection keeps asking for them. */
#include "server/base/memory.h"
#include "server/replication/redis/migration.h"
#include "server/replication/replica/link.h"

enum { READ_SIZE = 4096, SECOND_MS = 1000 };

static const char *const patterns[] = MIGRATION_CONFIG_PATTERNS;

static void hang_up(struct link *link) {
    struct audit *audit = &link->audit;
    link->dialer->close(audit->dial);
    buffer_release(&audit->input);
    audit->dial = NULL;
    audit->ready = false;
    audit->retry_ms = uv_now(link->loop) + SECOND_MS;
}

static void ask(struct link *link) {
    struct audit *audit = &link->audit;
    _Static_assert(sizeof patterns / sizeof *patterns == 2, "every pattern must be asked for");
    link_send_on(link, audit->dial, (const char *[]){"CONFIG", "GET", patterns[0], patterns[1]}, 4);
    audit->asked_offset = link->state == LINK_STREAMING ? link->redis_offset : 0;
    audit->ready = false;
}

static void on_connected(void *context) {
    struct link *link = context;
    const char *words[LOGIN_MOST_WORDS];
    size_t count = handshake_login(link->server->settings, words);
    if (count > 0) link_send_on(link, link->audit.dial, words, count);
    ask(link);
}

static void judge(struct link *link, const struct wire_reply *reply) {
    struct audit *audit = &link->audit;
    if (migration_has_defaults(link->migration, reply->elements, reply->count)) {
        audit->passed_offset = audit->asked_offset;
        audit->heard_ms = uv_now(link->loop);
        audit->ready = true;
        return;
    }
    if (link->state == LINK_STREAMING) link_disown_copy(link);
    link_fail(link, "the source's filter settings have changed, so a new snapshot is needed");
}

static void on_readable(void *context) {
    struct link *link = context;
    struct audit *audit = &link->audit;
    char *room = buffer_reserve(&audit->input, READ_SIZE);
    if (!room) {
        hang_up(link);
        return;
    }
    audit->input.len += link->dialer->receive(audit->dial, room, READ_SIZE);

    struct slice rest = buffer_slice(&audit->input);
    struct wire_reply reply;
    enum wire_status status = wire_read_reply(&rest, &reply);
    if (status == WIRE_DONE && reply.kind == '+')
        status = wire_read_reply(&rest, &reply); /* AUTH */
    if (status == WIRE_DONE && reply.kind == '*')
        judge(link, &reply);
    else if (status != WIRE_INCOMPLETE)
        hang_up(link);
    if (audit->dial) buffer_consume(&audit->input, audit->input.len - rest.len);
}

static void on_failed(void *context, const char *why) {
    (void)why;
    hang_up(context);
}

void audit_tick(struct link *link) {
    static const struct dial_events events = {on_connected, on_readable, on_failed};
    const struct settings *settings = link->server->settings;
    struct audit *audit = &link->audit;
    uint64_t now_ms = uv_now(link->loop);
    if (!audit->wanted || link->state < LINK_RECEIVING) return;
    /* Loading a snapshot can keep this server from listening. */
    if (link->state != LINK_STREAMING || audit->heard_ms == 0) audit->heard_ms = now_ms;

    if ((now_ms - audit->heard_ms) / SECOND_MS > (uint64_t)settings->repl_timeout)
        link_fail(link, "the source has not told its filter settings for repl-timeout");
    else if (audit->ready)
        ask(link);
    else if (!audit->dial && now_ms >= audit->retry_ms)
        audit->dial = link->dialer->open(link->dialer, settings->replicaof.host,
                                         (int)settings->replicaof.port, &events, link);
}

void audit_reset(struct link *link) {
    if (link->audit.dial) hang_up(link);
    link->audit = (struct audit){.input = EMPTY_BUFFER};
}

uint64_t audit_offset(const struct link *link) {
    const struct audit *audit = &link->audit;
    if (link->state != LINK_STREAMING || !storage_adoption_is_saved(link->storage)) return 0;
    return audit->wanted && audit->passed_offset < link->confirmed ? audit->passed_offset
                                                                   : link->confirmed;
}
