/* server/dispatch/pushes.h: output that is no reply: messages, invalidations and MONITOR's lines.
 *
 * A push can arise while its receiver is in the middle of a reply, as when a script publishes to
 * its own caller. It then waits in session.pushes, and follows that reply. */
#pragma once

#include "server/dispatch/metrics.h"

/* Both are borrowed. */
struct push_limits {
    const struct settings *settings;
    struct traffic_stats *traffic;
};

/* Where to write a push of about `size` bytes, which will be sent without more ado. `copies` says
 * how many others have just been sent the same, since small copies add up. NULL if the session is
 * closing, or has now been closed for holding too much output. */
struct reply *pushes_begin(const struct push_limits *limits, struct session *session, size_t size,
                           size_t copies);

/* For a session whose reply has just ended. */
static inline void pushes_flush(struct session *session) {
    struct buffer *waiting = &session->pushes.out;
    if (!waiting->data && !waiting->failed) return;
    if (waiting->data) buffer_append(&session->reply.out, waiting->data, waiting->len);
    session->reply.out.failed |= waiting->failed;
    buffer_release(waiting);
}

/* Whether a reply to the session is being made, by its own command or by a deferred one. An
 * invalidation must not overtake such a reply, which may hold the value that it is about. */
static inline bool pushes_must_wait(const struct session *session) {
    unsigned waits = SESSION_BLOCKED | SESSION_OPEN_ENDED;
    return (session->flags & SESSION_RUNNING) || (session->flags & waits) == SESSION_BLOCKED;
}
