/* server/access/users.h: the inside of acl.h, for the commands that show and change users. */
#pragma once

#include "server/access/acl.h"
#include "server/access/denial_log.h"
#include "server/access/rules.h"
#include "server/base/table.h"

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
    const struct settings *settings;
    struct acl_vocabulary vocabulary;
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

/* Appends "name rule...". */
void acl_write_user(const struct acl_user *user, struct buffer *out);
/* Appends a line for each user, except a default user that requirepass alone describes. False
 * without memory. */
bool acl_user_lines(const struct acl *acl, struct word_list *out);
/* Whether the user lines of `saved`, with the present requirepass, give just the present users. */
bool acl_users_match(struct acl *acl, const struct settings *saved);
/* Replaces the aclfile in one step. */
bool acl_save(const struct acl *acl, struct error *error);
