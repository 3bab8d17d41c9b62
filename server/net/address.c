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

static bool is_in(uint32_t address, uint32_t first, uint32_t second, int prefix_bits) {
    return (address ^ (first << 24 | second << 16)) >> (32 - prefix_bits) == 0;
}

/* Private are the ranges of RFC 1918, the shared one of RFC 6598, which Kubernetes clusters and
 * VPNs use, and link-local addresses. */
static enum address_kind kind_of_v4(const struct in_addr *v4) {
    uint32_t address = ntohl(v4->s_addr);
    if (is_in(address, 127, 0, 8)) return ADDRESS_LOOPBACK;
    bool is_private = is_in(address, 10, 0, 8) || is_in(address, 172, 16, 12) ||
                      is_in(address, 192, 168, 16) || is_in(address, 100, 64, 10) ||
                      is_in(address, 169, 254, 16);
    return is_private ? ADDRESS_PRIVATE : ADDRESS_PUBLIC;
}

static enum address_kind kind_of_v6(const struct in6_addr *v6) {
    if (IN6_IS_ADDR_LOOPBACK(v6)) return ADDRESS_LOOPBACK;
    bool is_unique_local = (v6->s6_addr[0] & 0xfe) == 0xfc;
    return is_unique_local || IN6_IS_ADDR_LINKLOCAL(v6) ? ADDRESS_PRIVATE : ADDRESS_PUBLIC;
}

enum address_kind address_kind_of(const struct sockaddr *address) {
    if (address->sa_family == AF_UNIX) return ADDRESS_UNIX;
    return address->sa_family == AF_INET6
               ? kind_of_v6(&((const struct sockaddr_in6 *)address)->sin6_addr)
               : kind_of_v4(&((const struct sockaddr_in *)address)->sin_addr);
}

static enum address_kind describe(const union address *address, char *out) {
    char host[INET6_ADDRSTRLEN] = "?";
    if (address->any.sa_family == AF_UNIX) {
        snprintf(out, ADDRESS_TEXT_SIZE, "%.*s:0", ADDRESS_TEXT_SIZE - 3, address->local.sun_path);
        return ADDRESS_UNIX;
    }
    if (address->any.sa_family == AF_INET6) {
        inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host);
        snprintf(out, ADDRESS_TEXT_SIZE, "[%s]:%d", host, ntohs(address->v6.sin6_port));
        return kind_of_v6(&address->v6.sin6_addr);
    }
    inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host);
    snprintf(out, ADDRESS_TEXT_SIZE, "%s:%d", host, ntohs(address->v4.sin_port));
    return kind_of_v4(&address->v4.sin_addr);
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
