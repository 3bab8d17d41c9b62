#include "server/replication/charter.h"

#include "server/base/random.h"

uint64_t charter_draw_name(void) {
    return random_u64() % NAME_MOST + 1;
}

struct history_id charter_draw_id(void) {
    struct history_id id;
    random_hex(id.text, HISTORY_ID_DIGITS);
    return id;
}

void charter_branch(struct charter *charter, struct history_id id, uint64_t offset) {
    if (charter->ancestor_count < CHARTER_MOST_ANCESTORS) charter->ancestor_count++;
    memmove(charter->ancestors + 1, charter->ancestors,
            (charter->ancestor_count - 1) * sizeof *charter->ancestors);
    charter->ancestors[0] = (struct ancestor){charter->id, offset};
    charter->id = id;
}

const struct ancestor *charter_find_ancestor(const struct charter *charter,
                                             const struct history_id *id) {
    for (size_t i = 0; i < charter->ancestor_count; i++)
        if (history_id_equals(&charter->ancestors[i].id, id)) return &charter->ancestors[i];
    return NULL;
}

void charter_write(const struct charter *charter, struct fields *out) {
    fields_add_number(out, charter->family);
    fields_add_number(out, charter->epoch);
    fields_add_id(out, &charter->id);
    fields_add_number(out, charter->ancestor_count);
    for (size_t i = 0; i < charter->ancestor_count; i++) {
        fields_add_id(out, &charter->ancestors[i].id);
        fields_add_number(out, charter->ancestors[i].end);
    }
    roster_write(&charter->roster, out);
}

void charter_read(struct charter *charter, struct field_reader *reader) {
    charter->family = fields_take_number(reader, NAME_MOST);
    charter->epoch = fields_take_number(reader, INT32_MAX);
    charter->id = fields_take_id(reader);
    charter->ancestor_count = fields_take_number(reader, CHARTER_MOST_ANCESTORS);
    for (size_t i = 0; i < charter->ancestor_count; i++) {
        charter->ancestors[i].id = fields_take_id(reader);
        charter->ancestors[i].end = fields_take_number(reader, FIELD_MOST);
    }
    roster_read(&charter->roster, reader);
}
