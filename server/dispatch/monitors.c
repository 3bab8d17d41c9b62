#include "server/dispatch/monitors.h"

#include <inttypes.h>

#include "server/base/clock.h"
#include "server/base/memory.h"

/* A line is made on the loop's time, so a vast request is cut short. */
enum { MOST_SHOWN_BYTES = 1 << 20 };

struct monitor {
    struct list link;
    struct session_observer observer;
    struct session *session;
};

static void on_closed(struct session_observer *observer) {
    struct monitor *monitor = CONTAINER_OF(observer, struct monitor, observer);
    monitor->session->flags &= ~(unsigned)SESSION_MONITOR;
    list_remove(&observer->link);
    list_remove(&monitor->link);
    memory_free(monitor);
}

void monitors_init(struct monitors *monitors, struct push_limits limits) {
    monitors->limits = limits;
    list_init(&monitors->watching);
}

bool monitors_join(struct monitors *monitors, struct session *session) {
    struct monitor *monitor = memory_allocate(sizeof *monitor);
    if (!monitor) return false;
    monitor->session = session;
    monitor->observer.closed = on_closed;
    list_append(&session->observers, &monitor->observer.link);
    list_append(&monitors->watching, &monitor->link);
    session->flags |= SESSION_MONITOR;
    return true;
}

void monitors_leave(struct monitors *monitors, struct session *session) {
    LIST_FOR_EACH(link, &monitors->watching) {
        struct monitor *monitor = CONTAINER_OF(link, struct monitor, link);
        if (monitor->session == session) on_closed(&monitor->observer);
    }
}

static void append_quoted(struct buffer *line, struct slice text) {
    static const char special[] = "\\\"\n\r\t\a\b", letters[] = "\\\"nrtab",
                      digits[] = "0123456789abcdef";
    buffer_append(line, " \"", 2);
    for (size_t i = 0; i < text.len; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        const char *found = memchr(special, byte, sizeof special - 1);
        if (found)
            buffer_append(line, (char[]){'\\', letters[found - special]}, 2);
        else if (byte < ' ' || byte > '~')
            buffer_append(line, (char[]){'\\', 'x', digits[byte >> 4], digits[byte & 15]}, 4);
        else
            buffer_append(line, &byte, 1);
    }
    buffer_append(line, "\"", 1);
}

static void describe(const struct call *call, struct buffer *line) {
    int64_t now_us = clock_unix_us();
    buffer_printf(line, "+%" PRId64 ".%06" PRId64 " [%u %s]", now_us / 1000000, now_us % 1000000,
                  call->session->db,
                  call->origin & CALL_IN_SCRIPT ? "lua" : call->session->address);
    for (size_t i = 0, public = call_public_arguments(call); i < call->argc; i++) {
        struct slice argument = i < public ? call->argv[i] : SLICE("(redacted)");
        if (line->len + argument.len > MOST_SHOWN_BYTES) {
            buffer_printf(line, " \"... (%zu more arguments)\"", call->argc - i);
            break;
        }
        append_quoted(line, argument);
    }
    buffer_append(line, "\r\n", 2);
}

void monitors_show(struct monitors *monitors, const struct call *call) {
    if (call->command->flags & CMD_ADMIN) return;
    struct buffer line = EMPTY_BUFFER;
    describe(call, &line);
    size_t copies = 0;
    LIST_FOR_EACH(link, &monitors->watching) {
        struct session *session = CONTAINER_OF(link, struct monitor, link)->session;
        struct reply *push = pushes_begin(&monitors->limits, session, line.len, copies++);
        if (push && !line.failed) buffer_append(&push->out, line.data, line.len);
    }
    buffer_release(&line);
}
