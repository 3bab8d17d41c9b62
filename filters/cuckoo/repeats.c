#include "filters/cuckoo/repeats.h"

/* Stored as it stands. Entries never move, so a dump taken in chunks cannot miss one. */
struct entry {
    uint64_t fingerprint; /* 0 if never used, which ends a search. */
    uint32_t left;
    uint32_t count; /* 0 if free. UINT32_MAX has lost count, and stays. */
};
_Static_assert(sizeof(struct entry) == 16, "entries have no padding");

enum { MAX_PROBES = 32, MIN_ENTRIES = 4 };

struct position {
    size_t segment;
    struct entry *entry; /* NULL for none. */
};

static uint64_t segment_bytes(struct repeats_shape shape, size_t segment) {
    return sizeof(struct entry) * shape.first_entries << 2 * segment;
}

struct repeats_shape repeats_shape_plan(struct cuckoo_shape table) {
    double collisions = (double)table.capacity * cuckoo_shape_rate(table, table.capacity) / 2;
    /* The last segment can then hold an entry for every slot. */
    uint64_t least = cuckoo_shape_slots(table) >> 2 * (REPEATS_MAX_SEGMENTS - 2);
    uint64_t entries = (uint64_t)(3 * collisions);
    return (struct repeats_shape){.first_entries =
                                      (uint32_t)(MIN_ENTRIES + (entries > least ? entries : least)),
                                  .segments = 1};
}

bool repeats_shape_is_valid(struct repeats_shape shape, struct cuckoo_shape table) {
    return shape.first_entries > 0 && shape.first_entries <= cuckoo_shape_slots(table) &&
           shape.segments > 0 && shape.segments <= REPEATS_MAX_SEGMENTS;
}

uint64_t repeats_shape_bytes(struct repeats_shape shape, struct cuckoo_shape table) {
    uint64_t bytes = shape.dense ? cuckoo_shape_slots(table) : 0;
    for (size_t i = 0; i < shape.segments; i++) bytes += segment_bytes(shape, i);
    return bytes;
}

bool repeats_create(struct repeats *repeats, struct repeats_shape shape, struct cuckoo_shape table,
                    struct filter_mem *mem) {
    *repeats = (struct repeats){.shape = shape};
    for (size_t i = 0; i < shape.segments; i++)
        if (!region_allocate(&repeats->segments[i], mem, segment_bytes(shape, i))) return false;
    return !shape.dense || region_allocate(&repeats->dense, mem, cuckoo_shape_slots(table));
}

void repeats_destroy(struct repeats *repeats, struct filter_mem *mem) {
    for (size_t i = 0; i < repeats_region_count(repeats); i++)
        region_release(repeats_region(repeats, i), mem);
}

size_t repeats_region_count(const struct repeats *repeats) {
    return (size_t)repeats->shape.segments + repeats->shape.dense;
}

struct region *repeats_region(struct repeats *repeats, size_t index) {
    return index < repeats->shape.segments ? &repeats->segments[index] : &repeats->dense;
}

/* The place's own entry if it has one in use, otherwise the first free one that it could take. */
static struct position search(const struct repeats *repeats, struct cuckoo_place place) {
    uint64_t hash = (place.left * UINT64_C(0xd6e8feb86659fd93) ^ place.fingerprint) *
                    UINT64_C(0x9e3779b97f4a7c15);
    struct position vacancy = {0};
    for (size_t segment = 0; segment < repeats->shape.segments; segment++) {
        struct entry *entries = (struct entry *)repeats->segments[segment].bytes;
        size_t size = repeats->segments[segment].size / sizeof *entries;
        size_t at = hash_to_range(hash, size);
        for (size_t probes = size < MAX_PROBES ? size : MAX_PROBES; probes > 0; probes--) {
            struct entry *entry = &entries[at];
            if (entry->count == 0) {
                if (!vacancy.entry) vacancy = (struct position){segment, entry};
                if (entry->fingerprint == 0) break;
            } else if (entry->fingerprint == place.fingerprint && entry->left == place.left) {
                return (struct position){segment, entry};
            }
            if (++at == size) at = 0;
        }
    }
    return vacancy;
}

static void write_entry(struct repeats *repeats, struct position position,
                        struct cuckoo_place place, uint32_t count) {
    struct region *segment = &repeats->segments[position.segment];
    region_will_write(segment, (size_t)((uint8_t *)position.entry - segment->bytes),
                      sizeof(struct entry));
    *position.entry = (struct entry){place.fingerprint, (uint32_t)place.left, count};
}

static uint8_t read_byte(const struct repeats *repeats, uint64_t slot_number) {
    return repeats->shape.dense ? repeats->dense.bytes[slot_number] : 0;
}

static void write_byte(struct repeats *repeats, uint64_t slot_number, uint8_t value) {
    region_will_write(&repeats->dense, slot_number, 1);
    repeats->dense.bytes[slot_number] = value;
}

uint64_t repeats_count(const struct repeats *repeats, struct repeats_key key) {
    const struct entry *entry = search(repeats, key.place).entry;
    return read_byte(repeats, key.slot_number) + (uint64_t)(entry ? entry->count : 0);
}

bool repeats_add(struct repeats *repeats, struct repeats_key key) {
    uint8_t byte = read_byte(repeats, key.slot_number);
    if (repeats->shape.dense && byte < UINT8_MAX) {
        write_byte(repeats, key.slot_number, byte + 1);
        return true;
    }
    struct position position = search(repeats, key.place);
    if (!position.entry) return false;
    if (position.entry->count < UINT32_MAX)
        write_entry(repeats, position, key.place, position.entry->count + 1);
    return true;
}

enum filter_status repeats_grow(struct repeats *repeats, struct cuckoo_shape table,
                                struct filter_mem *mem) {
    size_t next = repeats->shape.segments;
    uint64_t bytes = segment_bytes(repeats->shape, next), slots = cuckoo_shape_slots(table);
    if (!repeats->shape.dense && bytes > slots / 2) {
        if (!region_allocate(&repeats->dense, mem, slots)) return FILTER_NO_MEMORY;
        repeats->shape.dense = true;
        return FILTER_OK;
    }
    if (next == REPEATS_MAX_SEGMENTS) return FILTER_FULL;
    if (!region_allocate(&repeats->segments[next], mem, bytes)) return FILTER_NO_MEMORY;
    repeats->shape.segments++;
    return FILTER_OK;
}

bool repeats_remove(struct repeats *repeats, struct repeats_key key) {
    uint8_t byte = read_byte(repeats, key.slot_number);
    if (byte > 0) {
        write_byte(repeats, key.slot_number, byte - 1);
        return true;
    }
    struct position position = search(repeats, key.place);
    if (!position.entry || position.entry->count == 0) return false;
    if (position.entry->count < UINT32_MAX)
        write_entry(repeats, position, key.place, position.entry->count - 1);
    return true;
}

void repeats_move(struct repeats *repeats, uint64_t from_slot_number, uint64_t to_slot_number) {
    uint8_t byte = read_byte(repeats, from_slot_number);
    if (byte == 0) return;
    write_byte(repeats, to_slot_number, byte);
    write_byte(repeats, from_slot_number, 0);
}
