/* Takes in a primary's snapshot and then its stream. The snapshot is built beside the keyspace,
 * which it replaces only once it is whole. */
#include "server/base/memory.h"
#include "server/replication/redis/migration.h"
#include "server/replication/replica/link.h"
#include "server/storage/snapshot/loader.h"
#include "server/values/types.h"

enum { KEPT_RECORD_BYTES = 4 << 20 };

static struct source *redis(const struct link *link) {
    return migration_source(link->migration);
}

static void forget_records(struct link *link) {
    record_reader_release(&link->records);
    link->records = (struct record_reader){.resize = memory_resize, .salt = STREAM_SALT};
}

void intake_discard(struct link *link) {
    snapshot_loader_destroy(link->loader);
    keyspace_destroy(link->incoming);
    link->loader = NULL;
    link->incoming = NULL;
    forget_records(link);
    if (link->from_redis) redis(link)->kind->interrupt(redis(link));
}

static bool resume(struct link *link) {
    struct history *history = link->feeds->history;
    if (link->from_redis) {
        link->redis_id = link->answer.id;
    } else if (strcmp(link->answer.id.text, history->id.text) == 0) {
        if (!history->borrowed) return link_fail(link, "the primary is a replica of this server");
    } else {
        history_branch(history, &link->answer.id);
        feeds_drop_all(link->feeds, "it must learn the primary's new replication id");
    }
    link->full_syncs = 0;
    link_start_streaming(link);
    return true;
}

bool intake_begin(struct link *link) {
    if (!link->answer.full) return resume(link);
    link->state = LINK_RECEIVING;
    link->began_full_sync = true;
    link->full_syncs++;
    link->transfer = (struct wire_transfer){0};
    link->received = 0;
    if (link->copy == COPY_CURRENT) link->copy = COPY_DATED;
    if (link->from_redis) {
        struct error error;
        link->redis_id.text[0] = '\0';
        return redis(link)->kind->begin(redis(link), link->answer.offset, &error) ||
               link_stop(link, &error);
    }
    link->incoming =
        keyspace_create(keyspace_databases(link->server->keyspace), NULL, value_type_by_id);
    link->loader = link->incoming ? snapshot_loader_create(link->incoming) : NULL;
    return link->loader || link_fail(link, "out of memory");
}

/* A primary that is at its limit must still fit a replica with the same one, so the limit gives. */
static bool take_snapshot_bytes(struct link *link, struct slice bytes) {
    struct error error;
    if (link->from_redis)
        return redis(link)->kind->receive(redis(link), bytes, &error) || link_stop(link, &error);
    memory_suspend_limit();
    bool fed = snapshot_loader_feed(link->loader, bytes, &error);
    memory_resume_limit();
    if (!fed) return link_fail(link, "the primary's snapshot %s", error.text);
    return !memory_is_overdrawn(SIZE_MAX) ||
           link_fail(link, "the primary's data does not fit in maxmemory beside this server's own; "
                           "raise it, or start this server on an empty folder");
}

static bool receive_snapshot(struct link *link, struct slice *input) {
    struct slice bytes;
    enum wire_status status = wire_read_transfer(&link->transfer, input, &bytes);
    if (status == WIRE_BAD) return link_fail(link, "the primary sent no snapshot");
    link->received += bytes.len;
    if ((bytes.len > 0 && !take_snapshot_bytes(link, bytes)) || status != WIRE_DONE) return false;
    link->state = LINK_LOADING;
    return true;
}

static void adopt(struct link *link, struct keyspace *copy) {
    feeds_drop_all(link->feeds, "this server's data has been replaced");
    LIST_FOR_EACH(item, &link->server->sessions->clients) {
        uint64_t offset = CONTAINER_OF(item, struct session, link)->write_offset;
        if (offset > link->discarded_offset) link->discarded_offset = offset;
    }
    storage_adopt(link->storage, copy);
    if (link->from_redis) {
        /* Redis streams commands. Their effects are ours, and so is the history that they make. */
        history_restart(link->feeds->history);
        link->redis_id = link->answer.id;
    } else {
        struct history *history = link->feeds->history;
        /* The primary has restarted, so the syncs before this one did not fail. */
        if (history->borrowed && strcmp(history->id.text, link->answer.id.text) != 0)
            link->full_syncs = 0;
        history_adopt(history, link->answer.id, link->answer.offset);
    }
    link_start_streaming(link);
}

static bool load_snapshot(struct link *link) {
    struct error error;
    struct keyspace *copy = NULL;
    if (link->from_redis) {
        if (!redis(link)->kind->load(redis(link), &copy, &error)) return link_stop(link, &error);
    } else {
        if (!snapshot_loader_finish(link->loader, &error))
            return link_fail(link, "the primary's snapshot %s", error.text);
        copy = link->incoming;
        link->incoming = NULL;
        intake_discard(link);
    }
    link->has_more = !copy;
    if (copy) adopt(link, copy);
    return copy != NULL;
}

static bool apply_commands(struct link *link, struct slice *input) {
    if (input->len == 0) return false;
    struct source_progress progress;
    struct error error;
    if (!redis(link)->kind->apply(redis(link), *input, &progress, &error))
        return link_stop(link, &error);
    journal_flush(link->server->journal);
    *input = (struct slice){input->data + progress.taken, input->len - progress.taken};
    link->has_more = progress.more;
    return false;
}

static const char *replay_complaint(enum value_status status) {
    if (status == VALUE_NO_MEMORY) return "out of memory for a change from the primary";
    if (status == VALUE_NO_DATABASE)
        return "the primary uses more databases than `databases` allows";
    return "a change from the primary does not fit this copy";
}

/* Returns why the link cannot go on, or NULL. */
static const char *apply_records(struct link *link) {
    for (;;) {
        struct record record;
        link->records.offset = history_offset(link->feeds->history);
        enum record_status status = record_read(&link->records, &record);
        if (status == RECORD_END || status == RECORD_SHORT) return NULL;
        if (status != RECORD_OK) return "the primary's stream has a wrong checksum";
        if (record.type == STREAM_PING) continue;
        if (record.type != STREAM_BATCH) return "the primary's stream has an unknown record";

        struct slice batch = {record.payload, record.size};
        enum value_status replayed = keyspace_replay(link->server->keyspace, batch);
        if (replayed != VALUE_OK) {
            link_disown_copy(link);
            return replay_complaint(replayed);
        }
        feeds_publish(link->feeds, batch);
    }
}

static bool apply_batches(struct link *link, struct slice *input) {
    if (!record_reader_feed(&link->records, input->data, input->len))
        return link_fail(link, "out of memory");
    input->len = 0;

    link->relaying = true;
    const char *complaint = apply_records(link);
    journal_flush(link->server->journal);
    link->relaying = false;
    if (complaint) return link_fail(link, "%s", complaint);
    if (link->records.start == link->records.end && link->records.capacity > KEPT_RECORD_BYTES)
        forget_records(link);
    return false;
}

bool intake_step(struct link *link, struct slice *input) {
    if (link->state == LINK_RECEIVING) return receive_snapshot(link, input);
    if (link->state == LINK_LOADING) return load_snapshot(link);
    return link->from_redis ? apply_commands(link, input) : apply_batches(link, input);
}
