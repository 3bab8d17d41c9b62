#include "server/replication/history.h"

#include "persistence/record.h"
#include "server/base/random.h"

static void forget_parent(struct history *history) {
    memset(history->parent.text, '0', HISTORY_ID_DIGITS);
    history->parent_end = 0;
}

void history_restart(struct history *history) {
    history_branch(history, NULL);
    forget_parent(history);
    backlog_reset(&history->backlog, history_offset(history) + HISTORY_FIRST_OFFSET);
}

void history_release(struct history *history) {
    backlog_reset(&history->backlog, 0);
}

void history_adopt(struct history *history, struct history_id id, uint64_t offset) {
    history_branch(history, &id);
    forget_parent(history);
    backlog_reset(&history->backlog, offset);
}

void history_branch(struct history *history, const struct history_id *id) {
    if (!id || strcmp(id->text, history->id.text) != 0) {
        history->parent = history->id;
        history->parent_end = history_offset(history);
    }
    history->borrowed = id != NULL;
    history->shared |= history->borrowed;
    if (id)
        history->id = *id;
    else
        random_hex(history->id.text, HISTORY_ID_DIGITS);
}

uint64_t history_span(struct slice batch) {
    return RECORD_HEADER_SIZE + batch.len;
}

bool history_append(struct history *history, struct slice batch, bool keep) {
    struct backlog *backlog = &history->backlog;
    uint64_t end = backlog->end + history_span(batch);
    if (keep) {
        uint8_t header[RECORD_HEADER_SIZE];
        record_header_write(header, (struct record){STREAM_BATCH, batch.data, batch.len},
                            STREAM_SALT, backlog->end);
        if (backlog_append(backlog, (struct slice){(const char *)header, sizeof header}) &&
            backlog_append(backlog, batch))
            return true;
    }
    backlog_reset(backlog, end);
    return !keep;
}

bool history_reaches(const struct history *history, struct slice id, uint64_t offset) {
    if (offset < history->backlog.start || offset > history->backlog.end) return false;
    return slice_equals(id, slice_of(history->id.text)) ||
           (slice_equals(id, slice_of(history->parent.text)) && offset <= history->parent_end);
}
