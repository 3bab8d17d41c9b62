#include "server/replication/freshness.h"

#include "server/base/clock.h"
#include "server/dispatch/deferred.h"
#include "server/replication/timing.h"

static bool stops(struct checkpoint *checkpoint, struct call *call, unsigned flags) {
    struct freshness *freshness = CONTAINER_OF(checkpoint, struct freshness, checkpoint);
    struct session *session = call->session;
    if (!freshness_concerns(flags)) return false;
    if (session->received_us == 0) session->received_us = clock_boot_us();
    if (session->received_us <= freshness->until_us) {
        freshness->has_emptied_caches = false;
        return false;
    }

    int64_t left_ms = (session->received_us + READ_WAIT_US - clock_boot_us()) / 1000;
    if (left_ms <= 0 || !freshness->is_worth_waiting) {
        reply_error(call->reply, "%s", freshness->doubt);
    } else {
        call_retry_later(call, &freshness->waiting, (uint64_t)left_ms);
        freshness_want(freshness, session->received_us);
    }
    return true;
}

void freshness_init(struct freshness *freshness, struct gates *gates) {
    *freshness =
        (struct freshness){.until_us = FRESH_ALWAYS, .gates = gates, .checkpoint.stops = stops};
    list_init(&freshness->checkpoint.link);
    list_init(&freshness->waiting);
}

void freshness_set(struct freshness *freshness, int64_t until_us) {
    bool grows = until_us > freshness->until_us;
    freshness->until_us = until_us;
    if (until_us == FRESH_ALWAYS) freshness->has_emptied_caches = false;
    gates_post(freshness->gates, &freshness->checkpoint, until_us != FRESH_ALWAYS);
    if (!grows) return;
    calls_retry(&freshness->waiting);
    freshness->on_grown(freshness);
}

void freshness_explain(struct freshness *freshness, const char *doubt, bool is_worth_waiting) {
    freshness->doubt = doubt;
    freshness->is_worth_waiting = is_worth_waiting;
    if (!is_worth_waiting) calls_retry(&freshness->waiting);
}

void freshness_want(struct freshness *freshness, int64_t until_us) {
    if (until_us <= freshness->until_us) return;
    if (until_us > freshness->wanted_us) freshness->wanted_us = until_us;
    freshness->on_wanted(freshness);
}

void freshness_guard_caches(struct freshness *freshness, struct keyspace *keyspace) {
    if (freshness->has_emptied_caches) return;
    int64_t now_us = clock_boot_us();
    if (freshness->until_us < now_us - READ_WAIT_US) {
        freshness->has_emptied_caches = true;
        keyspace_announce_doubt(keyspace);
    } else if (freshness->until_us < now_us - BEAT_US && freshness->is_worth_waiting &&
               keyspace_has_listener(keyspace)) {
        freshness_want(freshness, now_us);
    }
}
