/* server/net/address.h: where a connection comes from. */
#pragma once

/* From near to far. A private address is one that the internet does not route. */
enum address_kind { ADDRESS_UNIX, ADDRESS_LOOPBACK, ADDRESS_PRIVATE, ADDRESS_PUBLIC };

/* Writes both ends of a connected socket as CLIENT LIST shows them, in ADDRESS_TEXT_SIZE bytes
 * each, and returns the kind of the far one. */
enum address_kind address_describe(int fd, char *peer, char *local);
