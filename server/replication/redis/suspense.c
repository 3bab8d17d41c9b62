#include "server/replication/redis/suspense.h"

#include "server/base/clock.h"
#include "server/dispatch/deferred.h"
#include "server/replication/freshness.h"
#include "server/replication/timing.h"

static bool stops(struct checkpoint *checkpoint, struct call *call, unsigned flags) {
    struct suspense *suspense = CONTAINER_OF(checkpoint, struct suspense, checkpoint);
    if (!freshness_concerns(flags)) return false;
    int64_t left_us = suspense->began_us + READ_WAIT_US - clock_steady_us();
    if (left_us > 0)
        call_retry_later(call, &suspense->waiting, (uint64_t)left_us / 1000 + 1);
    else
        reply_error(call->reply, "LOADING The source has not confirmed its filter settings");
    return true;
}

void suspense_init(struct suspense *suspense, struct gates *gates) {
    *suspense = (struct suspense){.gates = gates, .checkpoint.stops = stops};
    list_init(&suspense->checkpoint.link);
    list_init(&suspense->waiting);
}

void suspense_note_reliance(struct suspense *suspense, uint64_t offset) {
    suspense->relied_offset = offset;
}

void suspense_note_full_filter(struct suspense *suspense, uint64_t checked_offset) {
    if (checked_offset >= suspense->relied_offset) return;
    if (suspense->awaited_offset == 0) suspense->began_us = clock_steady_us();
    suspense->awaited_offset = suspense->relied_offset;
    gates_post(suspense->gates, &suspense->checkpoint, true);
}

void suspense_note_check(struct suspense *suspense, uint64_t checked_offset) {
    if (checked_offset >= suspense->relied_offset) suspense->relied_offset = 0;
    if (checked_offset < suspense->awaited_offset) return;
    suspense->awaited_offset = 0;
    gates_post(suspense->gates, &suspense->checkpoint, false);
    calls_retry(&suspense->waiting);
}

void suspense_end(struct suspense *suspense) {
    suspense_note_check(suspense, UINT64_MAX);
}
