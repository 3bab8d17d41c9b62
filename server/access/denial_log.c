#include "server/access/denial_log.h"

#include <stdio.h>

#include "server/base/clock.h"
#include "server/base/memory.h"

/* A refusal like one of the last few, within a minute, only raises that one's count. */
enum { MERGE_DEPTH = 10, MERGE_MS = 60000, TEXT_SIZE = 129 };

const char *const acl_reason_names[ACL_ALLOWED] = {"auth", "command", "key", "channel"};

struct refusal {
    struct list link;
    enum acl_reason reason;
    const char *context;
    char object[TEXT_SIZE], user[TEXT_SIZE];
    struct buffer client;
    int64_t id, count, created_ms, updated_ms;
};

void acl_log_init(struct acl_log *log) {
    *log = (struct acl_log){0};
    list_init(&log->entries);
}

void acl_log_trim(struct acl_log *log, size_t kept) {
    LIST_FOR_EACH(link, &log->entries) {
        if (log->count <= kept) return;
        struct refusal *oldest = CONTAINER_OF(link, struct refusal, link);
        list_remove(link);
        log->count--;
        buffer_release(&oldest->client);
        memory_free(oldest);
    }
}

static struct refusal *find_alike(const struct acl_log *log, const struct refusal *fresh) {
    struct list *link = log->entries.previous;
    for (size_t i = 0; i < MERGE_DEPTH && i < log->count; i++, link = link->previous) {
        struct refusal *old = CONTAINER_OF(link, struct refusal, link);
        if (old->reason == fresh->reason && strcmp(old->context, fresh->context) == 0 &&
            strcmp(old->object, fresh->object) == 0 && strcmp(old->user, fresh->user) == 0 &&
            fresh->created_ms - old->updated_ms < MERGE_MS)
            return old;
    }
    return NULL;
}

void acl_log_add(struct acl_log *log, struct acl_denial denial, struct slice user,
                 const char *context, struct slice client) {
    log->denials[denial.reason]++;
    struct refusal fresh = {.reason = denial.reason,
                            .context = context,
                            .client = EMPTY_BUFFER,
                            .created_ms = clock_unix_ms()};
    snprintf(fresh.object, sizeof fresh.object, "%.*s", SLICE_PRINTF(denial.object));
    snprintf(fresh.user, sizeof fresh.user, "%.*s", SLICE_PRINTF(user));
    struct refusal *refusal = find_alike(log, &fresh);
    if (refusal) {
        list_remove(&refusal->link);
    } else {
        refusal = memory_allocate(sizeof *refusal);
        if (!refusal) return;
        *refusal = fresh;
        refusal->id = log->next_id++;
        log->count++;
    }
    refusal->count++;
    refusal->updated_ms = fresh.created_ms;
    refusal->client.len = 0;
    buffer_append(&refusal->client, client.data, client.len);
    list_append(&log->entries, &refusal->link);
}

static void reply_text_field(struct reply *reply, const char *name, const char *text) {
    reply_string(reply, name);
    reply_string(reply, text);
}

static void reply_number_field(struct reply *reply, const char *name, int64_t number) {
    reply_string(reply, name);
    reply_integer(reply, number);
}

void acl_log_reply(const struct acl_log *log, size_t most, struct reply *reply) {
    size_t count = most < log->count ? most : log->count;
    reply_array(reply, count);
    for (struct list *link = log->entries.previous; count-- > 0; link = link->previous) {
        const struct refusal *refusal = CONTAINER_OF(link, struct refusal, link);
        reply_map(reply, 10);
        reply_number_field(reply, "count", refusal->count);
        reply_text_field(reply, "reason", acl_reason_names[refusal->reason]);
        reply_text_field(reply, "context", refusal->context);
        reply_text_field(reply, "object", refusal->object);
        reply_text_field(reply, "username", refusal->user);
        reply_string(reply, "age-seconds");
        reply_double(reply, (double)(clock_unix_ms() - refusal->updated_ms) / 1000);
        reply_string(reply, "client-info");
        reply_bulk(reply, buffer_slice(&refusal->client));
        reply_number_field(reply, "entry-id", refusal->id);
        reply_number_field(reply, "timestamp-created", refusal->created_ms);
        reply_number_field(reply, "timestamp-last-updated", refusal->updated_ms);
    }
}
