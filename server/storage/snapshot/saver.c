#include "server/storage/snapshot/saver.h"

#include <errno.h>
#include <inttypes.h>

#include "server/base/clock.h"
#include "server/base/log.h"
#include "server/base/memory.h"
#include "server/base/random.h"

/* Bytes queued for the disk. Steps fill the queue to the target. Writes to what has not been
 * saved yet add to it; past the soft limit, writers wait. Only one vast write uses up the
 * reserve too. */
enum {
    QUEUE_TARGET = 4 << 20,
    LEAST_SOFT_LIMIT = 8 << 20,
    MOST_SOFT_LIMIT = 64 << 20,
    QUEUE_RESERVE = 32 << 20,
    /* After so many drops, all writers wait for the next snapshot, so that it does get done. */
    MOST_DROPS = 2,
};

/* A twentieth of the memory in use, which rides out a disk's short stalls. */
static size_t soft_limit(void) {
    size_t share = memory_used() / 20;
    if (share < LEAST_SOFT_LIMIT) return LEAST_SOFT_LIMIT;
    return share < MOST_SOFT_LIMIT ? share : MOST_SOFT_LIMIT;
}

void saver_init(struct saver *saver, struct keyspace *keyspace, struct journal *journal,
                struct write_log *log, struct worker *worker) {
    *saver = (struct saver){.keyspace = keyspace,
                            .journal = journal,
                            .log = log,
                            .last_log_number = FIRST_LOG_NUMBER,
                            .saved_ms = clock_unix_ms(),
                            .saved_us = clock_steady_us(),
                            .last_duration_us = -1};
    list_init(&saver->waiting);
    list_init(&saver->served);
    snapshot_file_init(&saver->file, log->disk, worker);
}

static void prepare(struct saver *saver) {
    saver->phase = SAVER_PREPARING;
    saver->started_us = clock_steady_us();
    saver->file.header = (struct file_header){.databases = keyspace_databases(saver->keyspace),
                                              .log = {++saver->last_log_number, random_u64()},
                                              .created_ms = clock_unix_ms()};
    /* A log that is still open may be wanted again by the cut, and this snapshot will remove it. */
    const struct settings *settings = saver->log->settings;
    snapshot_file_prepare(&saver->file, settings->appendonly || saver->log->file,
                          terms_of_settings(settings));
}

static bool takes_too_much(const struct saver *saver) {
    return saver->file.queued > soft_limit() + QUEUE_RESERVE + saver->overshoot ||
           (!saver->began_overdrawn && saver->drops_in_a_row < MOST_DROPS &&
            memory_is_overdrawn(SIZE_MAX));
}

static void emit_block(struct snapshot_encoder *encoder) {
    struct saver *saver = CONTAINER_OF(encoder, struct saver, encoder);
    saver->must_drop |= !saver->is_stepping && takes_too_much(saver);
    if (saver->must_drop)
        encoder->block.failed = true;
    else
        snapshot_file_write(&saver->file, &encoder->block);
}

static void move_requests(struct list *to, struct list *from) {
    LIST_FOR_EACH(link, from) {
        list_remove(link);
        list_append(to, link);
    }
}

static struct snapshot_request *take_request(struct list *requests) {
    if (list_is_empty(requests)) return NULL;
    struct list *link = requests->next;
    list_remove(link);
    return CONTAINER_OF(link, struct snapshot_request, link);
}

/* A callback may make and cancel requests, so none is kept in hand across one. */
static void announce_cut(struct saver *saver) {
    struct list due;
    list_init(&due);
    move_requests(&due, &saver->waiting);
    for (struct snapshot_request *request; (request = take_request(&due));) {
        list_append(&saver->served, &request->link);
        if (request->cut) request->cut(request, saver->journal->flushed);
    }
}

static void abandon(struct saver *saver, int status) {
    snapshot_encoder_stop(&saver->encoder);
    snapshot_file_abandon(&saver->file, status);
    saver->phase = SAVER_ENDING;
}

static void cut(struct saver *saver) {
    if (saver->is_barred && saver->file.status == 0) {
        write_log_discard(saver->log, saver->file.next_log);
        saver->file.next_log = NULL;
        saver->file.status = EBUSY;
    }
    if (saver->file.status != 0) {
        saver->wanted = false;
        move_requests(&saver->served, &saver->waiting);
        abandon(saver, saver->file.status);
        return;
    }
    journal_flush(saver->journal);
    write_log_cut(saver->log, saver->file.next_log);
    saver->file.next_log = NULL;
    saver->file.header.flags =
        (saver->log->file ? SNAPSHOT_LOGGED : 0) | (saver->holds_copy ? SNAPSHOT_COPY : 0);
    saver->file.note = saver->log->note;
    saver->changes_at_cut = saver->journal->changes;
    saver->log_bytes_at_cut = saver->log->bytes;
    saver->computed_at_cut = keyspace_stats(saver->keyspace)->computed_bytes;
    saver->began_overdrawn = memory_is_overdrawn(SIZE_MAX);
    saver->wanted = saver->must_drop = false;
    saver->overshoot = 0;
    saver->phase = SAVER_WRITING;
    snapshot_encoder_start(&saver->encoder, saver->keyspace, emit_block);
    announce_cut(saver);
}

static bool has_failed(const struct saver *saver) {
    return saver->file.status != 0 || saver->encoder.block.failed || saver->must_drop;
}

/* A request that has been told of the cut cannot be moved to another one, so it fails. */
static void drop(struct saver *saver) {
    log_write(LOG_NOTICE, "The snapshot needs too much memory for the old data, and begins again.");
    LIST_FOR_EACH(link, &saver->served) {
        if (CONTAINER_OF(link, struct snapshot_request, link)->cut) continue;
        list_remove(link);
        list_append(&saver->waiting, link);
    }
    saver->drops_in_a_row++;
    saver->wanted = true;
    abandon(saver, ECANCELED);
}

/* What a step queues by itself, such as a vast key, is no reason for a drop: every new snapshot
 * would queue it again. */
static bool encode_step(struct saver *saver) {
    saver->is_stepping = true;
    bool complete = snapshot_encoder_step(&saver->encoder);
    saver->is_stepping = false;
    saver->overshoot = saver->file.queued > QUEUE_TARGET ? saver->file.queued - QUEUE_TARGET : 0;
    return complete;
}

static void write_some(struct saver *saver, int64_t deadline_us) {
    saver->must_drop |= takes_too_much(saver);
    bool complete = false;
    while (!complete && !has_failed(saver) && saver->file.queued < QUEUE_TARGET) {
        complete = encode_step(saver);
        if (clock_steady_us() >= deadline_us) break;
    }
    if (saver->must_drop) {
        drop(saver);
    } else if (has_failed(saver)) {
        abandon(saver, ENOMEM);
    } else if (complete) {
        snapshot_encoder_stop(&saver->encoder);
        snapshot_file_commit(&saver->file, saver->encoder.keys);
        saver->phase = SAVER_ENDING;
    }
}

static void note_outcome(struct saver *saver, int status) {
    saver->last_status = status;
    saver->drops_in_a_row = 0;
    saver->ended_us = clock_steady_us();
    saver->last_duration_us = saver->ended_us - saver->started_us;
    if (status != 0) {
        saver->failures_in_a_row++;
        log_write(LOG_WARNING, "Cannot save the snapshot %s/" SNAPSHOT_NAME ": %s.",
                  saver->log->settings->dir, strerror(status));
        return;
    }
    saver->failures_in_a_row = 0;
    saver->saves++;
    saver->saved_ms = clock_unix_ms();
    saver->saved_us = saver->ended_us;
    saver->saved_changes = saver->changes_at_cut;
    saver->saved_computed = saver->computed_at_cut;
    saver->saved_size = saver->file.size;
    saver->log->bytes -= saver->log_bytes_at_cut;
    log_write(LOG_NOTICE, "Saved a snapshot: %" PRIu64 " keys, %" PRIu64 " bytes, %" PRId64 " ms.",
              saver->encoder.keys, saver->saved_size, saver->last_duration_us / 1000);
}

static void end(struct saver *saver) {
    int status = saver->file.status;
    saver->phase = SAVER_IDLE;
    bool given_up = status == ECANCELED || (status == EBUSY && saver->is_barred);
    if (!given_up) note_outcome(saver, status);
    write_log_snapshot_ended(saver->log, given_up ? ECANCELED : status);
    for (struct snapshot_request *request; (request = take_request(&saver->served));)
        request->done(request, status);
}

bool saver_is_active(const struct saver *saver) {
    return saver->phase != SAVER_IDLE || saver->wanted;
}

bool saver_has_work(const struct saver *saver) {
    if (saver->phase == SAVER_IDLE) return saver->wanted;
    if (saver->phase != SAVER_WRITING) return !saver->file.busy;
    return has_failed(saver) || saver->file.queued < QUEUE_TARGET || takes_too_much(saver);
}

void saver_step(struct saver *saver, int64_t deadline_us) {
    if (!saver_has_work(saver)) return;
    switch (saver->phase) {
    case SAVER_IDLE: prepare(saver); break;
    case SAVER_PREPARING: cut(saver); break;
    case SAVER_WRITING: write_some(saver, deadline_us); break;
    case SAVER_ENDING: end(saver); break;
    }
}

bool saver_is_behind(const struct saver *saver) {
    if (saver->file.queued > LEAST_SOFT_LIMIT && saver->file.queued > soft_limit()) return true;
    return saver->phase == SAVER_WRITING &&
           (saver->drops_in_a_row >= MOST_DROPS || takes_too_much(saver));
}

uint64_t saver_computed_since(const struct saver *saver) {
    uint64_t now = keyspace_stats(saver->keyspace)->computed_bytes;
    return now < saver->saved_computed ? now : now - saver->saved_computed; /* After RESETSTAT. */
}

void saver_cancel(struct saver *saver) {
    if (saver->phase == SAVER_WRITING) abandon(saver, ECANCELED);
}

void saver_run(struct saver *saver) {
    while (saver_is_active(saver)) {
        if (saver_has_work(saver))
            saver_step(saver, INT64_MAX);
        else
            worker_wait(saver->file.worker);
    }
}

void saver_stop(struct saver *saver) {
    if (saver->phase == SAVER_PREPARING) {
        worker_drain(saver->file.worker);
        write_log_discard(saver->log, saver->file.next_log);
        saver->file.next_log = NULL;
        abandon(saver, ECANCELED);
    }
    saver_cancel(saver);
    worker_drain(saver->file.worker);
    move_requests(&saver->served, &saver->waiting);
    while (take_request(&saver->served)) continue;
}
