#include "server/net/channel.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <unistd.h>

enum { WRITE_SHARE = 1 << 20, KEEPALIVE_PROBES = 3 };

bool channel_open(struct channel *channel, uv_loop_t *loop, int fd) {
    *channel = (struct channel){.fd = fd, .read_event = UV_READABLE, .write_event = UV_WRITABLE};
    return uv_poll_init_socket(loop, &channel->poll, fd) == 0;
}

void channel_close(struct channel *channel, uv_close_cb closed) {
    uv_close((uv_handle_t *)&channel->poll, closed);
    tls_close(channel->tls);
    close(channel->fd);
}

void channel_watch(struct channel *channel, bool read, bool write, uv_poll_cb ready) {
    int events = (read ? channel->read_event : 0) | (write ? channel->write_event : 0);
    if (events == channel->watched) return;
    channel->watched = events;
    uv_poll_start(&channel->poll, events, ready);
}

static void set_option(int fd, int level, int name, int value) {
    setsockopt(fd, level, name, &value, sizeof value);
}

void socket_tune(int fd, int keepalive_seconds) {
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (keepalive_seconds == 0) return;
    set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, keepalive_seconds);
    set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, keepalive_seconds / KEEPALIVE_PROBES + 1);
    set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, KEEPALIVE_PROBES);
}

/* Turns the result of a read or write into ours, and notes what to wait for. */
static ssize_t outcome(const struct channel *channel, ssize_t result, int *event, int usual) {
    *event = usual;
    if (result > 0) return result;
    if (result == 0) return CHANNEL_ENDED;
    if (errno != EAGAIN && errno != EINTR) return CHANNEL_BROKEN;
    if (channel->tls) *event = tls_wants_write(channel->tls) ? UV_WRITABLE : UV_READABLE;
    return CHANNEL_WAIT;
}

ssize_t channel_read(struct channel *channel, void *out, size_t size) {
    ssize_t got =
        channel->tls ? tls_read(channel->tls, out, size) : recv(channel->fd, out, size, 0);
    return outcome(channel, got, &channel->read_event, UV_READABLE);
}

ssize_t channel_write(struct channel *channel, struct slice bytes) {
    size_t done = 0;
    /* TLS takes one record a call, where a socket takes all that it has room for. */
    do {
        size_t size = bytes.len - done < WRITE_SHARE ? bytes.len - done : WRITE_SHARE;
        ssize_t sent = channel->tls ? tls_write(channel->tls, bytes.data + done, size)
                                    : send(channel->fd, bytes.data, size, MSG_NOSIGNAL);
        sent = outcome(channel, sent, &channel->write_event, UV_WRITABLE);
        if (sent < 0) return sent;
        if (sent == CHANNEL_WAIT) break;
        done += (size_t)sent;
    } while (channel->tls && done < bytes.len && done < WRITE_SHARE);
    return (ssize_t)done;
}
