#include "server/net/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <sys/un.h>

#include "server/dispatch/session.h"

union address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

static enum address_kind describe(const union address *address, char *out) {
    char host[INET6_ADDRSTRLEN] = "?";
    if (address->any.sa_family == AF_UNIX) {
        snprintf(out, ADDRESS_TEXT_SIZE, "%.*s:0", ADDRESS_TEXT_SIZE - 3, address->local.sun_path);
        return ADDRESS_UNIX;
    }
    if (address->any.sa_family == AF_INET6) {
        inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host);
        snprintf(out, ADDRESS_TEXT_SIZE, "[%s]:%d", host, ntohs(address->v6.sin6_port));
        return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr) ? ADDRESS_LOOPBACK : ADDRESS_REMOTE;
    }
    inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host);
    snprintf(out, ADDRESS_TEXT_SIZE, "%s:%d", host, ntohs(address->v4.sin_port));
    return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
               ? ADDRESS_LOOPBACK
               : ADDRESS_REMOTE;
}

enum address_kind address_describe(int fd, char *peer, char *local) {
    union address address = {.local = {0}};
    socklen_t size = sizeof address;
    getsockname(fd, &address.any, &size);
    /* The far end of a Unix socket has no name, so it goes by ours. */
    if (describe(&address, local) != ADDRESS_UNIX) {
        address = (union address){.local = {0}};
        size = sizeof address;
        getpeername(fd, &address.any, &size);
    }
    return describe(&address, peer);
}
