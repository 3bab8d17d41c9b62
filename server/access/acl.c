#include "server/access/acl.h"

#include <ctype.h>

#include "server/access/users.h"
#include "server/base/memory.h"
#include "server/commands/clients/client.h"
#include "server/dispatch/categories.h"
#include "server/dispatch/pubsub.h"

void acl_users_init(struct acl_users *users) {
    table_init(&users->by_name, offsetof(struct acl_user, name));
    list_init(&users->all);
}

void acl_users_release(struct acl_users *users) {
    LIST_FOR_EACH(link, &users->all)
        acl_users_remove(users, CONTAINER_OF(link, struct acl_user, link));
    table_release(&users->by_name);
}

struct acl_user *acl_users_find(const struct acl_users *users, struct slice name) {
    return (struct acl_user *)table_find(&users->by_name, name);
}

static bool check_name(struct slice name, struct error *error) {
    if (name.len == 0 || name.len > ACL_MAX_NAME)
        return error_set(error, "Usernames must have from 1 to %d bytes", ACL_MAX_NAME);
    for (size_t i = 0; i < name.len; i++)
        if (name.data[i] == ' ' || iscntrl((unsigned char)name.data[i]))
            return error_set(error, "Usernames can't contain spaces or null characters");
    return true;
}

struct acl_user *acl_users_add(struct acl_users *users, struct slice name, struct error *error) {
    if (!check_name(name, error)) return NULL;
    struct acl_user *user = memory_allocate(sizeof *user + name.len + 1);
    if (!user) {
        error_set(error, "out of memory");
        return NULL;
    }
    table_insert(&users->by_name, &user->node, name);
    list_append(&users->all, &user->link);
    return user;
}

void acl_users_remove(struct acl_users *users, struct acl_user *user) {
    table_remove(&users->by_name, &user->node);
    list_remove(&user->link);
    acl_rules_release(&user->rules);
    memory_free(user);
}

struct acl *acl_create(void) {
    struct acl *acl = memory_allocate(sizeof *acl);
    if (!acl) return NULL;
    acl_users_init(&acl->users);
    acl_log_init(&acl->log);
    acl->default_user = acl_users_add(&acl->users, SLICE("default"), &(struct error){0});
    if (!acl->default_user) {
        acl_destroy(acl);
        return NULL;
    }
    acl->default_user->rules = acl_rules_open();
    return acl;
}

void acl_destroy(struct acl *acl) {
    if (!acl) return;
    acl_users_release(&acl->users);
    acl_log_trim(&acl->log, 0);
    memory_free(acl);
}

struct acl_user *acl_initial_user(struct acl *acl) {
    const struct acl_rules *rules = &acl->default_user->rules;
    return rules->enabled && rules->nopass ? acl->default_user : NULL;
}

void acl_delete_user(struct dispatcher *dispatcher, struct acl_user *user,
                     const struct session *caller) {
    LIST_FOR_EACH(link, &dispatcher->sessions) {
        struct session *session = CONTAINER_OF(link, struct session, link);
        if (session->user != user) continue;
        session->user = NULL;
        client_disconnect(session, caller);
    }
    acl_users_remove(&dispatcher->acl->users, user);
}

static bool may_subscribe(const void *rules, struct slice name, enum topic_kind kind) {
    return acl_rules_allow_channel(rules, name, kind == TOPIC_PATTERN);
}

void acl_review_sessions(struct dispatcher *dispatcher, const struct session *caller) {
    LIST_FOR_EACH(link, &dispatcher->sessions) {
        struct session *session = CONTAINER_OF(link, struct session, link);
        if (session->flags & (SESSION_CLOSING | SESSION_KILLED)) continue;
        if (!session->user)
            session->user = acl_initial_user(dispatcher->acl);
        else if (!pubsub_all_pass(session, may_subscribe, &session->user->rules))
            client_disconnect(session, caller);
    }
}

bool acl_authenticate(struct call *call, struct slice name, struct slice password) {
    /* An unknown user costs the same hashing as a known one. */
    static const struct acl_rules nobody = {.password_count = 1};
    struct acl *acl = call->dispatcher->acl;
    struct acl_user *user = acl_users_find(&acl->users, name);
    if (acl_rules_accept(user ? &user->rules : &nobody, password)) {
        call->session->user = user;
        return true;
    }
    acl_log_add(&acl->log, call, (struct acl_denial){ACL_DENIED_AUTH, SLICE("AUTH")}, name);
    reply_error(call->reply, "WRONGPASS invalid username-password pair or user is disabled.");
    return false;
}

static struct acl_denial check_channels(const struct acl_rules *rules, const char *command,
                                        const struct slice *argv, size_t argc) {
    bool of_patterns = strcmp(command, "psubscribe") == 0;
    size_t end = 0;
    if (strcmp(command, "publish") == 0) end = 2;
    if (of_patterns || strcmp(command, "subscribe") == 0) end = argc;
    for (size_t i = 1; i < end; i++)
        if (!acl_rules_allow_channel(rules, argv[i], of_patterns))
            return (struct acl_denial){ACL_DENIED_CHANNEL, argv[i]};
    return (struct acl_denial){.reason = ACL_ALLOWED};
}

struct acl_denial acl_check(const struct acl_user *user, const struct command_entry *command,
                            const struct slice *argv, size_t argc) {
    const struct acl_rules *rules = &user->rules;
    if (!rules->allowed[command->id] && !(command->row.flags & CMD_NO_AUTH))
        return (struct acl_denial){ACL_DENIED_COMMAND, slice_of(command->row.name)};
    struct key_range keys = command_key_range(&command->row, argv, argc);
    if (keys.first == keys.end) return check_channels(rules, command->row.name, argv, argc);
    for (size_t i = keys.first; !rules->all_keys && i < keys.end; i += keys.step) {
        unsigned access = command_key_access(command, argv, argc, i == keys.first);
        if (!acl_rules_allow_key(rules, argv[i], access))
            return (struct acl_denial){ACL_DENIED_KEY, argv[i]};
    }
    return (struct acl_denial){.reason = ACL_ALLOWED};
}

bool acl_permits(struct acl *acl, struct call *call, const struct command_entry *command) {
    const struct acl_user *user = call->session->user;
    if (acl_rules_allow_everything(&user->rules)) return true;
    struct acl_denial denial = acl_check(user, command, call->argv, call->argc);
    if (denial.reason == ACL_ALLOWED) return true;
    acl_log_add(&acl->log, call, denial, slice_of(user->name));
    const char *code = call->origin & CALL_IN_SCRIPT ? "ERR ACL failure in script:" : "NOPERM";
    if (denial.reason == ACL_DENIED_COMMAND)
        reply_error(call->reply, "%s User %s has no permissions to run the '%s' command", code,
                    user->name, command->row.name);
    else
        reply_error(call->reply, "%s No permissions to access a %s", code,
                    acl_reason_names[denial.reason]);
    return false;
}
