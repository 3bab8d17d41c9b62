/* The requests that lead up to a sync. They also tell a Bloomery primary from a Redis one. */
#include <inttypes.h>
#include <stdio.h>

#include "server/replication/redis/migration.h"
#include "server/replication/replica/link.h"

enum { LOGIN_MOST_WORDS = 3 };

static bool starts_with(struct slice text, const char *prefix) {
    return text.len >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

static bool ask(struct link *link, enum link_state state, const char *const *words, size_t count) {
    link->state = state;
    link_send(link, words, count);
    return true;
}

static bool greet(struct link *link) {
    char version[INTEGER_TEXT_SIZE];
    snprintf(version, sizeof version, "%d", WIRE_VERSION);
    return ask(link, LINK_GREETING, (const char *[]){"REPLCONF", "bloomery", version}, 3);
}

static size_t handshake_login(const struct settings *settings, const char **words) {
    size_t count = 0;
    if (!*settings->masterauth) return 0;
    words[count++] = "AUTH";
    if (*settings->masteruser) words[count++] = settings->masteruser;
    words[count++] = settings->masterauth;
    return count;
}

void handshake_begin(struct link *link) {
    const char *words[LOGIN_MOST_WORDS];
    size_t count = handshake_login(link->server->settings, words);
    if (count > 0)
        ask(link, LINK_AUTHENTICATING, words, count);
    else
        greet(link);
}

static int64_t announced_port(const struct settings *settings) {
    if (settings->replica_announce_port != 0) return settings->replica_announce_port;
    return settings->tls_replication && settings->tls_port != 0 ? settings->tls_port
                                                                : settings->port;
}

static bool describe(struct link *link, bool to_redis) {
    if (link->from_redis && !to_redis) {
        migration_reset(link->migration);
        link->redis_id.text[0] = '\0';
    }
    if (link->from_redis != to_redis && link->copy == COPY_CURRENT) link->copy = COPY_DATED;
    link->from_redis = to_redis;

    const struct settings *settings = link->server->settings;
    char port[INTEGER_TEXT_SIZE + 1];
    snprintf(port, sizeof port, "%" PRId64, announced_port(settings));
    const char *words[] = {"REPLCONF",
                           "listening-port",
                           port,
                           "capa",
                           "eof",
                           "capa",
                           "psync2",
                           "ip-address",
                           settings->replica_announce_ip};
    size_t count = sizeof words / sizeof *words;
    return ask(link, LINK_DESCRIBING, words, *settings->replica_announce_ip ? count : count - 2);
}

/* As in Redis, PSYNC names the first byte that is wanted, counting from 1. */
static bool ask_for_sync(struct link *link) {
    const struct history *history = link->feeds->history;
    const char *id = link->from_redis ? link->redis_id.text : history->id.text;
    link->asked_to_resume = link->from_redis ? *id != '\0' : history->shared;
    char next[INTEGER_TEXT_SIZE + 1] = "-1";
    if (link->asked_to_resume) snprintf(next, sizeof next, "%" PRIu64, link_offset(link) + 1);
    return ask(link, LINK_ASKING_SYNC,
               (const char *[]){"PSYNC", link->asked_to_resume ? id : "?", next}, 3);
}

static bool ask_for_defaults(struct link *link) {
    link->state = LINK_ASKING_DEFAULTS;
    link->dialer->send(link->dial, migration_questions());
    return true;
}

static bool read_reply(struct link *link, struct slice *input, struct wire_reply *reply) {
    enum wire_status status = wire_read_reply(input, reply);
    if (status == WIRE_BAD) return link_fail(link, "the primary does not speak the Redis protocol");
    return status == WIRE_DONE;
}

static bool fail_with_answer(struct link *link, const struct wire_reply *reply) {
    static const char *const requests[] = {[LINK_AUTHENTICATING] = "AUTH",
                                           [LINK_GREETING] = "REPLCONF",
                                           [LINK_DESCRIBING] = "REPLCONF",
                                           [LINK_ASKING_DEFAULTS] = "CONFIG GET",
                                           [LINK_ASKING_SYNC] = "PSYNC"};
    /* "Unknown command" quotes the arguments, and AUTH's are secret. */
    bool secret = link->state == LINK_AUTHENTICATING && starts_with(reply->text, "ERR unknown");
    struct slice text = secret ? SLICE("ERR unknown command") : reply->text;
    return link_fail(link, "the primary answered %s with '%.*s'%s", requests[link->state],
                     SLICE_PRINTF(text),
                     starts_with(text, "NOAUTH") ? ", and masterauth is not set" : "");
}

static bool take_defaults(struct link *link, struct slice *input) {
    struct error error;
    enum migration_verdict verdict = migration_take_answers(link->migration, input, &error);
    if (verdict == MIGRATION_UNDECIDED) return false;
    if (verdict == MIGRATION_TRY_AGAIN) return link_fail(link, "%s", error.text);
    if (verdict == MIGRATION_STOPPED) return link_stop(link, &error);
    /* The change may have come before the last commands that were applied. */
    if (verdict == MIGRATION_CHANGED && link->redis_id.text[0] != '\0') link_disown_copy(link);
    return ask_for_sync(link);
}

bool handshake_step(struct link *link, struct slice *input) {
    if (link->state == LINK_ASKING_DEFAULTS) return take_defaults(link, input);
    struct wire_reply reply;
    if (!read_reply(link, input, &reply)) return false;
    if (link->state == LINK_GREETING && starts_with(reply.text, "ERR Unrecognized REPLCONF option"))
        return describe(link, true);
    if (reply.kind != '+') return fail_with_answer(link, &reply);

    switch (link->state) {
    case LINK_AUTHENTICATING: return greet(link);
    case LINK_GREETING: return describe(link, !slice_is(reply.text, WIRE_GREETING));
    case LINK_DESCRIBING: return link->from_redis ? ask_for_defaults(link) : ask_for_sync(link);
    default:
        if (wire_parse_sync(reply.text, &link->answer) &&
            (link->answer.full || link->asked_to_resume))
            return intake_begin(link);
        return fail_with_answer(link, &reply);
    }
}
