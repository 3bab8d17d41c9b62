#include "server/replication/roster.h"

const struct seat *roster_find(const struct roster *roster, uint64_t node) {
    for (size_t i = 0; i < roster->count; i++)
        if (roster->seats[i].node == node) return &roster->seats[i];
    return NULL;
}

void roster_propose(struct roster *roster, uint64_t node, uint32_t address, uint8_t votes) {
    const struct seat *found = roster_find(roster, node);
    size_t index = found ? (size_t)(found - roster->seats) : roster->count;
    if (index == ROSTER_MOST_SEATS) return;
    roster->seats[index] = (struct seat){node, address, found ? found->before : 0, votes};
    roster->count += !found;
}

bool roster_is_changing(const struct roster *roster) {
    for (size_t i = 0; i < roster->count; i++)
        if (roster->seats[i].before != roster->seats[i].after) return true;
    return false;
}

void roster_settle(struct roster *roster) {
    size_t kept = 0;
    for (size_t i = 0; i < roster->count; i++) {
        struct seat seat = roster->seats[i];
        seat.before = seat.after;
        if (seat.after > 0) roster->seats[kept++] = seat;
    }
    roster->count = kept;
}

static bool quorum_reaches(const struct roster *roster, const uint64_t *values, uint64_t value) {
    int lead_before = 0, lead_after = 0;
    for (size_t i = 0; i < roster->count; i++) {
        int side = values[i] >= value ? 1 : -1;
        lead_before += side * roster->seats[i].before;
        lead_after += side * roster->seats[i].after;
    }
    return lead_before > 0 && lead_after > 0;
}

uint64_t roster_agreed(const struct roster *roster, const uint64_t *values) {
    uint64_t best = 0;
    for (size_t i = 0; i < roster->count; i++)
        if (values[i] > best && quorum_reaches(roster, values, values[i])) best = values[i];
    return best;
}

void roster_write(const struct roster *roster, struct fields *out) {
    fields_add_number(out, roster->count);
    for (size_t i = 0; i < roster->count; i++) {
        fields_add_number(out, roster->seats[i].node);
        fields_add_number(out, roster->seats[i].address);
        fields_add_number(out, roster->seats[i].before);
        fields_add_number(out, roster->seats[i].after);
    }
}

void roster_read(struct roster *roster, struct field_reader *reader) {
    roster->count = fields_take_number(reader, ROSTER_MOST_SEATS);
    for (size_t i = 0; i < roster->count; i++) {
        roster->seats[i].node = fields_take_number(reader, NAME_MOST);
        roster->seats[i].address = (uint32_t)fields_take_number(reader, UINT32_MAX);
        roster->seats[i].before = (uint8_t)fields_take_number(reader, REPLICA_VOTES);
        roster->seats[i].after = (uint8_t)fields_take_number(reader, REPLICA_VOTES);
    }
}
