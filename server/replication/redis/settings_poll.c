#include "server/replication/redis/settings_poll.h"

#include "server/base/memory.h"
#include "server/replication/redis/answers.h"

enum { READ_SIZE = 4096, SECOND_MS = 1000 };

static void hang_up(struct settings_poll *poll) {
    poll->server->dialer->close(poll->dial);
    buffer_release(&poll->input);
    poll->dial = NULL;
    poll->may_ask = false;
    poll->retry_ms = uv_now(poll->server->loop) + SECOND_MS;
}

/* Without memory nothing is sent, and the questions are then refused. */
static void log_in(struct settings_poll *poll) {
    const struct settings *settings = poll->server->settings;
    struct reply request = {.out = EMPTY_BUFFER, .version = 2};
    reply_array(&request, *settings->masteruser ? 3 : 2);
    reply_string(&request, "AUTH");
    if (*settings->masteruser) reply_string(&request, settings->masteruser);
    reply_string(&request, settings->masterauth);
    if (!request.out.failed) poll->server->dialer->send(poll->dial, buffer_slice(&request.out));
    buffer_release(&request.out);
}

static void on_connected(void *context) {
    struct settings_poll *poll = context;
    poll->awaits_login = *poll->server->settings->masterauth != '\0';
    if (poll->awaits_login) log_in(poll);
    poll->may_ask = true;
}

/* False if the connection is of no further use. */
static bool take_answers(struct settings_poll *poll, struct slice *input) {
    struct slice login;
    if (poll->awaits_login) {
        enum wire_status status = answer_take(input, &login);
        if (status != WIRE_DONE) return status == WIRE_INCOMPLETE;
        poll->awaits_login = false;
    }
    struct redis_traits told = *poll->expected;
    struct error unused;
    enum answers_status status = answers_read_settings(input, &told.defaults, &unused);
    if (status == ANSWERS_INCOMPLETE || status == ANSWERS_UNFIT)
        return status == ANSWERS_INCOMPLETE;
    poll->saw_change |= status == ANSWERS_HOPELESS || !redis_traits_equal(&told, poll->expected);
    if (poll->saw_change) return true;
    poll->checked_offset = poll->asked_offset;
    poll->heard_ms = uv_now(poll->server->loop);
    poll->may_ask = true;
    return true;
}

static void on_readable(void *context) {
    struct settings_poll *poll = context;
    char *room = buffer_reserve(&poll->input, READ_SIZE);
    if (room) poll->input.len += poll->server->dialer->receive(poll->dial, room, READ_SIZE);
    struct slice rest = buffer_slice(&poll->input);
    if (room && take_answers(poll, &rest))
        buffer_consume(&poll->input, poll->input.len - rest.len);
    else
        hang_up(poll);
}

static void on_failed(void *context, const char *why) {
    (void)why;
    hang_up(context);
}

enum poll_finding settings_poll_tick(struct settings_poll *poll, uint64_t offset) {
    static const struct dial_events events = {on_connected, on_readable, on_failed};
    const struct settings *settings = poll->server->settings;
    struct dialer *dialer = poll->server->dialer;
    uint64_t now_ms = uv_now(poll->server->loop);
    if (poll->saw_change) return POLL_CHANGED;
    /* Loading a snapshot can keep this server from listening. */
    if (offset == 0 || poll->heard_ms == 0) poll->heard_ms = now_ms;
    if ((now_ms - poll->heard_ms) / SECOND_MS > (uint64_t)settings->repl_timeout)
        return POLL_SILENT;

    if (poll->may_ask) {
        dialer->send(poll->dial, questions_about_settings());
        poll->asked_offset = offset;
        poll->may_ask = false;
    } else if (!poll->dial && now_ms >= poll->retry_ms) {
        poll->input = EMPTY_BUFFER;
        poll->dial = dialer->open(dialer, settings->replicaof.host, (int)settings->replicaof.port,
                                  &events, poll);
    }
    return POLL_UNCHANGED;
}

void settings_poll_stop(struct settings_poll *poll) {
    if (poll->dial) hang_up(poll);
    *poll = (struct settings_poll){.server = poll->server, .expected = poll->expected};
}
