/* cli/address.h: where to connect and as whom, from the URL, the options and the environment.
 * An option outranks the URL, which outranks the environment. */
#pragma once

#include "cli/options.h"

enum { NO_DB = -1 };

struct address {
    const char *host, *socket, *user, *password; /* All but the host may be NULL. */
    int port, db, timeout_seconds;
    bool tls;
    char *url; /* The copy that those texts may point into. */
};

/* Reports a usage error on failure. Release it either way. */
bool address_resolve(struct address *address, const struct options *options);
void address_release(struct address *address);
