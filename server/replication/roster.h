/* server/replication/roster.h: the servers whose word counts, and what makes a quorum of them.
 *
 * A quorum is more than half of the votes. A replica has two votes and the primary one, so the
 * replicas can always outvote a primary that is gone: of three servers any two make a quorum, and
 * of two the replica does by itself while the primary does not.
 *
 * A roster changes in two steps. First each seat names its votes both before and after, and a
 * quorum must be one by both counts. Once such a quorum has stored that roster, it is settled. So a
 * server that has missed a change cannot gather a quorum without meeting one that knows of it. */
#pragma once

#include "server/replication/fields.h"

enum { ROSTER_MOST_SEATS = 12, PRIMARY_VOTES = 1, REPLICA_VOTES = 2 };

/* Nodes and families have names of fifteen digits at most, so that a full roster fits in a note. */
#define NAME_MOST UINT64_C(999999999999999)

struct seat {
    uint64_t node;
    uint32_t address; /* A digest of where the primary last saw that node. */
    uint8_t before, after;
};

/* A plain value. Zeroed, it has no seats. */
struct roster {
    size_t count;
    struct seat seats[ROSTER_MOST_SEATS];
};

/* NULL if the node has none. */
const struct seat *roster_find(const struct roster *roster, uint64_t node);
/* Sets the node's votes after the change. A full roster takes no new seat. */
void roster_propose(struct roster *roster, uint64_t node, uint32_t address, uint8_t votes);
bool roster_is_changing(const struct roster *roster);
/* Ends the change, and removes the seats that have no votes left. */
void roster_settle(struct roster *roster);

/* Given a value for each seat, the highest value that a quorum has reached. 0 without seats. */
uint64_t roster_agreed(const struct roster *roster, const uint64_t *values);

void roster_write(const struct roster *roster, struct fields *out);
void roster_read(struct roster *roster, struct field_reader *reader);
