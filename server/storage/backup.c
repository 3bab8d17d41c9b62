/* BACKUP.START and BACKUP.READ: a fresh snapshot, handed to one client a piece at a time.
 *
 * The client's backup keeps the file open, so later snapshots do not disturb it. It ends with the
 * last piece, with a failure, with another BACKUP.START, or with the connection. */
#include <errno.h>

#include "server/base/memory.h"
#include "server/dispatch/deferred.h"
#include "server/storage/state.h"

enum { PIECE_SIZE = 512 << 10 };

struct backup {
    struct storage *storage;
    struct session_observer observer;
    struct deferred_call *call; /* The one that waits, if any. */
    struct snapshot_request request;
    uint64_t size, taken;
    bool reading, ended;

    struct task task; /* Reads a piece, and at last closes the file. */
    int file, status;
    size_t piece_size;
    char piece[];
};

struct backup_call {
    struct deferred_call deferred;
    struct backup *backup;
};

static struct backup *backup_of(struct task *task) {
    return CONTAINER_OF(task, struct backup, task);
}

/* On the worker, since the last close of a replaced snapshot frees all its blocks. */
static void run_close(struct task *task) {
    disk_close(backup_of(task)->storage->disk, &backup_of(task)->file);
}

static void finish_close(struct task *task) {
    memory_free(backup_of(task));
}

static void end_backup(struct backup *backup) {
    list_remove(&backup->observer.link);
    storage_cancel_request(&backup->request);
    if (backup->call) ((struct backup_call *)backup->call)->backup = NULL;
    backup->call = NULL;
    backup->ended = true;
    if (backup->reading) return;
    backup->task = (struct task){.run = run_close, .done = finish_close};
    worker_submit(backup->storage->snapshot_worker, &backup->task);
}

static void on_session_closed(struct session_observer *observer) {
    end_backup(CONTAINER_OF(observer, struct backup, observer));
}

static struct backup *find_backup(struct session *session) {
    LIST_FOR_EACH(link, &session->observers) {
        struct session_observer *observer = CONTAINER_OF(link, struct session_observer, link);
        if (observer->closed == on_session_closed)
            return CONTAINER_OF(observer, struct backup, observer);
    }
    return NULL;
}

static void release_call(struct deferred_call *deferred) {
    struct backup *backup = ((struct backup_call *)deferred)->backup;
    if (backup) backup->call = NULL;
}

/* False, with an error replied, without memory. */
static bool wait_for(struct call *call, struct backup *backup) {
    static const struct deferral kind = {.size = sizeof(struct backup_call),
                                         .release = release_call};
    struct backup_call *wait = call_defer(call, &kind);
    if (!wait) return false;
    wait->backup = backup;
    backup->call = &wait->deferred;
    return true;
}

static void fail_backup(struct backup *backup, const char *what, int status) {
    struct deferred_call *deferred = backup->call;
    reply_error(deferred->call.reply, "ERR Cannot %s the snapshot: %s", what, strerror(status));
    end_backup(backup);
    deferred_finish(deferred);
}

static void on_saved(struct snapshot_request *request, int status) {
    struct backup *backup = CONTAINER_OF(request, struct backup, request);
    if (status == 0) status = storage_open_snapshot(backup->storage, &backup->file, &backup->size);
    if (status != 0) {
        fail_backup(backup, "save", status);
        return;
    }
    reply_integer(backup->call->call.reply, (int64_t)backup->size);
    deferred_finish(backup->call);
}

/* A backup is a read of everything, so a server that may lack writes must not give one. The command
 * does not have CMD_READ, which would open it to every user who may read some keys. */
static bool may_read(struct call *call, struct gates *gates) {
    const char *refusal = gates_data_refusal(gates, CMD_READ);
    if (refusal) reply_error(call->reply, "%s", refusal);
    return !refusal && !gates_stop_call(gates, call, CMD_READ);
}

static void cmd_start(struct call *call) {
    struct storage *storage = call->context;
    struct backup *backup = find_backup(call->session);
    if (backup) end_backup(backup);
    if (!may_read(call, storage->gates)) return;
    if (!(backup = memory_allocate(sizeof *backup + PIECE_SIZE))) {
        call_fail_memory(call);
        return;
    }
    *backup = (struct backup){.storage = storage,
                              .observer.closed = on_session_closed,
                              .request.done = on_saved,
                              .file = DISK_NO_FILE};
    list_append(&call->session->observers, &backup->observer.link);
    if (wait_for(call, backup))
        storage_request_snapshot(storage, &backup->request);
    else
        end_backup(backup);
}

static void run_read(struct task *task) {
    struct backup *backup = backup_of(task);
    backup->status = disk_read_all(backup->storage->disk, backup->file, backup->taken,
                                   backup->piece, PIECE_SIZE, &backup->piece_size);
}

static void finish_read(struct task *task) {
    struct backup *backup = backup_of(task);
    struct deferred_call *deferred = backup->call;
    backup->reading = false;
    if (backup->ended) {
        end_backup(backup);
    } else if (backup->status != 0 || backup->piece_size == 0) {
        fail_backup(backup, "read", backup->status != 0 ? backup->status : ENODATA);
    } else {
        reply_bulk(deferred->call.reply, (struct slice){backup->piece, backup->piece_size});
        backup->taken += backup->piece_size;
        if (backup->taken >= backup->size) end_backup(backup);
        deferred_finish(deferred);
    }
}

static void cmd_read(struct call *call) {
    struct backup *backup = find_backup(call->session);
    if (!backup) {
        reply_error(call->reply, "ERR This connection has no backup under way: use BACKUP.START");
    } else if (wait_for(call, backup)) {
        backup->reading = true;
        backup->task = (struct task){.run = run_read, .done = finish_read};
        worker_submit(backup->storage->snapshot_worker, &backup->task);
    }
}

static const struct command commands[] = {
    {.name = "backup.start",
     .run = cmd_start,
     .min_argc = 1,
     .max_argc = 1,
     .flags = CMD_ADMIN | CMD_NO_SCRIPT | CMD_NO_MULTI,
     .syntax = "",
     .summary = "Takes a snapshot for this connection to read, and returns its size."},
    {.name = "backup.read",
     .run = cmd_read,
     .min_argc = 1,
     .max_argc = 1,
     .flags = CMD_ADMIN | CMD_NO_SCRIPT | CMD_NO_MULTI,
     .syntax = "",
     .summary = "Returns the next piece of this connection's snapshot."},
    {0},
};

void storage_register_backup(struct storage *storage, struct registry *registry) {
    static const struct command_family family = {"server", commands};
    registry_add(registry, &family, storage);
}
