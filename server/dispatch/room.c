#include "server/dispatch/room.h"

#include "server/base/clock.h"
#include "server/base/memory.h"
#include "server/dispatch/deferred.h"
#include "server/dispatch/gates.h"

enum {
    /* This share of the limit is kept free, so that most commands find room at once. */
    HEADROOM_DIVISOR = 16,
    COMMAND_SHARE_US = 200,
    REST_US = 1000,
    SURVEY_TRUST_FACTOR = 10, /* So surveys in vain take at most a tenth of the loop's time. */
};

static enum eviction_policy policy_of(const struct room *room) {
    return (enum eviction_policy)room->parts->settings->maxmemory_policy;
}

/* A replica's keys go only when its primary says so, and a busy script's must stay as they are. */
static bool may_evict(const struct room *room) {
    return policy_of(room) != EVICT_NOTHING && memory_limit() > 0 &&
           !room->parts->journal->mid_command && !gates_get(room->parts->gates, GATE_READ_ONLY);
}

static size_t headroom(void) {
    return memory_limit() / HEADROOM_DIVISOR;
}

/* How much has to go before `size` more bytes fit. */
static size_t shortfall(size_t size) {
    size_t needed = memory_used() + size;
    return needed > memory_limit() ? needed - memory_limit() : 0;
}

static void end_search(struct room *room) {
    room->state = ROOM_IDLE;
    room->wanted = 0;
    calls_retry(&room->waiting);
}

static void begin_evicting(struct room *room) {
    size_t missing = shortfall(room->wanted);
    room->state = ROOM_EVICTING;
    room->misses = 0;
    /* With no shortfall it was the holes between blocks that left no room. */
    room->left_to_free = (missing > 0 ? missing : room->wanted) + headroom() / 2;
}

static void survey_some(struct room *room) {
    int64_t began_us = clock_steady_us();
    bool more = eviction_survey_step(&room->survey, room->parts->keyspace, policy_of(room));
    int64_t now_us = clock_steady_us();
    room->survey_us += now_us - began_us;
    if (room->survey.evictable_bytes > shortfall(room->wanted)) {
        begin_evicting(room);
    } else if (!more) {
        room->trusted_until_us = now_us + room->survey_us * SURVEY_TRUST_FACTOR;
        end_search(room);
    }
}

/* What is freed is counted here, because a running snapshot can delay the release itself. */
static void evict_some(struct room *room) {
    size_t freed = eviction_take_one(room->parts->keyspace, policy_of(room));
    room->misses = freed > 0 ? 0 : room->misses + 1;
    if (freed >= room->left_to_free ||
        (freed == 0 && room->misses >= eviction_patience(room->parts->keyspace)))
        end_search(room);
    else
        room->left_to_free -= freed;
}

static void search(struct job *job, int64_t deadline_us) {
    struct room *room = CONTAINER_OF(job, struct room, job);
    if (!may_evict(room)) end_search(room);
    while (room->state != ROOM_IDLE) {
        (room->state == ROOM_SURVEYING ? survey_some : evict_some)(room);
        if (clock_steady_us() >= deadline_us) break;
    }
    if (room->state != ROOM_IDLE) jobs_start(room->parts->jobs, job);
}

/* False if no search is under way afterwards. */
static bool seek(struct room *room, size_t size) {
    if (size == 0) return false;
    if (room->state != ROOM_IDLE) {
        /* A size that the headroom will not cover has to be surveyed for. */
        if (room->state == ROOM_EVICTING && size > room->wanted + headroom() / 2) {
            room->state = ROOM_SURVEYING;
            room->survey = (struct eviction_survey){0};
        }
    } else if (clock_steady_us() < room->trusted_until_us &&
               room->survey.evictable_bytes <= shortfall(size)) {
        return false;
    } else {
        room->state = ROOM_SURVEYING;
        room->survey = (struct eviction_survey){0};
        room->survey_us = room->trusted_until_us = 0;
    }
    if (size > room->wanted) room->wanted = size;
    jobs_start(room->parts->jobs, &room->job);
    return true;
}

void room_init(struct room *room, const struct dispatcher_needs *parts) {
    *room = (struct room){.parts = parts};
    job_init(&room->job, search);
    list_init(&room->waiting);
}

void room_release(struct room *room) {
    job_stop(&room->job);
}

static void keep_headroom(struct room *room) {
    /* Room that a search is making must not be used up by others meanwhile. */
    size_t missing = shortfall(headroom() + (room->state == ROOM_EVICTING ? room->wanted : 0));
    if (missing == 0) return;
    int64_t began_us = clock_steady_us();
    if (began_us < room->rest_until_us) return;
    for (size_t freed = 0; freed < missing && clock_steady_us() < began_us + COMMAND_SHARE_US;) {
        size_t size = eviction_take_one(room->parts->keyspace, policy_of(room));
        if (size == 0) {
            room->rest_until_us = began_us + REST_US;
            return;
        }
        freed += size;
    }
}

void room_prepare(struct room *room) {
    if (!may_evict(room)) return;
    /* An earlier call may have been refused in part, and its client may try again. */
    seek(room, memory_take_refusal());
    keep_headroom(room);
    room->changes_before = room->parts->journal->changes;
}

bool room_retry_refused(struct room *room, struct call *call, size_t reply_start) {
    struct session *session = call->session;
    if (!may_evict(room) || !call_may_defer(call) || !(call->command->flags & CMD_GROWS))
        return false;
    size_t refused = memory_take_refusal();
    if ((session->flags & SESSION_SOUGHT_ROOM) || !seek(room, refused) ||
        room->parts->journal->changes != room->changes_before)
        return false;
    call->reply->out.len = reply_start;
    session->flags |= SESSION_SOUGHT_ROOM;
    call_retry_later(call, &room->waiting, 0);
    return session->flags & SESSION_RETRYING;
}
