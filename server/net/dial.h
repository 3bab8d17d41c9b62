/* server/net/dial.h: replication's outgoing connections. */
#pragma once

#include <uv.h>

#include "server/net/dialer.h"
#include "server/net/tls.h"

struct socket_dialer {
    struct dialer dialer;
    uv_loop_t *loop;
    const struct settings *settings;
    struct tls *tls;
};

/* Everything passed must outlive its dials. It holds nothing to release. */
struct socket_dialer socket_dialer_of(uv_loop_t *loop, const struct settings *settings,
                                      struct tls *tls);
