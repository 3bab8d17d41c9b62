#include "server/config/config.h"
#include "server/access/users.h"
#include "server/base/glob.h"
#include "server/base/log.h"
#include "server/base/memory.h"
#include "server/commands/admin.h"
#include "server/commands/families.h"
#include "server/config/setting.h"
#include "server/config/text.h"
#include "server/dispatch/metrics.h"

static bool is_asked_for(const struct call *call, const char *name) {
    for (size_t i = 2; name && i < call->argc; i++)
        if (glob_match(call->argv[i], slice_of(name), true)) return true;
    return false;
}

static void cmd_get(struct call *call) {
    enum { MOST_PATTERNS = 256 };
    if (call->argc - 2 > MOST_PATTERNS) {
        reply_error(call->reply, "ERR CONFIG GET takes at most %d patterns", MOST_PATTERNS);
        return;
    }
    for (size_t i = 2; i < call->argc; i++)
        if (!call_pattern(call, i)) return;
    const char *names[2 * SETTINGS_MAX];
    size_t count = 0;
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++) {
        if (row->flags & SETTING_HIDDEN) continue;
        if (is_asked_for(call, row->name)) names[count++] = row->name;
        if (is_asked_for(call, row->alias)) names[count++] = row->alias;
    }
    reply_map(call->reply, count);
    for (size_t i = 0; i < count; i++) {
        const struct setting *row = setting_find(slice_of(names[i]));
        struct buffer value = EMPTY_BUFFER;
        row->type->show(row, setting_field(row, call->settings), &value);
        reply_string(call->reply, names[i]);
        call_finish_buffer(call, &value, reply_bulk);
    }
}

/* Naming requirepass resets the default user's passwords, even if its value is the same. */
static bool follow_requirepass(struct call *call, struct error *error) {
    for (size_t i = 2; i < call->argc; i += 2) {
        if (!slice_is(call->argv[i], "requirepass")) continue;
        if (!acl_rules_require(&admin_of(call)->acl->default_user->rules, call->argv[i + 1]))
            return error_set(error, "out of memory; set requirepass again");
        permission_review(admin_of(call)->sessions, call->session);
    }
    return true;
}

static void cmd_set(struct call *call) {
    struct error error;
    if (call->argc % 2 != 0)
        call_fail_syntax(call);
    else if (config_change(admin_of(call)->config, call->argv + 2, call->argc / 2 - 1, &error) &&
             follow_requirepass(call, &error))
        reply_ok(call->reply);
    else
        reply_error(call->reply, "ERR %s", error.text);
}

/* The saved lines stay as they were typed for as long as they describe the users. */
static bool list_users(const struct call *call, const struct settings *saved,
                       struct word_list *out) {
    if (*call->settings->aclfile) return true;
    if (!acl_users_match(admin_of(call)->acl, saved))
        return acl_user_lines(admin_of(call)->acl, out);
    for (size_t i = 0; i < saved->user.count; i++)
        if (!word_list_add(out, slice_of(saved->user.words[i]))) return false;
    return true;
}

static bool rewrite(struct call *call, struct error *error) {
    struct config *saved = config_read_saved(admin_of(call)->config, error);
    if (!saved) return false;
    struct word_list users = {0};
    bool done =
        list_users(call, config_settings(saved), &users) || error_set(error, "out of memory");
    config_store_users(admin_of(call)->config, users);
    done = done && config_rewrite(admin_of(call)->config, saved, error);
    config_destroy(saved);
    return done;
}

static void cmd_rewrite(struct call *call) {
    struct error error;
    if (!*config_path(admin_of(call)->config)) {
        reply_error(call->reply, "ERR The server is running without a config file");
    } else if (rewrite(call, &error)) {
        log_write(LOG_NOTICE, "Rewrote %s", config_path(admin_of(call)->config));
        reply_ok(call->reply);
    } else {
        log_write(LOG_WARNING, "CONFIG REWRITE failed: %s", error.text);
        reply_error(call->reply, "ERR Rewriting config file: %s", error.text);
    }
}

static void cmd_resetstat(struct call *call) {
    const struct admin *admin = admin_of(call);
    for (size_t id = 0; id < admin->registry->command_count; id++)
        admin->registry->commands[id].stats = (struct command_stats){0};
    *keyspace_stats(call->keyspace) = (struct keyspace_stats){0};
    memset(admin->acl->log.denials, 0, sizeof admin->acl->log.denials);
    metrics_reset_counters(admin->metrics);
    reply_ok(call->reply);
}

static const struct command commands[] = {
    {"config|get", cmd_get, 3, 0, OPERATOR_ONLY, .syntax = "parameter [parameter ...]",
     .summary = "Gives the settings whose names match."},
    {"config|set", cmd_set, 4, 0, OPERATOR_ONLY | CMD_SECRET,
     .syntax = "parameter value [parameter value ...]",
     .summary = "Changes settings: all of them, or none."},
    {"config|rewrite", cmd_rewrite, 2, 2, OPERATOR_ONLY,
     .summary = "Brings the settings file up to date."},
    {"config|resetstat", cmd_resetstat, 2, 2, OPERATOR_ONLY,
     .summary = "Zeroes the counters of commands, errors, traffic and keys."},
    {0},
};

const struct command_family config_commands = {"server", commands};
