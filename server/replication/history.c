#include "server/replication/history.h"

#include "server/replication/wire.h"

void history_restart(struct history *history, uint64_t family) {
    history->charter = (struct charter){.family = family, .id = charter_draw_id()};
    history->borrowed = false;
    backlog_reset(&history->backlog, history_offset(history) + HISTORY_FIRST_OFFSET);
}

void history_adopt(struct history *history, const struct charter *charter, uint64_t offset) {
    history->charter = *charter;
    history->borrowed = history->shared = true;
    backlog_reset(&history->backlog, offset);
}

void history_branch(struct history *history) {
    charter_branch(&history->charter, charter_draw_id(), history_offset(history));
    history->borrowed = false;
}

void history_release(struct history *history) {
    backlog_reset(&history->backlog, 0);
}

bool history_append(struct history *history, struct record record, bool keep) {
    struct backlog *backlog = &history->backlog;
    uint64_t end = backlog->end + history_span(record);
    if (keep) {
        uint8_t header[RECORD_HEADER_SIZE];
        record_header_write(header, record, STREAM_SALT, backlog->end);
        if (backlog_append(backlog, (struct slice){(const char *)header, sizeof header}) &&
            backlog_append(backlog, (struct slice){record.payload, record.size}))
            return true;
    }
    backlog_reset(backlog, end);
    return !keep;
}

bool history_contains(const struct history *history, const struct history_id *id, uint64_t offset) {
    if (history_id_equals(id, &history->charter.id)) return offset <= history_offset(history);
    const struct ancestor *ancestor = charter_find_ancestor(&history->charter, id);
    return ancestor && offset <= ancestor->end;
}

bool history_reaches(const struct history *history, const struct history_id *id, uint64_t offset) {
    return offset >= history->backlog.start && offset <= history_offset(history) &&
           history_contains(history, id, offset);
}
