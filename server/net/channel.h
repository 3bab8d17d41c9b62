/* server/net/channel.h: a non-blocking socket on the loop, with or without TLS.
 *
 * Its owner embeds it and keeps it in place until it has closed. Only the thread of the loop on
 * which it was opened may use it. */
#pragma once

#include <uv.h>

#include "protocol/slice.h"
#include "server/net/tls.h"

struct channel {
    uv_poll_t poll;
    int fd;
    struct tls_stream *tls; /* NULL, or closed with the channel. */
    int watched;            /* What the loop is asked for now. */
    /* The event that each direction waits for. TLS can turn either one round. */
    int read_event, write_event;
};

enum { CHANNEL_WAIT = 0, CHANNEL_ENDED = -1, CHANNEL_BROKEN = -2 };

/* Takes `fd` over, unless it fails. */
bool channel_open(struct channel *channel, uv_loop_t *loop, int fd);
/* The channel's memory must last until `closed` has been called with its `poll`. */
void channel_close(struct channel *channel, uv_close_cb closed);
/* Costs system calls only when the wish changes. */
void channel_watch(struct channel *channel, bool read, bool write, uv_poll_cb ready);
/* For TCP: no delay, and keep-alive probes after that many seconds unless 0. */
void socket_tune(int fd, int keepalive_seconds);

/* A count of bytes, or one of the three results above. CHANNEL_BROKEN sets errno. */
ssize_t channel_read(struct channel *channel, void *out, size_t size);
/* Sends what fits, and no more than a turn's fair share. Offer the rest again, with no less. */
ssize_t channel_write(struct channel *channel, struct slice bytes);

/* Whether there is input that the loop will not report. */
static inline bool channel_has_buffered(const struct channel *channel) {
    return channel->tls && tls_has_buffered(channel->tls);
}
