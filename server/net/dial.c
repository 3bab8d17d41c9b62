#include "server/net/dial.h"

#include <errno.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "server/base/list.h"
#include "server/base/memory.h"
#include "server/net/channel.h"

enum dial_state { DIAL_RESOLVING, DIAL_CONNECTING, DIAL_OPEN, DIAL_FAILING, DIAL_OVER };

struct dial {
    const struct socket_dialer *dialer;
    const struct dial_events *events;
    void *context;
    enum dial_state state;
    int references; /* The owner, `later`, the lookup and each socket. */

    uv_getaddrinfo_t lookup;
    struct addrinfo *addresses, *untried;
    struct dial_socket *socket;
    uv_idle_t later; /* For events that no socket will report. */
    struct buffer unsent;
    bool paused;
    char why[128];
};

struct dial_socket {
    struct channel channel;
    struct dial *dial;
};

static void release(struct dial *dial) {
    if (--dial->references > 0) return;
    uv_freeaddrinfo(dial->addresses);
    buffer_release(&dial->unsent);
    memory_free(dial);
}

static void on_socket_closed(uv_handle_t *handle) {
    struct dial_socket *socket = CONTAINER_OF(handle, struct dial_socket, channel.poll);
    release(socket->dial);
    memory_free(socket);
}

static void close_socket(struct dial *dial) {
    if (dial->socket) channel_close(&dial->socket->channel, on_socket_closed);
    dial->socket = NULL;
}

static void on_later(uv_idle_t *handle);
static void on_poll(uv_poll_t *handle, int status, int events);

static void fail(struct dial *dial, const char *why) {
    snprintf(dial->why, sizeof dial->why, "%s", why);
    close_socket(dial);
    dial->state = DIAL_FAILING;
    uv_idle_start(&dial->later, on_later);
}

static void watch(struct dial *dial) {
    if (dial->state != DIAL_OPEN) return;
    struct channel *channel = &dial->socket->channel;
    channel_watch(channel, !dial->paused, dial->unsent.len > 0, on_poll);
    if (!dial->paused && channel_has_buffered(channel)) uv_idle_start(&dial->later, on_later);
}

static void on_later(uv_idle_t *handle) {
    struct dial *dial = handle->data;
    uv_idle_stop(handle);
    if (dial->state == DIAL_FAILING) {
        dial->state = DIAL_OVER;
        dial->events->failed(dial->context, dial->why);
    } else if (dial->state == DIAL_OPEN && !dial->paused) {
        dial->events->readable(dial->context);
        watch(dial);
    }
}

/* Returns 0 or an errno. */
static int start_connecting(struct dial *dial, const struct addrinfo *address) {
    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) return errno;
    bool started = connect(fd, address->ai_addr, address->ai_addrlen) == 0 || errno == EINPROGRESS;
    int status = started ? ENOMEM : errno;
    struct dial_socket *attempt = started ? memory_allocate(sizeof *attempt) : NULL;
    if (!attempt || !channel_open(&attempt->channel, dial->dialer->loop, fd)) {
        memory_free(attempt);
        close(fd);
        return status;
    }
    attempt->dial = dial;
    dial->socket = attempt;
    dial->references++;
    channel_watch(&attempt->channel, false, true, on_poll);
    return 0;
}

/* `status` is why the previous address failed. */
static void try_next_address(struct dial *dial, int status) {
    close_socket(dial);
    for (; dial->untried && status != 0; dial->untried = dial->untried->ai_next)
        status = start_connecting(dial, dial->untried);
    if (status != 0) fail(dial, strerror(status));
}

static int socket_error(const struct dial *dial) {
    int error = 0;
    socklen_t size = sizeof error;
    getsockopt(dial->socket->channel.fd, SOL_SOCKET, SO_ERROR, &error, &size);
    return error ? error : ECONNRESET;
}

static void finish_connecting(struct dial *dial) {
    const struct settings *settings = dial->dialer->settings;
    struct channel *channel = &dial->socket->channel;
    socket_tune(channel->fd, (int)settings->tcp_keepalive);
    if (settings->tls_replication &&
        !(channel->tls = tls_connect(dial->dialer->tls, channel->fd))) {
        fail(dial, "cannot set up TLS");
        return;
    }
    dial->state = DIAL_OPEN;
    dial->events->connected(dial->context);
}

static void flush(struct dial *dial) {
    if (dial->unsent.len == 0) return;
    ssize_t sent = channel_write(&dial->socket->channel, buffer_slice(&dial->unsent));
    if (sent < 0)
        fail(dial, strerror(sent == CHANNEL_BROKEN ? errno : EPIPE));
    else
        buffer_consume(&dial->unsent, (size_t)sent);
}

static void on_poll(uv_poll_t *handle, int status, int events) {
    struct dial_socket *socket = CONTAINER_OF(handle, struct dial_socket, channel.poll);
    struct dial *dial = socket->dial;
    if (dial->state == DIAL_CONNECTING) {
        if (status < 0)
            try_next_address(dial, socket_error(dial));
        else
            finish_connecting(dial);
    } else if (status < 0) {
        fail(dial, strerror(socket_error(dial)));
    } else {
        if (events & socket->channel.write_event) flush(dial);
        if (dial->state == DIAL_OPEN && !dial->paused && (events & socket->channel.read_event))
            dial->events->readable(dial->context);
    }
    watch(dial);
}

static void on_resolved(uv_getaddrinfo_t *lookup, int status, struct addrinfo *addresses) {
    struct dial *dial = CONTAINER_OF(lookup, struct dial, lookup);
    dial->addresses = dial->untried = addresses;
    if (dial->state == DIAL_RESOLVING && status != 0) {
        fail(dial, uv_strerror(status));
    } else if (dial->state == DIAL_RESOLVING) {
        dial->state = DIAL_CONNECTING;
        try_next_address(dial, EADDRNOTAVAIL);
    }
    release(dial);
}

static struct dial *dial_open(struct dialer *dialer, const char *host, int port,
                              const struct dial_events *events, void *context) {
    struct dial *dial = memory_allocate(sizeof *dial);
    if (!dial) return NULL;
    *dial = (struct dial){.dialer = CONTAINER_OF(dialer, struct socket_dialer, dialer),
                          .events = events,
                          .context = context,
                          .references = 2,
                          .unsent = EMPTY_BUFFER};
    uv_idle_init(dial->dialer->loop, &dial->later);
    dial->later.data = dial;
    char service[8];
    snprintf(service, sizeof service, "%d", (uint16_t)port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    int status =
        uv_getaddrinfo(dial->dialer->loop, &dial->lookup, on_resolved, host, service, &hints);
    if (status == 0)
        dial->references++;
    else
        fail(dial, uv_strerror(status));
    return dial;
}

static void on_later_closed(uv_handle_t *handle) {
    release(handle->data);
}

static void dial_close(struct dial *dial) {
    if (!dial) return;
    if (dial->state == DIAL_RESOLVING) uv_cancel((uv_req_t *)&dial->lookup);
    dial->state = DIAL_OVER;
    close_socket(dial);
    uv_close((uv_handle_t *)&dial->later, on_later_closed);
    release(dial);
}

static void dial_send(struct dial *dial, struct slice bytes) {
    if (dial->state != DIAL_OPEN) return;
    buffer_append(&dial->unsent, bytes.data, bytes.len);
    if (dial->unsent.failed)
        fail(dial, strerror(ENOMEM));
    else
        flush(dial);
    watch(dial);
}

static size_t dial_receive(struct dial *dial, void *out, size_t size) {
    if (dial->state != DIAL_OPEN || size == 0) return 0;
    ssize_t got = channel_read(&dial->socket->channel, out, size);
    if (got < 0) fail(dial, got == CHANNEL_ENDED ? "the connection was closed" : strerror(errno));
    watch(dial);
    return got < 0 ? 0 : (size_t)got;
}

static void dial_pause(struct dial *dial, bool paused) {
    dial->paused = paused;
    watch(dial);
}

static bool dial_has_delivered(const struct dial *dial) {
    int queued;
    return dial->state == DIAL_OPEN && dial->unsent.len == 0 &&
           ioctl(dial->socket->channel.fd, TIOCOUTQ, &queued) == 0 && queued == 0;
}

struct socket_dialer socket_dialer_of(uv_loop_t *loop, const struct settings *settings,
                                      struct tls *tls) {
    return (struct socket_dialer){
        {dial_open, dial_close, dial_send, dial_receive, dial_pause, dial_has_delivered},
        loop,
        settings,
        tls};
}
