/* CLIENT TRACKING and its relatives. */
#include "server/commands/admin.h"
#include "server/commands/families.h"

struct tracking_request {
    bool broadcast, opt_in, opt_out, no_loop;
    struct session *redirect;
    struct slice prefixes[TRACKING_MAX_PREFIXES];
    size_t prefix_count;
};

static bool refuse(struct call *call, const char *why) {
    reply_error(call->reply, "ERR %s", why);
    return false;
}

static bool parse_redirect(struct call *call, size_t index, struct tracking_request *out) {
    int64_t id;
    if (out->redirect) return refuse(call, "A client can only redirect to a single other client");
    if (!call_integer(call, index, &id)) return false;
    LIST_FOR_EACH(link, &admin_of(call)->sessions->clients) {
        struct session *session = CONTAINER_OF(link, struct session, link);
        if (session->id == (uint64_t)id) out->redirect = session;
    }
    return out->redirect || refuse(call, "The client ID you want redirect to does not exist");
}

static bool parse_prefix(struct call *call, struct slice prefix, struct tracking_request *out) {
    if (out->prefix_count < TRACKING_MAX_PREFIXES && prefix.len <= TRACKING_MAX_PREFIX) {
        out->prefixes[out->prefix_count++] = prefix;
        return true;
    }
    reply_error(call->reply, "ERR A client can have at most %d prefixes of %d bytes",
                TRACKING_MAX_PREFIXES, TRACKING_MAX_PREFIX);
    return false;
}

static bool parse_options(struct call *call, struct tracking_request *out) {
    for (size_t i = 3; i < call->argc; i++) {
        struct slice option = call->argv[i];
        bool has_value = i + 1 < call->argc;
        if (slice_is(option, "redirect") && has_value) {
            if (!parse_redirect(call, ++i, out)) return false;
        } else if (slice_is(option, "prefix") && has_value) {
            if (!parse_prefix(call, call->argv[++i], out)) return false;
        } else if (slice_is(option, "bcast")) {
            out->broadcast = true;
        } else if (slice_is(option, "optin")) {
            out->opt_in = true;
        } else if (slice_is(option, "optout")) {
            out->opt_out = true;
        } else if (slice_is(option, "noloop")) {
            out->no_loop = true;
        } else {
            return refuse(call, "syntax error");
        }
    }
    return true;
}

static bool check_mode(struct call *call, const struct tracking_request *request) {
    const struct tracker *present = call->session->tracker;
    if (request->prefix_count > 0 && !request->broadcast)
        return refuse(call, "PREFIX option requires BCAST mode to be enabled");
    if (present && (present->mode == TRACK_BROADCAST) != request->broadcast)
        return refuse(call, "You can't switch BCAST mode on/off before disabling tracking for this "
                            "client, and then re-enabling it with a different mode.");
    if (request->broadcast && (request->opt_in || request->opt_out))
        return refuse(call, "OPTIN and OPTOUT are not compatible with BCAST");
    if (request->opt_in && request->opt_out)
        return refuse(call, "You can't specify both OPTIN mode and OPTOUT mode");
    if (present && ((request->opt_in && present->mode == TRACK_OPT_OUT) ||
                    (request->opt_out && present->mode == TRACK_OPT_IN)))
        return refuse(call, "You can't switch OPTIN/OPTOUT mode before disabling tracking for this "
                            "client, and then re-enabling it with a different mode.");
    return true;
}

static bool check_apart(struct call *call, struct slice prefix, struct slice other,
                        const char *which) {
    if (memcmp(prefix.data, other.data, prefix.len < other.len ? prefix.len : other.len) != 0)
        return true;
    reply_error(call->reply,
                "ERR Prefix '%.*s' overlaps with %s prefix '%.*s'. Prefixes for a single client "
                "must not overlap.",
                SLICE_PRINTF(prefix), which, SLICE_PRINTF(other));
    return false;
}

static struct decoder prefixes_of(const struct tracker *tracker) {
    return decoder_of(tracker ? buffer_slice(&tracker->prefixes) : SLICE(""));
}

static bool check_prefixes(struct call *call, const struct tracking_request *request) {
    size_t count = request->prefix_count;
    for (struct decoder in = prefixes_of(call->session->tracker); in.left > 0; count++) {
        struct slice present = decode_sized(&in);
        for (size_t i = 0; i < request->prefix_count; i++)
            if (!check_apart(call, request->prefixes[i], present, "an existing")) return false;
    }
    for (size_t i = 0; i < request->prefix_count; i++)
        for (size_t later = i + 1; later < request->prefix_count; later++)
            if (!check_apart(call, request->prefixes[i], request->prefixes[later],
                             "another provided"))
                return false;
    return count <= TRACKING_MAX_PREFIXES || refuse(call, "This client has too many prefixes");
}

static void start(struct call *call, const struct tracking_request *request) {
    enum tracking_mode mode = request->broadcast ? TRACK_BROADCAST
                              : request->opt_in  ? TRACK_OPT_IN
                              : request->opt_out ? TRACK_OPT_OUT
                                                 : TRACK_ALL;
    struct tracker *tracker =
        tracking_start(admin_of(call)->tracking, call->session, mode, request->redirect);
    for (size_t i = 0; tracker && i < request->prefix_count; i++)
        buffer_append_sized(&tracker->prefixes, request->prefixes[i]);
    if (!tracker || tracker->prefixes.failed) {
        tracking_stop(call->session);
        call_fail_memory(call);
        return;
    }
    tracker->no_loop = request->no_loop;
    reply_ok(call->reply);
}

static void cmd_tracking(struct call *call) {
    struct tracking_request request = {0};
    if (!parse_options(call, &request)) return;
    if (slice_is(call->argv[2], "off")) {
        tracking_stop(call->session);
        reply_ok(call->reply);
    } else if (!slice_is(call->argv[2], "on")) {
        call_fail_syntax(call);
    } else if (check_mode(call, &request)) {
        /* With no prefix, a broadcast is of every key. */
        if (request.broadcast && request.prefix_count == 0 && !call->session->tracker)
            request.prefixes[request.prefix_count++] = SLICE("");
        if (check_prefixes(call, &request)) start(call, &request);
    }
}

static void cmd_caching(struct call *call) {
    struct tracker *tracker = call->session->tracker;
    bool yes = slice_is(call->argv[2], "yes");
    if (!tracker) {
        refuse(call, "CLIENT CACHING can be called only when the client is in tracking mode with "
                     "OPTIN or OPTOUT mode enabled");
    } else if (!yes && !slice_is(call->argv[2], "no")) {
        call_fail_syntax(call);
    } else if (tracker->mode != (yes ? TRACK_OPT_IN : TRACK_OPT_OUT)) {
        reply_error(call->reply,
                    "ERR CLIENT CACHING %s is only valid when tracking is enabled in %s mode.",
                    yes ? "YES" : "NO", yes ? "OPTIN" : "OPTOUT");
    } else {
        tracker->said_caching = true;
        reply_ok(call->reply);
    }
}

static void cmd_getredir(struct call *call) {
    const struct tracker *tracker = call->session->tracker;
    reply_integer(call->reply, tracker ? (int64_t)tracker->redirect_id : -1);
}

static void reply_flags(struct reply *reply, const struct tracker *tracker) {
    static const char *const modes[] = {NULL, "optin", "optout", "bcast"};
    const char *flags[5] = {tracker ? "on" : "off"};
    size_t count = 1;
    if (tracker && modes[tracker->mode]) flags[count++] = modes[tracker->mode];
    if (tracker && tracker->said_caching)
        flags[count++] = tracker->mode == TRACK_OPT_IN ? "caching-yes" : "caching-no";
    if (tracker && tracker->no_loop) flags[count++] = "noloop";
    if (tracker && tracker->redirect_id && !tracker->redirect) flags[count++] = "broken_redirect";
    reply_set(reply, count);
    for (size_t i = 0; i < count; i++) reply_string(reply, flags[i]);
}

static void cmd_trackinginfo(struct call *call) {
    reply_map(call->reply, 3);
    reply_string(call->reply, "flags");
    reply_flags(call->reply, call->session->tracker);
    reply_string(call->reply, "redirect");
    cmd_getredir(call);
    reply_string(call->reply, "prefixes");
    size_t start_at = call->reply->out.len, count = 0;
    for (struct decoder in = prefixes_of(call->session->tracker); in.left > 0; count++)
        reply_bulk(call->reply, decode_sized(&in));
    reply_array_at(call->reply, start_at, count);
}

static const struct command commands[] = {
    {"client|tracking", cmd_tracking, 3, 0, CMD_NO_SCRIPT,
     .syntax =
         "<ON | OFF> [REDIRECT client-id] [PREFIX prefix ...] [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
     .summary = "Has the server say when keys that this client has cached change."},
    {"client|caching", cmd_caching, 3, 3, CMD_NO_SCRIPT, .syntax = "<YES | NO>",
     .summary = "Says whether the next command's keys are to be tracked."},
    {"client|getredir", cmd_getredir, 2, 2, CMD_NO_SCRIPT,
     .summary = "Gives the client that gets this one's invalidations."},
    {"client|trackinginfo", cmd_trackinginfo, 2, 2, CMD_NO_SCRIPT,
     .summary = "Describes this connection's tracking."},
    {0},
};

const struct command_family tracking_commands = {"connection", commands};
