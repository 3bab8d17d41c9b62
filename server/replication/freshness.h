/* server/replication/freshness.h: holds back requests that the data may be too old to answer.
 *
 * It keeps one time, `until_us`: the data holds every write that is acknowledged before then. A
 * request that had arrived by that time may run, however much later it does, so a pause of the
 * process between the test and the answer is harmless. A lease or a fence puts the time in the
 * future. The answer to a question puts it at the moment of asking.
 *
 * Any other request for the data waits for a short while and then gets an error. A transaction or a
 * script is judged once, as a whole.
 *
 * A client that caches answers makes no request, and hears only of the changes that reach this
 * server. So its cache is emptied once the time has fallen as far behind as a request would wait.
 */
#pragma once

#include "server/dispatch/gates.h"

/* For a primary that nobody can replace. Requests are then not looked at. */
#define FRESH_ALWAYS INT64_MAX

/* The owner sets the two callbacks after freshness_init. Anyone may read the two times. */
struct freshness {
    void (*on_wanted)(struct freshness *freshness); /* `wanted_us` has moved past `until_us`. */
    void (*on_grown)(struct freshness *freshness);  /* `until_us` has moved on. */
    int64_t until_us, wanted_us;

    struct gates *gates;
    struct checkpoint checkpoint;
    struct list waiting;
    const char *doubt;
    bool is_worth_waiting;
    bool has_emptied_caches; /* No request has been let through since. */
};

/* It starts as FRESH_ALWAYS. */
void freshness_init(struct freshness *freshness, struct gates *gates);
/* The time may also move back, to 0 for data that nothing is known of. */
void freshness_set(struct freshness *freshness, int64_t until_us);
/* The error for requests that cannot be answered, which must last until the next call. Unless it
 * `is_worth_waiting`, they get it at once. */
void freshness_explain(struct freshness *freshness, const char *doubt, bool is_worth_waiting);
/* Someone waits for `until_us` to reach this time. */
void freshness_want(struct freshness *freshness, int64_t until_us);

/* Call it several times a second. While clients cache answers, it keeps the time wanted, and
 * empties their caches if the time stays behind. */
void freshness_guard_caches(struct freshness *freshness, struct keyspace *keyspace);

/* Whether a call with these flags answers from the data or changes it. EVAL declares only that it
 * may need memory. */
static inline bool freshness_concerns(unsigned flags) {
    return flags & (CMD_READ | CMD_WRITE | CMD_GROWS);
}
