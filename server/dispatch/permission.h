/* server/dispatch/permission.h: applies the users' rules to calls and sessions.
 *
 * Nothing that is passed is kept, except where a comment says so. Only the loop's thread may
 * call these. */
#pragma once

#include "server/access/users.h"
#include "server/dispatch/registry.h"
#include "server/dispatch/sessions.h"

/* For acl_create. The registry must outlive it. */
struct acl_vocabulary permission_vocabulary(struct registry *registry);

/* Logs the session in, or replies WRONGPASS. */
bool permission_log_in(struct acl *acl, struct call *call, struct slice name,
                       struct slice password);

/* What stops `user` from sending this request; `reason` is ACL_ALLOWED if nothing does. */
struct acl_denial permission_check(const struct acl_user *user, const struct command_entry *command,
                                   const struct slice *argv, size_t argc);
/* Checks the call for its session's user. If that says no,
 * it logs the denial and replies NOPERM. */
bool permission_granted(struct acl *acl, struct call *call);

/* Closes the connections of a user who is being deleted; that of `caller` after its reply. */
void permission_withdraw(struct sessions *sessions, const struct acl_user *user,
                         const struct session *caller);
/* After any change of rules: closes subscribers to channels that they have lost, and lets in those
 * who wait for a password that is no longer needed. */
void permission_review(struct sessions *sessions, const struct session *caller);
