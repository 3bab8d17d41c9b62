/* server/net/tls.h: TLS over non-blocking sockets.
 *
 * A struct tls holds the certificates, and belongs to the loop's thread. A stream is one
 * connection's state: the caller owns it, and only one thread at a time may use it. */
#pragma once

#include <sys/types.h>

#include "server/base/error.h"
#include "server/config/settings.h"

struct tls;
struct tls_stream;

/* Loads the tls-* files if tls-port or tls-replication asks for TLS. NULL on failure. */
struct tls *tls_create(const struct settings *settings, struct error *error);
void tls_destroy(struct tls *tls); /* Accepts NULL. */
/* Follows CONFIG SET; open streams keep what they had. False changes nothing. */
bool tls_reconfigure(struct tls *tls, const struct settings *settings, struct error *error);

/* The handshake happens within the first reads and writes. `fd` stays the caller's to close. NULL
 * on failure. */
struct tls_stream *tls_accept(struct tls *tls, int fd);
struct tls_stream *tls_connect(struct tls *tls, int fd);
void tls_close(struct tls_stream *stream); /* Accepts NULL. */

/* As recv and send: -1 with EAGAIN asks to wait. A write may be partial, and its retry may come
 * from another address and be longer. */
ssize_t tls_read(struct tls_stream *stream, void *out, size_t size);
ssize_t tls_write(struct tls_stream *stream, const void *bytes, size_t size);
/* After EAGAIN: true to wait until the socket is writable, false until it is readable. */
bool tls_wants_write(const struct tls_stream *stream);
/* Whether tls_read has more to give, although the socket may not be readable. */
bool tls_has_buffered(const struct tls_stream *stream);
