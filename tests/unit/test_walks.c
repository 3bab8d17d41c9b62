/* Walks and captures that overlap, each of which must see its own instant. */
#include "server/base/memory.h"
#include "server/keyspace/capture.h"
#include "server/keyspace/walk.h"
#include "server/values/hash.h"
#include "server/values/string.h"
#include "tests/unit/filters/support/unit.h"
#include "tests/unit/support/dice.h"

enum { DATABASES = 3, KEYS = 3000, FIELDS = 2000, READERS = 3 };

static struct dice dice = {1};

static unsigned below(unsigned bound) {
    return (unsigned)dice_below(&dice, bound);
}

/* Each key holds a number above 0. */
struct picture {
    int64_t values[DATABASES][KEYS];
};

struct walker {
    struct walk *walk;
    struct picture unseen;
};

static void tick_off(void *context, unsigned db, struct entry *entry) {
    int64_t key, value;
    assert_true(slice_to_integer(entry_key(entry), &key));
    assert_true(slice_to_integer(string_value_bytes(&entry->value), &value));
    int64_t *expected = &((struct walker *)context)->unseen.values[db][key];
    assert_int_equal(value, *expected);
    *expected = 0;
}

static void change_keys(struct keyspace *keyspace, struct picture *now, int64_t stamp) {
    char digits[INTEGER_TEXT_SIZE], stamp_digits[INTEGER_TEXT_SIZE];
    unsigned db = below(DATABASES), other = (db + 1) % DATABASES, choice = below(8000);
    unsigned number = below(KEYS);
    struct slice key = slice_from_integer(digits, number);
    struct entry *entry = keyspace_find(keyspace, db, key);
    assert_int_equal(entry != NULL, now->values[db][number] != 0);
    if (choice == 0) {
        keyspace_flush(keyspace, db);
        memset(now->values[db], 0, sizeof now->values[db]);
    } else if (choice < 20) {
        keyspace_swap(keyspace, db, other);
        for (unsigned i = 0; i < KEYS; i++) {
            int64_t held = now->values[db][i];
            now->values[db][i] = now->values[other][i];
            now->values[other][i] = held;
        }
    } else if (entry && choice < 2000) {
        assert_int_equal(keyspace_db_of(keyspace, entry), db);
        assert_true(keyspace_move(keyspace, entry, other, key));
        now->values[other][number] = now->values[db][number];
        now->values[db][number] = 0;
    } else {
        struct value value;
        assert_true(string_value_create(slice_from_integer(stamp_digits, stamp), &value));
        assert_non_null(keyspace_put(keyspace, db, key, value, NO_EXPIRY, false));
        now->values[db][number] = stamp;
    }
}

/* Returns whether a walk came to its end. */
static bool advance_walker(struct keyspace *keyspace, struct walker *walker,
                           const struct picture *now) {
    static const struct picture nothing;
    if (!walker->walk) {
        unsigned db = below(2) ? below(DATABASES) : WALK_EVERY_DATABASE;
        walker->unseen = db == WALK_EVERY_DATABASE ? *now : nothing;
        if (db < DATABASES) memcpy(walker->unseen.values[db], now->values[db], sizeof *now->values);
        assert_non_null(walker->walk = keyspace_walk_begin(keyspace, db, tick_off, walker));
        return false;
    }
    bool gives_up = below(400) == 0;
    if (!gives_up && !keyspace_walk_step(walker->walk, 1 + below(20))) return false;
    if (!gives_up) assert_memory_equal(&walker->unseen, &nothing, sizeof nothing);
    walker->unseen = nothing; /* Any later visit fails. */
    keyspace_walk_end(walker->walk);
    walker->walk = NULL;
    return !gives_up;
}

static void each_walk_sees_each_key_once_as_it_stood(void **state) {
    (void)state;
    static struct picture now;
    static struct walker walkers[READERS];
    struct keyspace *keyspace = keyspace_create(DATABASES, NULL, value_type_by_id);
    unsigned completed = 0;
    for (int64_t stamp = 1; stamp < 150000; stamp++) {
        change_keys(keyspace, &now, stamp);
        completed += advance_walker(keyspace, &walkers[below(READERS)], &now);
        if (stamp % 500 == 0) keyspace_tidy(keyspace, 100);
    }
    assert_true(completed > 100);
    keyspace_destroy(keyspace);
}

struct hash_reader {
    struct value_capture *capture;
    struct buffer expected;
    struct value copy;
    size_t delivered;
};

static void list_field(void *out, struct slice name, struct slice content) {
    buffer_append_sized(out, name);
    buffer_append_sized(out, content);
}

static void keep_bytes(void *context, size_t index, size_t offset, const uint8_t *bytes,
                       size_t size) {
    struct hash_reader *reader = context;
    struct region *region = hash_type.region(&reader->copy, index);
    assert_true(offset + size <= region->size);
    memcpy(region->bytes + offset, bytes, size);
    reader->delivered += size;
}

static void begin_reading(struct hash_reader *reader, struct value *value) {
    struct buffer header = EMPTY_BUFFER;
    *reader = (struct hash_reader){.expected = EMPTY_BUFFER};
    hash_value_for_each(value->hash, list_field, &reader->expected);
    hash_type.encode(value, &header);
    assert_int_equal(hash_type.decode(buffer_slice(&header), &reader->copy), VALUE_OK);
    buffer_release(&header);
    assert_non_null(reader->capture = value_capture_begin(value, keep_bytes, reader));
}

static void end_reading(struct hash_reader *reader) {
    struct buffer found = EMPTY_BUFFER;
    value_capture_end(reader->capture);
    reader->capture = NULL;
    assert_int_equal(reader->delivered, hash_type.region(&reader->copy, 0)->size);
    assert_int_equal(hash_type.seal(&reader->copy), VALUE_OK);
    hash_value_for_each(reader->copy.hash, list_field, &found);
    assert_true(slice_equals(buffer_slice(&found), buffer_slice(&reader->expected)));
    hash_type.release(&reader->copy);
    buffer_release(&reader->expected);
    buffer_release(&found);
}

static void set_field(struct keyspace *keyspace, struct entry *entry, unsigned number) {
    static char filler[6000];
    char digits[INTEGER_TEXT_SIZE];
    filler[0]++;
    struct slice pair[] = {slice_from_integer(digits, number),
                           {filler, below(200) ? below(40) : sizeof filler}};
    assert_true(hash_value_set(keyspace, entry, pair, 1));
}

static void each_capture_gets_a_hash_s_fields_in_order_as_they_stood(void **state) {
    (void)state;
    struct hash_reader readers[READERS] = {0};
    size_t memory_before = memory_used();
    struct keyspace *keyspace = keyspace_create(1, NULL, value_type_by_id);
    struct value value;
    assert_true(hash_value_create(&value) && hash_value_fill(value.hash, SLICE(""), SLICE("")));
    struct entry *entry = keyspace_put(keyspace, 0, SLICE("h"), value, NO_EXPIRY, false);
    for (unsigned i = 0; i < FIELDS; i++) set_field(keyspace, entry, i);
    for (int round = 0; round < 60000; round++) {
        char digits[INTEGER_TEXT_SIZE];
        struct slice name = slice_from_integer(digits, below(FIELDS));
        if (below(3) == 0) hash_value_remove(keyspace, entry, &name, 1);
        set_field(keyspace, entry, below(FIELDS));
        struct hash_reader *reader = &readers[below(READERS)];
        if (!reader->capture)
            begin_reading(reader, &entry->value);
        else if (value_capture_step(reader->capture, below(1000)))
            end_reading(reader);
    }
    keyspace_destroy(keyspace);
    for (size_t i = 0; i < READERS; i++) {
        if (!readers[i].capture) continue;
        assert_true(value_capture_step(readers[i].capture, SIZE_MAX));
        end_reading(&readers[i]);
    }
    assert_int_equal(memory_used(), memory_before);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_walk_sees_each_key_once_as_it_stood),
        cmocka_unit_test(each_capture_gets_a_hash_s_fields_in_order_as_they_stood),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
