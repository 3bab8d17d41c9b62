#include "tests/unit/filters/support/ids.h"

#include "filters/hash.h"
#include "tests/unit/filters/support/unit.h"

/* Not a multiple of the engines' batch, so that calls end in a partial one. */
enum { CALL_SIZE = 300 };

struct filter_time ids_now;

struct call {
    uint64_t ids[CALL_SIZE];
    struct filter_item items[CALL_SIZE];
    uint8_t answers[CALL_SIZE];
};

static size_t fill(struct call *call, uint64_t first, uint64_t left) {
    size_t size = left < CALL_SIZE ? left : CALL_SIZE;
    for (size_t i = 0; i < size; i++) {
        call->ids[i] = first + i;
        call->items[i] = id_item(&call->ids[i]);
        call->answers[i] = UINT8_MAX; /* No answer, so that one that is left out shows. */
    }
    return size;
}

struct id_outcomes ids_insert(struct filter *filter, uint64_t first, uint64_t count,
                              struct filter_journal *journal) {
    uint64_t totals[FILTER_ITEM_NO_MEMORY + 1] = {0};
    struct call call;
    for (uint64_t done = 0, size; done < count; done += size) {
        size = fill(&call, first + done, count - done);
        filter_date_inserts(filter, ids_now, journal);
        filter_insert(filter, call.items, size, false, call.answers, journal);
        for (size_t i = 0; i < size; i++) {
            if (call.answers[i] > FILTER_ITEM_NO_MEMORY) fail_msg("outcome %d", call.answers[i]);
            totals[call.answers[i]]++;
        }
    }
    return (struct id_outcomes){totals[FILTER_ITEM_PRESENT], totals[FILTER_ITEM_ADDED],
                                totals[FILTER_ITEM_FULL], totals[FILTER_ITEM_NO_MEMORY]};
}

void ids_add(struct filter *filter, uint64_t first, uint64_t count,
             struct filter_journal *journal) {
    struct id_outcomes outcomes = ids_insert(filter, first, count, journal);
    assert_int_equal(outcomes.present + outcomes.added, count);
}

uint64_t ids_found(struct filter *filter, uint64_t first, uint64_t count) {
    uint64_t found = 0;
    struct call call;
    for (uint64_t done = 0, size; done < count; done += size) {
        size = fill(&call, first + done, count - done);
        filter_lookup(filter, ids_now, call.items, size, call.answers);
        for (size_t i = 0; i < size; i++) found += call.answers[i];
    }
    filter_count_lookups(filter, count, found);
    return found;
}

void ids_assert_present(struct filter *filter, uint64_t first, uint64_t count) {
    assert_int_equal(ids_found(filter, first, count), count);
}

double ids_false_rate(struct filter *filter, uint64_t count) {
    return (double)ids_found(filter, FIRST_STRANGER, count) / (double)count;
}

uint64_t id_next_found(struct filter *filter, uint64_t first) {
    while (!id_found(filter, first)) first++;
    return first;
}

enum filter_outcome id_insert(struct filter *filter, uint64_t id, struct filter_journal *journal) {
    struct filter_item item = id_item(&id);
    uint8_t outcome;
    filter_date_inserts(filter, ids_now, journal);
    filter_insert(filter, &item, 1, false, &outcome, journal);
    return outcome;
}

bool id_found(struct filter *filter, uint64_t id) {
    struct filter_item item = id_item(&id);
    uint8_t found;
    filter_lookup(filter, ids_now, &item, 1, &found);
    return found;
}

uint64_t draw_below(uint64_t *state, uint64_t range) {
    ++*state;
    return hash_to_range(XXH3_64bits(state, sizeof *state), range);
}
