#include "server/storage/import/tally.h"

#include <inttypes.h>

void tally_add(struct tally *tally, const char *type) {
    size_t row = 0;
    while (row < tally->row_count && row + 1 < TALLY_TYPES &&
           strcmp(tally->rows[row].type, type) != 0)
        row++;
    if (row == tally->row_count) {
        snprintf(tally->rows[row].type, TYPE_NAME_SIZE, "%s",
                 row + 1 < TALLY_TYPES ? type : "other");
        tally->row_count++;
    }
    tally->rows[row].keys++;
    tally->keys++;
}

void tally_write(const struct tally *tally, struct buffer *out) {
    for (size_t i = 0; i < tally->row_count; i++)
        buffer_printf(out, "%s%s=%" PRIu64, i > 0 ? "," : "", tally->rows[i].type,
                      tally->rows[i].keys);
}
