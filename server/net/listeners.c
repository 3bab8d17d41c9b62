#include "server/net/listeners.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "server/base/log.h"
#include "server/base/memory.h"
#include "server/net/address.h"
#include "server/net/channel.h"

enum { ACCEPTS_A_TURN = 256 };

struct listener {
    struct channel channel;
    struct list link;
    struct connections *connections;
    struct tls *tls;
};

struct listeners {
    uv_loop_t *loop;
    const struct settings *settings;
    struct connections *connections;
    struct list all;
    bool owns_path, is_public;
};

static void on_connection(uv_poll_t *handle, int status, int events);

static void accept_waiting(struct listener *listener) {
    int fd = 0;
    for (int i = 0; i < ACCEPTS_A_TURN && fd >= 0; i++) {
        fd = accept4(listener->channel.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) connections_admit(listener->connections, fd, listener->tls);
    }
    bool starved =
        fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == ENOBUFS);
    if (starved && listener->channel.watched)
        log_write(LOG_WARNING, "Cannot accept a connection: %s", strerror(errno));
    channel_watch(&listener->channel, !starved, false, on_connection);
}

static void on_connection(uv_poll_t *handle, int status, int events) {
    (void)status, (void)events;
    accept_waiting(CONTAINER_OF(handle, struct listener, channel.poll));
}

void listeners_accept(struct listeners *listeners) {
    LIST_FOR_EACH(link, &listeners->all) {
        accept_waiting(CONTAINER_OF(link, struct listener, link));
    }
}

/* Returns 0 or an errno. */
static int listen_at(struct listeners *listeners, const struct sockaddr *address, socklen_t size,
                     struct tls *tls) {
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), yes = 1;
    if (fd < 0) return errno;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    if (address->sa_family == AF_INET6) setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &yes, sizeof yes);
    /* Linux gives a Unix socket's file this mode, less the umask, from its first moment. */
    if (address->sa_family == AF_UNIX && listeners->settings->unixsocketperm)
        fchmod(fd, (mode_t)listeners->settings->unixsocketperm);
    struct listener *listener = NULL;
    bool bound =
        bind(fd, address, size) == 0 && listen(fd, (int)listeners->settings->tcp_backlog) == 0;
    int status = bound ? ENOMEM : errno;
    if (bound) listener = memory_allocate(sizeof *listener);
    if (!listener || !channel_open(&listener->channel, listeners->loop, fd)) {
        memory_free(listener);
        close(fd);
        return status;
    }
    listener->connections = listeners->connections;
    listener->tls = tls;
    list_append(&listeners->all, &listener->link);
    channel_watch(&listener->channel, true, false, on_connection);
    return 0;
}

static bool listen_on_host(struct listeners *listeners, const char *name, int64_t port,
                           struct tls *tls, struct error *error) {
    bool optional = *name == '-';
    const char *host = name + optional;
    if (strcmp(host, "*") == 0) host = "0.0.0.0";
    if (strcmp(host, "::*") == 0) host = "::";
    char service[8];
    snprintf(service, sizeof service, "%d", (int)port);
    struct addrinfo hints = {.ai_family = strchr(host, ':') ? AF_INET6 : AF_INET,
                             .ai_socktype = SOCK_STREAM};
    struct addrinfo *found;
    int status = getaddrinfo(host, service, &hints, &found);
    if (status != 0)
        return optional || error_set(error, "cannot bind to %s: %s", host, gai_strerror(status));
    status = listen_at(listeners, found->ai_addr, found->ai_addrlen, tls);
    listeners->is_public |= status == 0 && address_kind_of(found->ai_addr) != ADDRESS_LOOPBACK;
    freeaddrinfo(found);
    if (status == 0)
        log_write(LOG_NOTICE, "Listening on %s port %s%s", host, service, tls ? " with TLS" : "");
    bool missing = status == EADDRNOTAVAIL || status == EAFNOSUPPORT || status == EPROTONOSUPPORT;
    return status == 0 || (optional && missing) ||
           error_set(error, "cannot listen on %s port %s: %s", host, service, strerror(status));
}

static bool listen_on_port(struct listeners *listeners, int64_t port, struct tls *tls,
                           struct error *error) {
    const struct word_list *bind = &listeners->settings->bind;
    for (size_t i = 0; port != 0 && i < bind->count; i++)
        if (!listen_on_host(listeners, bind->words[i], port, tls, error)) return false;
    return true;
}

/* True for a socket's file that a killed server left behind. */
static bool is_abandoned(const struct sockaddr_un *address) {
    struct stat file;
    if (lstat(address->sun_path, &file) != 0 || !S_ISSOCK(file.st_mode)) return false;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) return false;
    bool refused = connect(fd, (const struct sockaddr *)address, sizeof *address) != 0 &&
                   errno == ECONNREFUSED;
    close(fd);
    return refused;
}

static bool listen_on_path(struct listeners *listeners, const char *path, struct error *error) {
    if (!*path) return true;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int status = ENAMETOOLONG;
    if (strlen(path) < sizeof address.sun_path) {
        memcpy(address.sun_path, path, strlen(path));
        if (is_abandoned(&address)) unlink(path);
        status = listen_at(listeners, (struct sockaddr *)&address, sizeof address, NULL);
    }
    listeners->owns_path = status == 0;
    mode_t mode = (mode_t)listeners->settings->unixsocketperm;
    if (status == 0 && mode != 0 && chmod(path, mode) != 0) status = errno;
    if (status != 0) return error_set(error, "cannot listen on %s: %s", path, strerror(status));
    log_write(LOG_NOTICE, "Listening on %s", path);
    return true;
}

struct listeners *listeners_open(uv_loop_t *loop, const struct settings *settings, struct tls *tls,
                                 struct connections *connections, struct error *error) {
    struct listeners *listeners = memory_allocate(sizeof *listeners);
    if (!listeners) {
        error_set(error, "out of memory");
        return NULL;
    }
    *listeners = (struct listeners){.loop = loop, .settings = settings, .connections = connections};
    list_init(&listeners->all);
    if (listen_on_port(listeners, settings->port, NULL, error) &&
        listen_on_port(listeners, settings->tls_port, tls, error) &&
        listen_on_path(listeners, settings->unixsocket, error) &&
        (!list_is_empty(&listeners->all) ||
         error_set(error, "nothing to listen on: set bind with port or tls-port, or unixsocket")))
        return listeners;
    listeners_close(listeners);
    return NULL;
}

static void on_closed(uv_handle_t *handle) {
    memory_free(CONTAINER_OF(handle, struct listener, channel.poll));
}

void listeners_close(struct listeners *listeners) {
    if (!listeners) return;
    if (listeners->owns_path) unlink(listeners->settings->unixsocket);
    LIST_FOR_EACH(link, &listeners->all) {
        channel_close(&CONTAINER_OF(link, struct listener, link)->channel, on_closed);
    }
    memory_free(listeners);
}

bool listeners_are_public(const struct listeners *listeners) {
    return listeners->is_public;
}
