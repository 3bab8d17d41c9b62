/* server/net/connection.h: the life of one client's connection. Private to this folder.
 *
 * A turn of the loop has two halves. In the first, connection_serve reads and runs requests. Then
 * the journal is flushed, and in the second connection_attend sends replies and closes.
 * With I/O threads the same holds, but bytes come and go by threads/remote.h,
 * not by system calls. */
#pragma once

#include "server/net/state.h"

extern const struct remote_events connection_remote_events;

/* Takes over `fd` and `tls`, which may be NULL, unless it fails (NULL). */
struct connection *connection_open(struct connection_pool *pool, int fd, struct tls_stream *tls);
/* Its memory lasts at least until the end of the loop's turn. */
void connection_close(struct connection *connection);

void connection_serve(struct connection *connection);
void connection_attend(struct connection *connection);
/* About once a second: applies the time limits, and frees buffers that lie idle. */
void connection_review(struct connection *connection);
/* Reacts to libuv's events for its socket. */
void connection_on_events(struct connection *connection, int events);
