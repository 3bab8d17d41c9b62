/* server/access/users.h: the inside of acl.h, for the commands that show and change users. */
#pragma once

#include "server/access/acl.h"
#include "server/access/denial_log.h"
#include "server/access/rules.h"

enum { ACL_MAX_NAME = 256 };

/* Sessions point to it, so it stays in place for as long as it has its name. */
struct acl_user {
    struct table_node node;
    struct list link;
    struct acl_rules rules;
    char name[];
};

struct acl_users {
    struct table by_name;
    struct list all; /* Oldest first. */
};

struct acl {
    struct acl_users users;
    struct acl_user *default_user;
    struct acl_log log;
};

void acl_users_init(struct acl_users *users);
void acl_users_release(struct acl_users *users);
struct acl_user *acl_users_find(const struct acl_users *users, struct slice name);
/* A user who may do nothing, under a name that is new. NULL if the name is bad or memory short. */
struct acl_user *acl_users_add(struct acl_users *users, struct slice name, struct error *error);
void acl_users_remove(struct acl_users *users, struct acl_user *user);

/* Closes the user's connections too; that of `caller`, which may be NULL, after its reply. */
void acl_delete_user(struct dispatcher *dispatcher, struct acl_user *user,
                     const struct session *caller);
/* After any change of rules: closes subscribers to channels that they have lost, and lets in those
 * who wait for a password that is no longer needed. */
void acl_review_sessions(struct dispatcher *dispatcher, const struct session *caller);

/* Logs the session in, or replies WRONGPASS. */
bool acl_authenticate(struct call *call, struct slice name, struct slice password);
/* What stops `user` from sending this request; `reason` is ACL_ALLOWED if nothing does. */
struct acl_denial acl_check(const struct acl_user *user, const struct command_entry *command,
                            const struct slice *argv, size_t argc);

/* Replaces all users by those of the settings or their aclfile, or changes nothing. */
bool acl_reload(struct dispatcher *dispatcher, const struct session *caller, struct error *error);
/* Appends "name rule...". */
void acl_write_user(const struct acl_user *user, struct buffer *out);
/* Appends a line for each user, except a default user that requirepass alone describes. False
 * without memory. */
bool acl_user_lines(const struct dispatcher *dispatcher, struct word_list *out);
/* Whether the user lines of `saved`, with the present requirepass, give just the present users. */
bool acl_users_match(struct dispatcher *dispatcher, const struct settings *saved);
bool acl_save(const struct dispatcher *dispatcher, struct error *error);
