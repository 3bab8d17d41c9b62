#include "server/dispatch/pushes.h"

#include "server/base/memory.h"

/* The limits are checked before each push, since one script can push without end
 * between two turns. */
struct reply *pushes_begin(const struct push_limits *limits, struct session *session, size_t size,
                           size_t copies) {
    if (session->flags & (SESSION_KILLED | SESSION_CLOSING)) return NULL;
    size_t most = (size_t)limits->settings->client_output_buffer_limit[session_class(session)].hard;
    size += session->pushes.out.len + (session->host ? session->host->unsent(session) : 0);
    if ((most > 0 && size > most) || memory_is_overdrawn(size * (copies + 1))) {
        limits->traffic->output_limit_closes++;
        session_kill(session);
        return NULL;
    }
    session_wake(session);
    session->pushes.version = session->reply.version;
    return pushes_must_wait(session) ? &session->pushes : &session->reply;
}
