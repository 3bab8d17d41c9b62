#include "server/access/users.h"
#include "server/base/memory.h"
#include "server/base/random.h"
#include "server/commands/admin.h"
#include "server/commands/families.h"
#include "server/dispatch/categories.h"

static struct acl_users *users_of(const struct call *call) {
    return &admin_of(call)->acl->users;
}

static bool apply_rules(struct call *call, struct acl_rules *rules) {
    for (size_t i = 3; i < call->argc; i++) {
        const char *cause = acl_rules_apply(rules, &admin_of(call)->acl->vocabulary, call->argv[i]);
        if (!cause) continue;
        if (acl_rule_is_safe_to_show(call->argv[i]))
            reply_error(call->reply, "ERR Error in ACL SETUSER modifier '%.*s': %s",
                        SLICE_PRINTF(call->argv[i]), cause);
        else
            reply_error(call->reply, "ERR Error in ACL SETUSER modifier %zu: %s", i - 2, cause);
        return false;
    }
    return true;
}

/* Leaves the former rules in `rules`. */
static void give_rules(struct call *call, struct acl_user *user, struct acl_rules *rules) {
    struct error error;
    if (!user && !(user = acl_users_add(users_of(call), call->argv[2], &error))) {
        reply_error(call->reply, "ERR %s", error.text);
        return;
    }
    struct acl_rules old = user->rules;
    user->rules = *rules;
    *rules = old;
    permission_review(admin_of(call)->sessions, call->session);
    reply_ok(call->reply);
}

static void cmd_setuser(struct call *call) {
    enum { MOST_RULES = 4096 };
    struct acl_user *user = acl_users_find(users_of(call), call->argv[2]);
    struct acl_rules rules = {0};
    if (call->argc - 3 > MOST_RULES)
        reply_error(call->reply, "ERR ACL SETUSER takes at most %d rules", MOST_RULES);
    else if (user && !acl_rules_copy(&user->rules, &rules))
        call_fail_memory(call);
    else if (apply_rules(call, &rules))
        give_rules(call, user, &rules);
    acl_rules_release(&rules);
}

static void cmd_getuser(struct call *call) {
    const struct acl_user *user = acl_users_find(users_of(call), call->argv[2]);
    if (user)
        acl_rules_reply(&user->rules, call->reply);
    else
        reply_null(call->reply);
}

static void disconnect_user(void *context, const struct acl_user *user) {
    const struct call *call = context;
    permission_withdraw(admin_of(call)->sessions, user, call->session);
}

static void cmd_deluser(struct call *call) {
    for (size_t i = 2; i < call->argc; i++) {
        if (!slice_equals(call->argv[i], SLICE("default"))) continue;
        reply_error(call->reply, "ERR The 'default' user cannot be removed");
        return;
    }
    int64_t deleted = 0;
    for (size_t i = 2; i < call->argc; i++) {
        struct acl_user *user = acl_users_find(users_of(call), call->argv[i]);
        if (!user) continue;
        disconnect_user(call, user);
        acl_users_remove(users_of(call), user);
        deleted++;
    }
    reply_integer(call->reply, deleted);
}

static void cmd_users(struct call *call) {
    reply_array(call->reply, users_of(call)->by_name.count);
    LIST_FOR_EACH(link, &users_of(call)->all)
        reply_string(call->reply, CONTAINER_OF(link, struct acl_user, link)->name);
}

static void cmd_list(struct call *call) {
    reply_array(call->reply, users_of(call)->by_name.count);
    LIST_FOR_EACH(link, &users_of(call)->all) {
        struct buffer line = EMPTY_BUFFER;
        buffer_printf(&line, "user ");
        acl_write_user(CONTAINER_OF(link, struct acl_user, link), &line);
        call_finish_buffer(call, &line, reply_bulk);
    }
}

static void cmd_whoami(struct call *call) {
    if (call->session->user)
        reply_string(call->reply, call->session->user->name);
    else
        reply_null(call->reply);
}

static void cmd_cat(struct call *call) {
    if (call->argc == 2) {
        reply_array(call->reply, category_count);
        for (size_t i = 0; i < category_count; i++) reply_string(call->reply, categories[i].name);
        return;
    }
    const struct category *category = category_find(call->argv[2]);
    if (!category) {
        reply_error(call->reply, "ERR Unknown category '%.*s'", SLICE_PRINTF(call->argv[2]));
        return;
    }
    size_t start = call->reply->out.len, count = 0;
    for (size_t id = 0; id < admin_of(call)->registry->command_count; id++) {
        const struct command_entry *command = &admin_of(call)->registry->commands[id];
        if (!category_holds(category, command)) continue;
        reply_string(call->reply, command->row.name);
        count++;
    }
    reply_array_at(call->reply, start, count);
}

static void cmd_genpass(struct call *call) {
    enum { MOST_BITS = 4096 };
    int64_t bits = 256;
    if (call->argc == 3 && !call_integer(call, 2, &bits)) return;
    if (bits < 1 || bits > MOST_BITS) {
        reply_error(call->reply, "ERR ACL GENPASS argument must be the number of bits for the "
                                 "output password, a positive number up to 4096");
        return;
    }
    char password[MOST_BITS / 4 + 1];
    random_hex(password, ((size_t)bits + 3) / 4);
    reply_string(call->reply, password);
}

static void reply_verdict(struct call *call, const char *user, struct acl_denial denial) {
    if (denial.reason == ACL_ALLOWED) {
        reply_ok(call->reply);
        return;
    }
    struct buffer text = EMPTY_BUFFER;
    buffer_printf(&text, "User %s has no permissions to %s the '%.*s' %s", user,
                  denial.reason == ACL_DENIED_COMMAND ? "run" : "access",
                  SLICE_PRINTF(denial.object), acl_reason_names[denial.reason]);
    call_finish_buffer(call, &text, reply_bulk);
}

static void cmd_dryrun(struct call *call) {
    const struct slice *argv = call->argv + 3;
    size_t argc = call->argc - 3;
    const struct acl_user *user = acl_users_find(users_of(call), call->argv[2]);
    const struct command_entry *command = registry_resolve(admin_of(call)->registry, argv, argc);
    if (!user)
        reply_error(call->reply, "ERR User '%.*s' not found", SLICE_PRINTF(call->argv[2]));
    else if (!command)
        reply_error(call->reply, "ERR Command '%.*s' not found", SLICE_PRINTF(argv[0]));
    else if (!command_takes(&command->row, argc))
        reply_error(call->reply, "ERR wrong number of arguments for '%s' command",
                    command->row.name);
    else
        reply_verdict(call, user->name, permission_check(user, command, argv, argc));
}

static void cmd_log(struct call *call) {
    struct acl_log *log = &admin_of(call)->acl->log;
    int64_t count = 10;
    if (call->argc == 3 && slice_is(call->argv[2], "reset")) {
        acl_log_trim(log, 0);
        reply_ok(call->reply);
    } else if (call->argc == 2 || call_integer(call, 2, &count)) {
        acl_log_reply(log, count < 0 ? 0 : (size_t)count, call->reply);
    }
}

static bool reload_users(struct call *call, struct error *error) {
    if (!acl_load(admin_of(call)->acl, disconnect_user, call, error)) return false;
    permission_review(admin_of(call)->sessions, call->session);
    return true;
}

enum { LOADING, SAVING };

static void cmd_file(struct call *call) {
    struct error error;
    if (!*call->settings->aclfile)
        reply_error(call->reply, "ERR This instance is not configured to use an ACL file. CONFIG "
                                 "REWRITE stores users in the settings file.");
    else if (call->command->variant == SAVING ? acl_save(admin_of(call)->acl, &error)
                                              : reload_users(call, &error))
        reply_ok(call->reply);
    else
        reply_error(call->reply, "ERR %s", error.text);
}

static const struct command commands[] = {
    {"acl|setuser", cmd_setuser, 3, 0, OPERATOR_ONLY | CMD_SECRET,
     .syntax = "username [rule [rule ...]]", .summary = "Creates a user or changes its rules."},
    {"acl|getuser", cmd_getuser, 3, 3, OPERATOR_ONLY, .syntax = "username",
     .summary = "Describes a user."},
    {"acl|deluser", cmd_deluser, 3, 0, OPERATOR_ONLY, .syntax = "username [username ...]",
     .summary = "Deletes users and closes their connections."},
    {"acl|users", cmd_users, 2, 2, OPERATOR_ONLY, .summary = "Lists the users' names."},
    {"acl|list", cmd_list, 2, 2, OPERATOR_ONLY, .summary = "Lists the users with their rules."},
    {"acl|whoami", cmd_whoami, 2, 2, CMD_NO_SCRIPT, .summary = "Names this connection's user."},
    {"acl|cat", cmd_cat, 2, 3, CMD_NO_SCRIPT, .syntax = "[category]",
     .summary = "Lists the categories, or the commands of one."},
    {"acl|genpass", cmd_genpass, 2, 3, CMD_NO_SCRIPT, .syntax = "[bits]",
     .summary = "Makes a random password."},
    {"acl|dryrun", cmd_dryrun, 4, 0, OPERATOR_ONLY | CMD_SECRET,
     .syntax = "username command [arg [arg ...]]",
     .summary = "Says whether a user may run a command, without running it."},
    {"acl|log", cmd_log, 2, 3, OPERATOR_ONLY, .syntax = "[count | RESET]",
     .summary = "Lists recent refusals."},
    {"acl|load", cmd_file, 2, 2, OPERATOR_ONLY, .variant = LOADING,
     .summary = "Replaces the users by those of the ACL file."},
    {"acl|save", cmd_file, 2, 2, OPERATOR_ONLY, .variant = SAVING,
     .summary = "Writes the users to the ACL file."},
    {0},
};

const struct command_family acl_commands = {"server", commands};
