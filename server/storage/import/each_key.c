#include "server/storage/import/each_key.h"

struct tour {
    key_visitor *visit;
    void *context;
    unsigned db;
    bool goes_on;
};

static void visit_entry(void *context, struct entry *entry) {
    struct tour *tour = context;
    tour->goes_on = tour->goes_on && tour->visit(tour->context, tour->db, entry);
}

bool each_key(const struct keyspace *keyspace, key_visitor *visit, void *context) {
    struct tour tour = {.visit = visit, .context = context, .goes_on = true};
    for (; tour.goes_on && tour.db < keyspace_databases(keyspace); tour.db++) {
        uint64_t cursor = 0;
        do cursor = keyspace_scan(keyspace, tour.db, cursor, visit_entry, &tour);
        while (tour.goes_on && cursor != 0);
    }
    return tour.goes_on;
}
