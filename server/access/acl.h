/* server/access/acl.h: users, and what each may do. This folder knows no session, and of commands
 * only their numbers; dispatch/permission.h applies it to calls. */
#pragma once

#include "server/access/rules.h"

struct acl;
struct acl_user;

/* With only a default user, who may do anything. `settings` must outlive it.
 * NULL without memory. */
struct acl *acl_create(const struct settings *settings, struct acl_vocabulary vocabulary);
void acl_destroy(struct acl *acl); /* Accepts NULL. */

/* Told of a user that is about to be freed, so that nothing goes on pointing to it. */
typedef void acl_farewell(void *context, const struct acl_user *user);

/* Replaces all users by those of requirepass, the `user` lines or the aclfile, or changes nothing.
 * Users who stay keep their address. Every command must have been registered.
 * `farewell` may be NULL. */
bool acl_load(struct acl *acl, acl_farewell *farewell, void *context, struct error *error);

/* Who a new connection is: the default user, or NULL if it has to authenticate first. */
struct acl_user *acl_initial_user(struct acl *acl);
/* NULL unless there is such a user, who is on and has this password. */
struct acl_user *acl_log_in(struct acl *acl, struct slice name, struct slice password);
