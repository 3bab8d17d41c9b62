/* Header: the length, as a varint, and then the role as one byte unless it is STRING_UNKNOWN.
 * Change: an offset, as a varint, and the sized bytes to write there; or ROLE_CHANGE in place of
 * the offset, and the new role as one byte.
 * Recipe: an enum bits_operation, as one byte, which combines the sources. */
#include "server/values/string.h"

#include "server/base/memory.h"
#include "server/keyspace/capture.h"
#include "server/values/bits.h"

#define ROLE_CHANGE (STRING_MAX_SIZE + 1)

/* A block is rounded up to a size class, so growth is amortised with no capacity to store. There
 * are 16 classes to each doubling, which wastes 3% on average. */
static size_t size_class(size_t size) {
    size_t step = size <= 128 ? 8 : (size_t)1 << (63 - __builtin_clzll(size) - 4);
    return (size + step - 1) & ~(step - 1);
}

static void *classed_allocate(struct filter_mem *mem, size_t size) {
    mem = memory_for_data();
    return size > STRING_MAX_SIZE ? NULL : mem->allocate(mem, size_class(size));
}

/* Strings never shrink in place, so the slack is still zero. */
static void *classed_resize(struct filter_mem *mem, void *block, size_t size, size_t new_size) {
    mem = memory_for_data();
    if (new_size <= size_class(size)) return block;
    if (new_size > STRING_MAX_SIZE) return NULL;
    return mem->resize(mem, block, size_class(size), size_class(new_size));
}

static void classed_release(struct filter_mem *mem, void *block, size_t size) {
    mem = memory_for_data();
    if (block) mem->release(mem, block, size_class(size));
}

static struct filter_mem classed = {classed_allocate, classed_resize, classed_release};

bool string_value_create_zeroed(size_t size, struct value *out) {
    string_value_cast(out, STRING_PLAIN);
    return region_allocate(&out->string, &classed, size);
}

bool string_value_create(struct slice bytes, struct value *out) {
    if (!string_value_create_zeroed(bytes.len, out)) return false;
    if (bytes.len > 0) memcpy(out->string.bytes, bytes.data, bytes.len);
    return true;
}

static bool apply_write(struct keyspace *keyspace, struct entry *entry, size_t offset,
                        struct slice bytes) {
    struct region *string = &entry->value.string;
    size_t end = offset + bytes.len;
    keyspace_will_change(keyspace, entry);
    if (end > string->size && !region_grow(string, &classed, end)) return false;
    if (bytes.len == 0) return true;
    region_will_write(string, offset, bytes.len);
    memcpy(string->bytes + offset, bytes.data, bytes.len);
    return true;
}

static bool already_holds(const struct region *string, size_t offset, struct slice bytes) {
    if (offset + bytes.len > string->size) return false;
    if (bytes.len == 0) return true;
    /* The first byte nearly always decides, and saves a call. */
    return string->bytes[offset] == (uint8_t)bytes.data[0] &&
           memcmp(string->bytes + offset, bytes.data, bytes.len) == 0;
}

static void journal_write(struct keyspace *keyspace, struct entry *entry, size_t offset,
                          struct slice bytes) {
    size_t most = 2 * VARINT_MAX_SIZE + bytes.len;
    struct encoder change = {keyspace_reserve_change(keyspace, entry, most), 0};
    if (!change.out) return;
    encode_varint(&change, offset);
    encode_varint(&change, bytes.len);
    encode_bytes(&change, bytes.data, bytes.len);
    keyspace_commit_change(keyspace, entry, change.size, 1);
}

bool string_value_write(struct keyspace *keyspace, struct entry *entry, size_t offset,
                        struct slice bytes) {
    if (already_holds(&entry->value.string, offset, bytes)) return true;
    if (!apply_write(keyspace, entry, offset, bytes)) return false;
    journal_write(keyspace, entry, offset, bytes);
    return true;
}

void string_value_journal(struct keyspace *keyspace, struct entry *entry, size_t offset,
                          size_t size) {
    const uint8_t *bytes = entry->value.string.bytes + offset;
    if (!region_bytes_are_zero(bytes, size))
        journal_write(keyspace, entry, offset, (struct slice){(const char *)bytes, size});
}

static void *refuse_to_resize(void *bytes, size_t size) {
    (void)bytes;
    (void)size;
    return NULL;
}

bool string_value_hold_written(struct value *value, struct value *out) {
    /* A piece's framing takes under 1% of it, and there is a little more for each region. */
    enum { BYTES_A_FRAMING_BYTE = 64, FRAMING_A_REGION = 64 };
    struct buffer header = EMPTY_BUFFER;
    value->type->encode(value, &header);
    size_t size = value_stored_size(value);
    size += size / BYTES_A_FRAMING_BYTE + header.len +
            (value->type->region_count(value) + 2) * FRAMING_A_REGION;
    buffer_release(&header);
    memory_suspend_limit();
    bool made = size <= memory_headroom() && string_value_create_zeroed(size, out);
    memory_resume_limit();
    if (!made) return false;
    struct buffer written = {
        .data = (char *)out->string.bytes, .capacity = size, .resize = refuse_to_resize};
    value_write(value, false, &written);
    if (written.failed) out->type->release(out);
    return !written.failed;
}

void string_value_set_role(struct keyspace *keyspace, struct entry *entry, enum string_role role) {
    if (string_value_role(&entry->value) == role) return;
    keyspace_will_change(keyspace, entry);
    string_value_cast(&entry->value, role);
    struct encoder change = {keyspace_reserve_change(keyspace, entry, VARINT_MAX_SIZE + 1), 0};
    if (!change.out) return;
    encode_varint(&change, ROLE_CHANGE);
    encode_uint(&change, role, 1);
    keyspace_commit_change(keyspace, entry, change.size, 1);
}

/* Whether the bytes are UTF-8 without control characters, apart from a last one that is cut off. */
static bool is_text(const uint8_t *bytes, size_t size) {
    int continuations = 0;
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = bytes[i];
        if (((byte & 0xc0) == 0x80) != (continuations > 0) || byte == 0x7f || byte > 0xf4)
            return false;
        if (byte < ' ' && byte != '\t' && byte != '\n' && byte != '\r') return false;
        continuations = continuations > 0 ? continuations - 1
                                          : (byte >= 0xc0) + (byte >= 0xe0) + (byte >= 0xf0);
    }
    return true;
}

/* A cache that was moved in from Redis must not fill the memory for good, so text counts as plain.
 * The hashed bits of a filter spell 32 bytes of text less than once in 10^11 times. */
bool string_value_may_be_bitmap(const struct value *value) {
    enum { SHORTEST_TEXT = 32, MOST_EXAMINED = 256 };
    const struct region *string = &value->string;
    enum string_role role = string_value_role(value);
    if (role != STRING_UNKNOWN) return role != STRING_PLAIN;
    return string->size < SHORTEST_TEXT ||
           !is_text(string->bytes, string->size < MOST_EXAMINED ? string->size : MOST_EXAMINED);
}

static enum value_status string_replay(struct keyspace *keyspace, struct entry *entry,
                                       struct decoder *change) {
    while (change->left > 0) {
        uint64_t offset = decode_varint(change);
        if (offset == ROLE_CHANGE) {
            uint64_t role = decode_uint(change, 1);
            if (change->failed || role >= STRING_ROLES) return VALUE_BAD_DATA;
            string_value_cast(&entry->value, (enum string_role)role);
            continue;
        }
        struct slice bytes = decode_sized(change);
        if (change->failed || offset > STRING_MAX_SIZE || bytes.len > STRING_MAX_SIZE - offset)
            return VALUE_BAD_DATA;
        if (!apply_write(keyspace, entry, offset, bytes)) return VALUE_NO_MEMORY;
    }
    return VALUE_OK;
}

static void string_release(struct value *value) {
    region_release(&value->string, &classed);
}

static enum value_status string_copy(const struct value *value, struct value *out) {
    out->type = value->type;
    return region_copy(&out->string, &classed, &value->string) ? VALUE_OK : VALUE_NO_MEMORY;
}

static enum value_status string_derive(const struct ingredients *from, struct value *out,
                                       const char **reason) {
    (void)reason;
    if (from->count == 0 || from->method.len != 1 || (uint8_t)from->method.data[0] > BITS_ONE)
        return VALUE_BAD_DATA;
    size_t size = 0;
    enum string_role role = STRING_BITMAP;
    for (size_t i = 0; i < from->count; i++) {
        const struct value *source = &from->sources[i];
        if (!source->type) continue;
        if (!value_is_string(source)) return VALUE_BAD_DATA;
        if (string_value_role(source) == STRING_INCOMPLETE) role = STRING_INCOMPLETE;
        if (source->string.size > size) size = source->string.size;
    }
    struct slice *sources = memory_allocate(from->count * sizeof *sources);
    bool made = sources && string_value_create_zeroed(size, out);
    if (made) {
        for (size_t i = 0; i < from->count; i++)
            sources[i] = from->sources[i].type ? string_value_bytes(&from->sources[i]) : SLICE("");
        string_value_cast(out, role);
        bits_combine((enum bits_operation)from->method.data[0], sources, from->count,
                     out->string.bytes, size);
    }
    memory_free(sources);
    return made ? VALUE_OK : VALUE_NO_MEMORY;
}

static size_t string_memory(const struct value *value) {
    return size_class(value->string.size);
}

static void string_encode(const struct value *value, struct buffer *header) {
    buffer_append_varint(header, value->string.size);
    if (string_value_role(value) != STRING_UNKNOWN)
        buffer_append_varint(header, string_value_role(value));
}

static enum value_status string_decode(struct slice header, struct value *out) {
    struct decoder in = decoder_of(header);
    uint64_t size = decode_varint(&in);
    uint64_t role = in.left > 0 ? decode_uint(&in, 1) : STRING_UNKNOWN;
    if (in.failed || in.left > 0 || size > STRING_MAX_SIZE || role >= STRING_ROLES)
        return VALUE_BAD_DATA;
    if (!string_value_create_zeroed(size, out)) return VALUE_NO_MEMORY;
    string_value_cast(out, (enum string_role)role);
    return VALUE_OK;
}

static size_t string_region_count(const struct value *value) {
    return value->string.size > 0;
}

static struct region *string_region(struct value *value, size_t index) {
    (void)index;
    return &value->string;
}

static enum value_status string_seal(struct value *value) {
    (void)value;
    return VALUE_OK;
}

#define STRING_TYPE                                                                                \
    {                                                                                              \
        .id = VALUE_STRING, .name = "string", .release = string_release, .copy = string_copy,      \
        .memory = string_memory, .encode = string_encode, .decode = string_decode,                 \
        .region_count = string_region_count, .region = string_region, .seal = string_seal,         \
        .replay = string_replay, .derive = string_derive,                                          \
    }

const struct value_type string_types[STRING_ROLES] = {STRING_TYPE, STRING_TYPE, STRING_TYPE,
                                                      STRING_TYPE};
