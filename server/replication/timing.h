/* server/replication/timing.h: the protocol's spans of time, in microseconds of clock_boot_us.
 *
 * No server compares its clock with another's. A span is always counted by the server that relies
 * on it from before it was given, and by the server that is bound from after. The margins let the
 * two clocks run 10% apart. */
#pragma once

enum {
    SECOND_MS = 1000,
    SECOND_US = 1000 * 1000,

    /* How often a source speaks, and a replica asks for a new lease. */
    BEAT_US = 200 * 1000,
    /* A replica keeps up while it confirms what it is sent within this. */
    LATE_US = 500 * 1000,
    /* A lease as its holder counts it, and as the primary does. */
    LEASE_US = 1000 * 1000,
    LEASE_HELD_US = 1100 * 1000,
    /* A candidate that needs no quorum waits this long, so that its predecessor's leases end and
     * replicas which have more can say so. */
    HANDOVER_US = 1250 * 1000,
    /* A primary that starts empty waits this long for a replica to show that it should not be. */
    WITNESS_US = 1000 * 1000,
    /* A promise as the primary counts it, and as the replica that gave it does. */
    FENCE_US = 1800 * 1000,
    PROMISE_US = 2000 * 1000,

    /* How long a request waits for the server to be sure. Jedis gives up after two seconds. */
    READ_WAIT_US = 1500 * 1000,
    /* How long a write waits for a quorum. */
    WRITE_WAIT_US = 2500 * 1000,
    /* A connection that should be lively is replaced after this much silence from the other
     * machine, because TCP can take far longer to notice that a network has mended. */
    SILENCE_US = 5000 * 1000,
};
