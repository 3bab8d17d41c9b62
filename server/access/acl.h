/* server/access/acl.h: users, and what each may do. */
#pragma once

#include "server/base/error.h"
#include "server/dispatch/command.h"

struct acl;
struct acl_user;

/* With only a default user, who may do anything. NULL without memory. */
struct acl *acl_create(void);
void acl_destroy(struct acl *acl); /* Accepts NULL. */
/* Applies requirepass, `user` lines and aclfile, once every command has been registered. */
bool acl_load(struct acl *acl, struct dispatcher *dispatcher, struct error *error);

/* Who a new connection is: the default user, or NULL if it has to authenticate first. */
struct acl_user *acl_initial_user(struct acl *acl);

/* Checks the command and its keys for call->session->user, and replies NOPERM if it says no.
 * Runs for every command, so it must be next to free for an unrestricted user. */
bool acl_permits(struct acl *acl, struct call *call, const struct command_entry *command);
