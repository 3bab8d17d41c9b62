#include <ctype.h>
#include <inttypes.h>

#include "server/access/users.h"
#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/commands/admin.h"
#include "server/commands/clients/client.h"
#include "server/commands/families.h"
#include "server/dispatch/pubsub.h"
#include "server/dispatch/transaction.h"

bool client_check_label(struct call *call, const char *what, struct slice text) {
    if (text.len > CLIENT_MAX_LABEL) {
        reply_error(call->reply, "ERR %s cannot be longer than %d bytes.", what, CLIENT_MAX_LABEL);
        return false;
    }
    for (size_t i = 0; i < text.len; i++) {
        if (isgraph((unsigned char)text.data[i])) continue;
        reply_error(call->reply, "ERR %s cannot contain spaces, newlines or special characters.",
                    what);
        return false;
    }
    return true;
}

bool client_set_label(struct call *call, char **label, struct slice text) {
    char *copy = NULL;
    if (text.len > 0 && !(copy = memory_copy_text(text))) {
        call_fail_memory(call);
        return false;
    }
    memory_free(*label);
    *label = copy;
    return true;
}

enum { ANY_TYPE = -1, TYPE_PRIMARY = CLIENT_CLASSES };

/* Which clients a command means. Whatever is zero matches all. */
struct selection {
    int type; /* A client_class, or one of the above. */
    int64_t id, least_age;
    struct slice address, local_address;
    const struct acl_user *user;
    const struct session *spared;
};

static bool is_selected(const struct selection *wanted, const struct session *session) {
    int type = (int)session_class(session);
    return session != wanted->spared && !(session->flags & SESSION_KILLED) &&
           (wanted->type == ANY_TYPE || wanted->type == type) &&
           (!wanted->id || (uint64_t)wanted->id == session->id) &&
           (!wanted->least_age ||
            (clock_unix_ms() - session->created_ms) / 1000 >= wanted->least_age) &&
           (!wanted->user || wanted->user == session->user) &&
           (!wanted->address.data || slice_equals(wanted->address, slice_of(session->address))) &&
           (!wanted->local_address.data ||
            slice_equals(wanted->local_address, slice_of(session->local_address)));
}

static bool parse_type(struct call *call, struct slice name, int *out) {
    enum client_class class;
    if (client_class_named(name, &class)) {
        *out = (int)class;
        return true;
    }
    *out = TYPE_PRIMARY;
    if (slice_is(name, "master")) return true;
    reply_error(call->reply, "ERR Unknown client type '%.*s'", SLICE_PRINTF(name));
    return false;
}

static bool parse_positive(struct call *call, struct slice text, const char *what, int64_t *out) {
    if (slice_to_integer(text, out) && *out > 0) return true;
    reply_error(call->reply, "ERR %s should be greater than 0", what);
    return false;
}

static bool parse_filter(struct call *call, struct slice name, struct slice value,
                         struct selection *out) {
    if (slice_is(name, "type")) return parse_type(call, value, &out->type);
    if (slice_is(name, "id")) return parse_positive(call, value, "client-id", &out->id);
    if (slice_is(name, "maxage")) return parse_positive(call, value, "maxage", &out->least_age);
    if (slice_is(name, "user")) {
        out->user = acl_users_find(&admin_of(call)->acl->users, value);
        if (!out->user) reply_error(call->reply, "ERR No such user '%.*s'", SLICE_PRINTF(value));
        return out->user != NULL;
    }
    if (slice_is(name, "addr")) {
        out->address = value;
    } else if (slice_is(name, "laddr")) {
        out->local_address = value;
    } else if (slice_is(name, "skipme") && (slice_is(value, "yes") || slice_is(value, "no"))) {
        out->spared = slice_is(value, "yes") ? call->session : NULL;
    } else {
        call_fail_syntax(call);
        return false;
    }
    return true;
}

static int64_t disconnect_selected(struct call *call, const struct selection *wanted) {
    int64_t count = 0;
    LIST_FOR_EACH(link, &admin_of(call)->sessions->clients) {
        struct session *session = CONTAINER_OF(link, struct session, link);
        if (!is_selected(wanted, session)) continue;
        session_disconnect(session, call->session);
        count++;
    }
    return count;
}

static void cmd_kill(struct call *call) {
    if (call->argc == 3) {
        if (disconnect_selected(call, &(struct selection){ANY_TYPE, .address = call->argv[2]}))
            reply_ok(call->reply);
        else
            reply_error(call->reply, "ERR No such client");
        return;
    }
    if (call->argc % 2 != 0) {
        call_fail_syntax(call);
        return;
    }
    struct selection wanted = {ANY_TYPE, .spared = call->session};
    for (size_t i = 2; i < call->argc; i += 2)
        if (!parse_filter(call, call->argv[i], call->argv[i + 1], &wanted)) return;
    reply_integer(call->reply, disconnect_selected(call, &wanted));
}

static bool is_listed(uint64_t id, const int64_t *ids, size_t count) {
    for (size_t i = 0; i < count; i++)
        if ((uint64_t)ids[i] == id) return true;
    return count == 0;
}

static void cmd_list(struct call *call) {
    enum { MOST_IDS = 1024 };
    struct selection wanted = {.type = ANY_TYPE};
    int64_t ids[MOST_IDS];
    size_t id_count = 0;
    if (call->argc == 4 && slice_is(call->argv[2], "type")) {
        if (!parse_type(call, call->argv[3], &wanted.type)) return;
    } else if (call->argc > 3 && slice_is(call->argv[2], "id")) {
        for (; id_count < call->argc - 3; id_count++) {
            if (id_count < MOST_IDS && slice_to_integer(call->argv[3 + id_count], &ids[id_count]))
                continue;
            reply_error(call->reply, "ERR Invalid client ID, or more than %d of them", MOST_IDS);
            return;
        }
    } else if (call->argc > 2) {
        call_fail_syntax(call);
        return;
    }
    struct buffer text = EMPTY_BUFFER;
    LIST_FOR_EACH(link, &admin_of(call)->sessions->clients) {
        const struct session *session = CONTAINER_OF(link, struct session, link);
        if (!is_selected(&wanted, session) || !is_listed(session->id, ids, id_count)) continue;
        session_describe(session, &text);
        buffer_append(&text, "\n", 1);
    }
    call_finish_buffer(call, &text, reply_text);
}

static void cmd_info(struct call *call) {
    struct buffer text = EMPTY_BUFFER;
    session_describe(call->session, &text);
    buffer_append(&text, "\n", 1);
    call_finish_buffer(call, &text, reply_text);
}

static void cmd_id(struct call *call) {
    reply_integer(call->reply, (int64_t)call->session->id);
}

static void cmd_getname(struct call *call) {
    if (call->session->name)
        reply_string(call->reply, call->session->name);
    else
        reply_null(call->reply);
}

static void label_with(struct call *call, const char *what, char **label, struct slice text) {
    if (client_check_label(call, what, text) && client_set_label(call, label, text))
        reply_ok(call->reply);
}

static void cmd_setname(struct call *call) {
    label_with(call, "Client names", &call->session->name, call->argv[2]);
}

static void cmd_setinfo(struct call *call) {
    if (slice_is(call->argv[2], "lib-name"))
        label_with(call, "lib-name", &call->session->lib_name, call->argv[3]);
    else if (slice_is(call->argv[2], "lib-ver"))
        label_with(call, "lib-ver", &call->session->lib_version, call->argv[3]);
    else
        reply_error(call->reply, "ERR Unrecognized option '%.*s'", SLICE_PRINTF(call->argv[2]));
}

static void cmd_reply(struct call *call) {
    unsigned *flags = &call->session->flags;
    if (slice_is(call->argv[2], "on")) {
        *flags &= ~(unsigned)(SESSION_SILENT | SESSION_SKIP_NEXT);
        reply_ok(call->reply);
    } else if (slice_is(call->argv[2], "off")) {
        *flags |= SESSION_SILENT;
    } else if (slice_is(call->argv[2], "skip")) {
        *flags |= SESSION_SKIP_NEXT;
    } else {
        call_fail_syntax(call);
    }
}

static void cmd_capa(struct call *call) {
    reply_ok(call->reply);
}

static void cmd_unused_switch(struct call *call) {
    if (slice_is(call->argv[2], "on") || slice_is(call->argv[2], "off"))
        reply_ok(call->reply);
    else
        call_fail_syntax(call);
}

static void cmd_no_touch(struct call *call) {
    if (slice_is(call->argv[2], "on")) call->session->flags |= SESSION_NO_TOUCH;
    if (slice_is(call->argv[2], "off")) call->session->flags &= ~(unsigned)SESSION_NO_TOUCH;
    cmd_unused_switch(call);
}

static const struct command commands[] = {
    {"client|id", cmd_id, 2, 2, CMD_NO_SCRIPT, .summary = "Gives this connection's number."},
    {"client|getname", cmd_getname, 2, 2, CMD_NO_SCRIPT,
     .summary = "Gives this connection's name."},
    {"client|setname", cmd_setname, 3, 3, CMD_NO_SCRIPT, .syntax = "connection-name",
     .summary = "Names this connection."},
    {"client|setinfo", cmd_setinfo, 4, 4, CMD_NO_SCRIPT,
     .syntax = "<LIB-NAME libname | LIB-VER libver>",
     .summary = "Records the client library's name or version."},
    {"client|capa", cmd_capa, 3, 0, CMD_NO_SCRIPT, .syntax = "capability [capability ...]",
     .summary = "Declares what the client can handle. The server makes no use of it."},
    {"client|no-evict", cmd_unused_switch, 3, 3, OPERATOR_ONLY, .syntax = "<ON | OFF>",
     .summary = "Has no effect: the limits on buffers hold for every client."},
    {"client|no-touch", cmd_no_touch, 3, 3, CMD_NO_SCRIPT, .syntax = "<ON | OFF>",
     .summary = "Keeps this connection's commands from counting as uses of keys."},
    {"client|info", cmd_info, 2, 2, CMD_NO_SCRIPT, .summary = "Describes this connection."},
    {"client|list", cmd_list, 2, 0, OPERATOR_ONLY,
     .syntax = "[TYPE <NORMAL | MASTER | REPLICA | PUBSUB> | ID client-id [client-id ...]]",
     .summary = "Describes the connections."},
    {"client|kill", cmd_kill, 3, 0, OPERATOR_ONLY,
     .syntax = "[ID client-id] [TYPE <NORMAL | MASTER | REPLICA | PUBSUB>] [USER username] "
               "[ADDR ip:port] [LADDR ip:port] [SKIPME <YES | NO>] [MAXAGE seconds]",
     .summary = "Closes the connections that match every filter."},
    {"client|reply", cmd_reply, 3, 3, CMD_NO_SCRIPT | CMD_NO_MULTI, .syntax = "<ON | OFF | SKIP>",
     .summary = "Turns replies on or off, or skips the next one."},
    {0},
};

const struct command_family client_commands = {"connection", commands};
