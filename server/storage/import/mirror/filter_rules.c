/* RedisBloom's commands, done as RedisBloom does them.
 *
 * Equal filters take equal adds alike, so an add that finds a filter full here found it full there,
 * and its client was told. That holds unless the filter's size was a guess, or the limit is one of
 * our own. Then the source may hold an item that we lack. */
#include "filters/dump/chunks.h"
#include "filters/redisbloom/module.h"
#include "server/base/log.h"
#include "server/base/memory.h"
#include "server/storage/import/mirror/blueprint.h"
#include "server/values/filter.h"

enum { PART = 1024 }; /* Items whose outcomes are held at a time. */
/* A cuckoo header had 8 meaningless bytes more up to 2.2.10, and fewer fields before 2.2. */
enum { CUCKOO_HEADER_SIZE = 38, PADDED_CUCKOO_HEADER_SIZE = 46, OLD_CUCKOO_HEADER_SIZE = 32 };

static bool check_module(const struct order *order) {
    switch (order->mirror->traits.module) {
    case MODULE_REDISBLOOM: return true;
    case MODULE_NONE: return order_refuse(order, "the source had no RedisBloom when it was asked");
    default:
        return order_filter_kind(order) == FILTER_CUCKOO ||
               order_refuse(order, "the filter may be valkey-bloom's, whose hash and layout are "
                                   "not RedisBloom's. If so, refill it here from your data. If "
                                   "not, import a snapshot");
    }
}

/* *out is NULL if the key is missing. */
static bool find_filter(const struct order *order, struct entry **out) {
    *out = order_find(order, order->db, order->argv[1]);
    return check_module(order) &&
           (!*out || (*out)->value.type == filter_value_type(order_filter_kind(order)) ||
            order_refuse(order, "the key holds another type here"));
}

static bool check_whole(const struct order *order, const struct entry *entry) {
    if (!entry) return order_refuse(order, "there is no such filter here");
    return !filter_is_loading(entry->value.filter) ||
           order_refuse(order, "the source has not passed on every chunk of this filter, so only "
                               "a new snapshot has them");
}

/* NULL on failure. */
static struct entry *create(const struct order *order, const struct blueprint *blueprint) {
    const struct filter_params *params = &blueprint->params;
    struct filter *filter;
    enum filter_status status =
        params->kind == FILTER_BLOOM
            ? redisbloom_create_unbounded_bloom(params, memory_for_data(), &filter)
            : redisbloom_create_unbounded_cuckoo(params, memory_for_data(), &filter);
    if (status != FILTER_OK) {
        order_refuse(order,
                     status == FILTER_NO_MEMORY ? NO_MEMORY : "no such filter can be made here");
        return NULL;
    }
    struct slice key = order->argv[1];
    struct entry *entry = order_put(order, key, filter_value_of(filter), NO_EXPIRY, true);
    if (!entry || (!params->nonscaling && params->expansion > 0)) return entry;
    order->mirror->relied_on_defaults |= blueprint->uses_defaults;
    return blueprint->is_guess && !order_note_guessed(order, order->db, key) ? NULL : entry;
}

static bool reserve(const struct order *order) {
    struct entry *entry;
    struct blueprint blueprint;
    if (!find_filter(order, &entry) || !blueprint_of_reserve(order, &blueprint)) return false;
    return entry ? order_refuse(order, "the key exists here") : create(order, &blueprint) != NULL;
}

/* Why the source may have taken an item for which the filter has no room here, or NULL. */
static const char *reason_to_doubt(const struct order *order, const struct entry *entry) {
    struct filter_params params = filter_info(entry->value.filter).params;
    bool grows = params.expansion > 0 && !params.nonscaling;
    if (grows && params.kind == FILTER_CUCKOO)
        return "the cuckoo filter would have too many tables";
    if (grows ? order->mirror->traits.guesses_bloom_defaults
              : order_is_guessed(order, order->argv[1]))
        return "the filter is full here, but may be larger on the source, which has not told how "
               "it sizes filters";
    return NULL;
}

static bool judge_full(const struct order *order, struct entry *entry) {
    const char *doubt = reason_to_doubt(order, entry);
    order->mirror->met_full_filter = true;
    if (!doubt) return true;
    if (!order->mirror->reads_file) return order_refuse(order, doubt);
    if (filter_is_incomplete(entry->value.filter)) return true;
    log_write(LOG_WARNING, "Marking '%.*s' in database %u as incomplete: %s.",
              SLICE_PRINTF(order->argv[1]), order->db, doubt);
    filter_value_set_incomplete(order->mirror->keyspace, entry, true);
    return true;
}

/* The source's cf-max-expansions plays no part: it is tested once, before the first item, and a
 * command that it refused is not passed on. */
static bool add_items(const struct order *order, const struct blueprint *blueprint) {
    struct entry *entry;
    if (!find_filter(order, &entry)) return false;
    if (!entry && blueprint->may_create && !(entry = create(order, blueprint))) return false;
    if (!check_whole(order, entry)) return false;
    bool only_absent = command_is_among(order->argv[0], "cf.addnx cf.insertnx ");
    uint8_t outcomes[PART];
    for (size_t at = blueprint->first_item, count; at < order->argc; at += count) {
        count = order->argc - at < PART ? order->argc - at : PART;
        filter_value_insert(order->mirror->keyspace, entry, order->argv + at, count, only_absent,
                            outcomes);
        if (memchr(outcomes, FILTER_ITEM_NO_MEMORY, count)) return order_refuse(order, NO_MEMORY);
        if (memchr(outcomes, FILTER_ITEM_FULL, count) && !judge_full(order, entry)) return false;
    }
    return true;
}

static bool add(const struct order *order) {
    struct blueprint blueprint;
    return blueprint_of_add(order, &blueprint) && add_items(order, &blueprint);
}

static bool insert(const struct order *order) {
    struct blueprint blueprint;
    return check_module(order) && blueprint_of_insert(order, &blueprint) &&
           add_items(order, &blueprint);
}

static bool remove_item(const struct order *order) {
    struct entry *entry;
    if (!find_filter(order, &entry) || !check_whole(order, entry)) return false;
    struct filter_change change;
    filter_remove(entry->value.filter, *filter_items(&order->argv[2]),
                  filter_value_change(&change, order->mirror->keyspace, entry));
    return true;
}

static bool compact(const struct order *order) {
    struct entry *entry;
    if (!find_filter(order, &entry) || !check_whole(order, entry)) return false;
    struct filter_change change;
    filter_compact(entry->value.filter,
                   filter_value_change(&change, order->mirror->keyspace, entry));
    return true;
}

static bool judge_chunk(const struct order *order, enum chunk_status status) {
    return status == CHUNK_OK ||
           order_refuse(order, status == CHUNK_NO_MEMORY
                                   ? NO_MEMORY
                                   : "the chunk does not fit the filter. RedisBloom before 2.2.7 "
                                     "wrote chunks in other ways");
}

static bool load_header(const struct order *order, struct chunk_input input) {
    enum filter_kind kind = order_filter_kind(order);
    if (kind == FILTER_CUCKOO && order->mirror->traits.drops_cuckoo_chunks)
        return order_refuse(order, "this version of RedisBloom does not pass on a cuckoo filter's "
                                   "chunks, so only a new snapshot has them");
    if (kind == FILTER_CUCKOO && input.size == OLD_CUCKOO_HEADER_SIZE)
        return order_refuse(order, "RedisBloom 2.0 or earlier made this cuckoo filter, with a hash "
                                   "that no later version has");
    if (kind == FILTER_CUCKOO && input.size == PADDED_CUCKOO_HEADER_SIZE)
        input.size = CUCKOO_HEADER_SIZE;
    struct filter *filter;
    return judge_chunk(order, chunk_load_header(kind, &input, memory_for_data(), &filter)) &&
           order_put(order, order->argv[1], filter_value_of(filter), NO_EXPIRY, true) != NULL;
}

static bool load_chunk(const struct order *order) {
    struct entry *entry;
    struct chunk_input input = {.bytes = (const uint8_t *)order->argv[3].data,
                                .size = order->argv[3].len,
                                .overwrite = true};
    if (!find_filter(order, &entry)) return false;
    if (!slice_to_integer(order->argv[2], &input.iterator)) return order_refuse(order, MALFORMED);
    /* Before 2.2.7, a rewritten file gave a Bloom filter's header the iterator 0. */
    if (!entry && input.iterator <= CHUNK_HEADER_ITERATOR) return load_header(order, input);
    if (!entry) return order_refuse(order, "the source has not passed on this filter's header");
    struct filter_change change;
    struct filter_journal *journal = filter_value_change(&change, order->mirror->keyspace, entry);
    return judge_chunk(order, chunk_load(&entry->value.filter, &input, journal));
}

const struct rule filter_rules[] = {
    {"bf.add bf.madd cf.add cf.addnx ", 3, add},
    {"bf.insert cf.insert cf.insertnx ", 4, insert},
    {"cf.del ", 3, remove_item},
    {"bf.reserve cf.reserve ", 3, reserve},
    {"cf.compact ", 2, compact},
    {"bf.loadchunk cf.loadchunk ", 4, load_chunk},
    {0},
};
