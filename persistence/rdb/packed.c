#include "persistence/rdb/packed.h"

#include <inttypes.h>

enum { LIST_END = 0xff, ZIPLIST_LONG_BACK_LENGTH = 0xfe, ZIPMAP_LONG_SIZE = 0xfe };

#define MALFORMED "a packed list is malformed"

struct packed_list packed_open(struct rdb_bytes bytes, enum packing packing) {
    struct packed_list list = {.bytes = {.memory = (const uint8_t *)bytes.data, .left = bytes.len},
                               .packing = packing};
    if (packing != PACKED_ZIPMAP && rdb_read_fixed(&list.bytes, 4) != bytes.len)
        rdb_fail(&list.bytes, MALFORMED);
    /* Each has a count that may say "unknown". A ziplist has its last element's offset first. */
    static const uint8_t unused_sizes[] = {
        [PACKED_LISTPACK] = 2, [PACKED_ZIPLIST] = 4 + 2, [PACKED_ZIPMAP] = 1};
    rdb_read_fixed(&list.bytes, unused_sizes[packing]);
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

/* A value may be followed by spare bytes, whose number comes before it. */
static void take_zipmap_element(struct rdb_reader *bytes, uint64_t lead, bool is_value,
                                struct packed_element *element) {
    uint64_t size = lead == ZIPMAP_LONG_SIZE ? rdb_read_fixed(bytes, 4) : lead;
    uint64_t spare = is_value ? rdb_read_fixed(bytes, 1) : 0;
    take_text(bytes, element, size);
    rdb_skip_bytes(bytes, spare);
}

bool packed_next(struct packed_list *list, struct packed_element *element) {
    struct rdb_reader *bytes = &list->bytes;
    uint64_t lead = rdb_read_fixed(bytes, 1);
    if (lead == LIST_END) return bytes->left == 0 ? false : rdb_fail(bytes, MALFORMED);
    bool is_second = list->taken++ % 2 == 1;
    if (list->packing == PACKED_ZIPMAP)
        take_zipmap_element(bytes, lead, is_second, element);
    else if (list->packing == PACKED_ZIPLIST)
        take_ziplist_element(bytes, lead, element);
    else
        take_listpack_element(bytes, lead, element);
    return !bytes->problem;
}
