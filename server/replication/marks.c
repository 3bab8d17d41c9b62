#include "server/replication/marks.h"

static struct mark at(const struct marks *marks, size_t index) {
    return marks->ring[(marks->first + index) % MARKS_MOST];
}

void marks_clear(struct marks *marks) {
    marks->count = 0;
}

void marks_add(struct marks *marks, struct mark mark, uint64_t settled) {
    for (; marks->count > 1 && at(marks, 1).journal <= settled; marks->count--)
        marks->first = (marks->first + 1) % MARKS_MOST;
    if (marks->count < MARKS_MOST) marks->count++;
    marks->ring[(marks->first + marks->count - 1) % MARKS_MOST] = mark;
}

uint64_t marks_stream_within(const struct marks *marks, uint64_t journal) {
    for (size_t i = marks->count; i-- > 0;)
        if (at(marks, i).journal <= journal) return at(marks, i).stream;
    return 0;
}

uint64_t marks_journal_within(const struct marks *marks, uint64_t stream) {
    for (size_t i = marks->count; i-- > 0;)
        if (at(marks, i).stream <= stream) return at(marks, i).journal;
    return 0;
}

uint64_t marks_stream_covering(const struct marks *marks, uint64_t journal, uint64_t otherwise) {
    for (size_t i = 0; i < marks->count; i++)
        if (at(marks, i).journal >= journal) return at(marks, i).stream;
    return otherwise;
}
