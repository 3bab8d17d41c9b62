#include "persistence/rdb/packed.h"

#include <inttypes.h>

enum { LIST_END = 0xff, ZIPLIST_LONG_BACK_LENGTH = 0xfe };

#define MALFORMED "a packed list is malformed"

struct packed_list packed_open(struct rdb_bytes bytes, bool is_ziplist) {
    struct packed_list list = {{.memory = (const uint8_t *)bytes.data, .left = bytes.len},
                               is_ziplist};
    if (rdb_read_fixed(&list.bytes, 4) != bytes.len) rdb_fail(&list.bytes, MALFORMED);
    /* The last element's offset, and a count that may say "unknown". */
    rdb_read_fixed(&list.bytes, is_ziplist ? 4 + 2 : 2);
    return list;
}

static void set_integer(struct packed_element *element, uint64_t value, unsigned bits) {
    uint64_t sign = UINT64_C(1) << (bits - 1);
    int length = snprintf(element->digits, sizeof element->digits, "%" PRId64,
                          (int64_t)((value ^ sign) - sign));
    element->text = (struct rdb_bytes){element->digits, length};
}

static void take_integer(struct rdb_reader *bytes, struct packed_element *element, size_t size) {
    set_integer(element, rdb_read_fixed(bytes, size), 8 * size);
}

static void take_text(struct rdb_reader *bytes, struct packed_element *element, uint64_t size) {
    element->text = (struct rdb_bytes){(const char *)rdb_borrow_bytes(bytes, size), size};
}

/* Seven bits a byte. Redis 7 began with a needless zero byte when all the others were full. */
static void skip_back_length(struct rdb_reader *bytes, uint64_t size) {
    if (rdb_read_fixed(bytes, 1) == 0) rdb_read_fixed(bytes, 1);
    for (; size >= 128; size >>= 7) rdb_read_fixed(bytes, 1);
}

static void take_listpack_element(struct rdb_reader *bytes, uint64_t lead,
                                  struct packed_element *element) {
    static const uint8_t integer_sizes[] = {2, 3, 4, 8};
    uint64_t before = bytes->left + 1;
    if (lead < 0x80)
        set_integer(element, lead, 8);
    else if (lead < 0xc0)
        take_text(bytes, element, lead - 0x80);
    else if (lead < 0xe0)
        set_integer(element, (lead - 0xc0) << 8 | rdb_read_fixed(bytes, 1), 13);
    else if (lead < 0xf0)
        take_text(bytes, element, (lead - 0xe0) << 8 | rdb_read_fixed(bytes, 1));
    else if (lead == 0xf0)
        take_text(bytes, element, rdb_read_fixed(bytes, 4));
    else if (lead <= 0xf4)
        take_integer(bytes, element, integer_sizes[lead - 0xf1]);
    else
        rdb_fail(bytes, MALFORMED);
    skip_back_length(bytes, before - bytes->left);
}

static void take_ziplist_element(struct rdb_reader *bytes, uint64_t back_length,
                                 struct packed_element *element) {
    static const uint8_t integer_sizes[] = {2, 4, 8, 3};
    if (back_length == ZIPLIST_LONG_BACK_LENGTH) rdb_read_fixed(bytes, 4);
    uint64_t lead = rdb_read_fixed(bytes, 1);
    if (lead < 0x40)
        take_text(bytes, element, lead);
    else if (lead < 0x80)
        take_text(bytes, element, (lead - 0x40) << 8 | rdb_read_fixed(bytes, 1));
    else if (lead == 0x80)
        take_text(bytes, element, __builtin_bswap32(rdb_read_fixed(bytes, 4)));
    else if (lead >= 0xc0 && lead % 16 == 0)
        take_integer(bytes, element, integer_sizes[(lead - 0xc0) / 16]);
    else if (lead == 0xfe)
        take_integer(bytes, element, 1);
    else if (lead > 0xf0 && lead < 0xfe)
        set_integer(element, lead - 0xf1, 8);
    else
        rdb_fail(bytes, MALFORMED);
}

bool packed_next(struct packed_list *list, struct packed_element *element) {
    struct rdb_reader *bytes = &list->bytes;
    uint64_t lead = rdb_read_fixed(bytes, 1);
    if (lead == LIST_END) return bytes->left == 0 ? false : rdb_fail(bytes, MALFORMED);
    if (list->is_ziplist)
        take_ziplist_element(bytes, lead, element);
    else
        take_listpack_element(bytes, lead, element);
    return !bytes->problem;
}
