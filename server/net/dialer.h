/* server/net/dialer.h: outgoing connections, which the network layer provides. */
#pragma once

#include "protocol/slice.h"

struct dial;

/* These come from the loop, never from inside one of the dialer's calls, and may close the dial. */
struct dial_events {
    void (*connected)(void *context);
    /* Comes again on each turn of the loop while there may be more to receive. */
    void (*readable)(void *context);
    /* The last event, after the bytes that had arrived. The dial must still be closed. */
    void (*failed)(void *context, const char *why);
};

struct dialer {
    /* Resolves the host and tries each of its addresses, with TLS if tls-replication says so. There
     * is no time limit: close the dial to give up. NULL without memory. */
    struct dial *(*open)(struct dialer *dialer, const char *host, int port,
                         const struct dial_events *events, void *context);
    /* No event comes after this. Accepts NULL. */
    void (*close)(struct dial *dial);

    /* The rest are for a dial that has connected. `send` copies what it cannot send at once. */
    void (*send)(struct dial *dial, struct slice bytes);
    /* How many bytes it stored: 0 if there are none now, or if `failed` is about to come. */
    size_t (*receive)(struct dial *dial, void *out, size_t size);
    /* While paused, `readable` does not come. */
    void (*pause)(struct dial *dial, bool paused);
    /* Whether the other machine has received all that was sent, even if its process is stalled. */
    bool (*has_delivered)(const struct dial *dial);
};
