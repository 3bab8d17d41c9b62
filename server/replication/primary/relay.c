#include "server/replication/primary/relay.h"

#include "server/dispatch/head_starts.h"

void relay_disown(struct feeds *feeds) {
    feeds_drop_all(feeds, "this server's own copy may differ from its primary's");
    node_disown_data(feeds->node);
}

static const char *complaint_of(enum value_status status) {
    if (status == VALUE_NO_MEMORY) return "out of memory for a change from the primary";
    if (status == VALUE_NO_DATABASE)
        return "the primary uses more databases than `databases` allows";
    return "a change from the primary does not fit this copy";
}

static const char *apply_batch(struct feeds *feeds, struct record record) {
    struct node *node = feeds->node;
    const struct replication_needs *server = node->server;
    node->is_relaying = true;
    enum value_status status =
        head_starts_replay(server->dispatcher, (struct slice){record.payload, record.size});
    bool has_gap = server->journal->batch.failed;
    journal_flush(server->journal);
    node->is_relaying = false;
    if (status != VALUE_OK) {
        relay_disown(feeds);
        return complaint_of(status);
    }
    feeds_append(feeds, record);
    if (has_gap)
        node_store(node); /* A gap takes the note away. */
    else
        node_mark(node);
    return NULL;
}

static const char *apply_charter(struct feeds *feeds, struct record record) {
    struct field_reader reader = {.rest = {record.payload, record.size}};
    struct charter charter;
    charter_read(&charter, &reader);
    if (!fields_are_done(&reader)) return "the primary's stream has a malformed charter";
    feeds->node->history.charter = charter;
    feeds_append(feeds, record);
    node_store(feeds->node);
    return NULL;
}

const char *relay_apply(struct feeds *feeds, struct record record) {
    if (record.type == STREAM_BATCH && record.size > 0) return apply_batch(feeds, record);
    if (record.type == STREAM_CHARTER) return apply_charter(feeds, record);
    return "the primary's stream has an unknown record";
}
