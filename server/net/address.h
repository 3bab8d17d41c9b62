/* server/net/address.h: where a connection comes from. */
#pragma once

#include <sys/socket.h>

/* From near to far. A private address is one that the internet does not route. */
enum address_kind { ADDRESS_UNIX, ADDRESS_LOOPBACK, ADDRESS_PRIVATE, ADDRESS_PUBLIC };

enum address_kind address_kind_of(const struct sockaddr *address);
/* Writes both ends of a connected socket as CLIENT LIST shows them, in ADDRESS_TEXT_SIZE bytes
 * each, and returns the kind of the far one. */
enum address_kind address_describe(int fd, char *peer, char *local);
