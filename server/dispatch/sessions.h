/* server/dispatch/sessions.h: opens and closes sessions, and lists those of clients.
 *
 * The caller owns a session's memory, and keeps it in place from sessions_open until
 * sessions_close. Only the loop's thread may call these. */
#pragma once

#include "server/access/acl.h"
#include "server/dispatch/command.h"

/* Anyone may read `clients` and `count`. */
struct sessions {
    struct list clients; /* Of session.link, oldest first. */
    size_t count;
    uint64_t last_id;
    const struct settings *settings;
    struct keyspace *keyspace;
    struct acl *acl;
};

/* Everything passed must outlive the last session. */
void sessions_init(struct sessions *sessions, const struct settings *settings,
                   struct keyspace *keyspace, struct acl *acl);

/* `session` is overwritten. Without a host it is internal: it is not listed, its calls are never
 * deferred, and its owner empties its reply. */
void sessions_open(struct sessions *sessions, struct session *session,
                   const struct session_host *host);
/* Tells the session's observers, and frees all that it holds. */
void sessions_close(struct sessions *sessions, struct session *session);

/* Appends its line of CLIENT LIST, with no line end. */
void session_describe(const struct session *session, struct buffer *out);
/* Closes it at once, or after its reply if it is `caller`, which may be NULL. */
void session_disconnect(struct session *session, const struct session *caller);
