/* cli/tls.h: the client's side of TLS. Debian 12's hiredis has none of its own. */
#pragma once

#include <openssl/ssl.h>

#include "cli/options.h"

/* Shakes hands on a connected, blocking socket and verifies that it is `host`. NULL, with the
 * failure reported, otherwise. The caller frees it with SSL_free, and closes the socket. */
SSL *tls_handshake(int fd, const char *host, const struct options *options);
/* Why the latest call failed, if OpenSSL knows; else NULL. */
const char *tls_last_error(void);
