#include "server/replication/primary/snapshot_source.h"

#include <errno.h>
#include <unistd.h>

#include "server/base/memory.h"
#include "server/storage/copies.h"

enum { PIECE_SIZE = 512 * 1024 };

static void run_close(uv_work_t *work) {
    close(((struct snapshot_source *)work->data)->file);
}

static void on_file_closed(uv_work_t *work, int status) {
    (void)status;
    memory_free(work->data);
}

/* Off the loop, since the last close of a replaced snapshot frees all its blocks. Not by
 * uv_fs_close, whose raw system call hides from TSan that the descriptor may be reused. */
static void close_file(struct snapshot_source *source) {
    source->closing.data = source;
    uv_queue_work(source->loop, &source->closing, run_close, on_file_closed);
}

static void on_read(uv_fs_t *request) {
    struct snapshot_source *source = request->data;
    ssize_t result = request->result;
    uv_fs_req_cleanup(request);
    source->reading = false;
    if (!source->ready) {
        close_file(source);
        return;
    }
    if (result > 0)
        source->piece = (struct slice){source->bytes, (size_t)result};
    else
        source->error = result < 0 ? (int)-result : ENODATA;
    source->ready(source->context);
}

static void read_piece(struct snapshot_source *source) {
    uint64_t left = source->size - source->taken;
    uv_buf_t room = uv_buf_init(source->bytes, left < PIECE_SIZE ? (unsigned)left : PIECE_SIZE);
    source->reading = true;
    uv_fs_read(source->loop, &source->request, source->file, &room, 1, (int64_t)source->taken,
               on_read);
}

int snapshot_source_open(uv_loop_t *loop, struct storage *storage, void (*ready)(void *context),
                         void *context, struct snapshot_source **out) {
    struct snapshot_source *source = memory_allocate(sizeof *source + PIECE_SIZE);
    if (!source) return ENOMEM;
    int status = storage_open_snapshot(storage, &source->file, &source->size);
    if (status != 0) {
        memory_free(source);
        return status;
    }
    source->loop = loop;
    source->ready = ready;
    source->context = context;
    source->request.data = source;
    read_piece(source);
    *out = source;
    return 0;
}

void snapshot_source_take(struct snapshot_source *source, size_t size) {
    source->piece = (struct slice){source->piece.data + size, source->piece.len - size};
    source->taken += size;
    if (source->piece.len == 0 && source->taken < source->size) read_piece(source);
}

void snapshot_source_close(struct snapshot_source *source) {
    if (!source) return;
    source->ready = NULL;
    if (!source->reading) close_file(source);
}
