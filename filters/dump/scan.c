/* SCANDUMP. A dump must never mix the bytes of two generations, or of two filters.
 *
 * A native iterator carries the proof itself. RedisBloom's is only an offset, and a pooled client
 * may send it on any connection, so each dumper has a cursor here and is known by its offset alone.
 * Dumpers at one offset are served only if the same answer suits them all. */
#include "filters/dump/frame.h"
#include "filters/hash.h"
#include "filters/redisbloom/layout.h"

/* Native iterators stay below 2^53, which JavaScript and Lua hold exactly. */
enum { PART_BITS = 20, PASS_BITS = 31, ID_SAMPLE_SIZE = 1 << 20 };
enum { MAX_CHAIN_LENGTH = 128 };
enum { NO_FILTERS_STAMP = 2 }; /* Real ones are odd, or 0 for none. */
/* An interrupted dumper who has been silent for this long no longer holds up the others. */
enum { ABANDONED_AFTER_MS = 30000 };

#define NATIVE_ITERATOR (INT64_C(1) << (PART_BITS + PASS_BITS))

/* The filter as a dumper last saw it. */
struct dump_view {
    uint64_t stamp, shape;
    uint64_t end; /* Of the body that its header describes. */
    uint32_t generation;
};

struct dump_cursor {
    struct dump_cursor *next; /* Most recently moved first. */
    uint64_t name, client, offset;
    int64_t moved_ms;
    struct dump_view view;
};

static uint64_t mix(uint64_t hash, uint64_t value) {
    return XXH3_64bits_withSeed(&value, sizeof value, hash);
}

static uint64_t stamp_of(const struct filter *filter) {
    return filter->transfer ? filter->transfer->stamp : 0;
}

static bool join_dumpers(struct chunk_dumps *dumps, struct filter *filter) {
    if (!transfer_attach(filter)) return false;
    if (filter->transfer->dumpers++ == 0) filter->transfer->stamp = (dumps->stamp += 2) | 1;
    return true;
}

static void leave_dumpers(struct filter *filter) {
    if (filter->transfer && --filter->transfer->dumpers == 0) transfer_release(filter);
}

/* Never 0. */
static uint64_t pass_of(const struct filter *filter) {
    return mix(stamp_of(filter), filter->generation) | 1;
}

static int64_t native_iterator(const struct filter *filter, uint64_t part) {
    return NATIVE_ITERATOR | (int64_t)(pass_of(filter) >> (64 - PASS_BITS) << PART_BITS | part);
}

static bool is_native_iterator(int64_t iterator) {
    return iterator >= NATIVE_ITERATOR && iterator < 2 * NATIVE_ITERATOR;
}

/* Taken from the contents, so that equal filters give equal dumps. */
static uint64_t dump_id_of(struct filter *filter) {
    struct filter_info info = filter_info(filter);
    uint64_t id = mix(mix(mix(info.items, info.capacity), info.params.seed), info.size);
    for (size_t i = 0, left = ID_SAMPLE_SIZE; i < filter_region_count(filter) && left > 0; i++) {
        const struct region *region = filter_region(filter, i);
        size_t size = region->size < left ? region->size : left;
        id = XXH3_64bits_withSeed(region->bytes, size, id);
        left -= size;
    }
    return id;
}

static enum chunk_status open_native(struct chunk_dumps *dumps, struct filter *filter,
                                     struct chunk *chunk) {
    if (!join_dumpers(dumps, filter)) return CHUNK_NO_MEMORY;
    if (filter->transfer->dumpers == 1) filter->transfer->dump_id = dump_id_of(filter);
    *chunk = (struct chunk){.iterator = CHUNK_HEADER_ITERATOR, .size = frame_size(filter, 0)};
    return CHUNK_OK;
}

static enum chunk_status next_native(struct filter *filter, int64_t iterator, struct chunk *chunk) {
    uint64_t part = iterator == CHUNK_HEADER_ITERATOR ? 0 : iterator % (1 << PART_BITS);
    if (!filter->transfer ||
        (iterator != CHUNK_HEADER_ITERATOR && iterator != native_iterator(filter, part)))
        return CHUNK_INTERRUPTED;
    uint64_t offset = part * FRAME_PAYLOAD_SIZE, size = body_size(filter);
    if (offset > size) return CHUNK_INTERRUPTED;
    bool last = size - offset <= FRAME_PAYLOAD_SIZE;
    chunk->iterator = last ? FRAME_LAST_ITERATOR : native_iterator(filter, part + 1);
    chunk->offset = offset;
    chunk->payload = last ? size - offset : FRAME_PAYLOAD_SIZE;
    chunk->size = frame_size(filter, chunk->payload);
    return CHUNK_OK;
}

static void write_native(struct filter *filter, const struct chunk *chunk, uint8_t *out) {
    struct frame frame = {.type = FRAME_PART,
                          .dump_id = filter->transfer->dump_id,
                          .piece = {.offset = chunk->offset, .size = chunk->payload}};
    if (chunk->iterator == CHUNK_HEADER_ITERATOR) frame.type = FRAME_OPENING;
    if (chunk->iterator == FRAME_LAST_ITERATOR) frame.type = FRAME_LAST_PART;
    if (frame.type == FRAME_PART || chunk->offset > 0) frame.piece.pass = pass_of(filter);
    frame_write(filter, &frame, out);
}

/* Everything in a header but its counts. */
static uint64_t shape_of(const struct filter *filter) {
    struct filter_info info = filter_info(filter);
    uint64_t shape = mix(mix(info.params.kind, info.params.bucket_size), info.params.expansion);
    for (size_t i = 0; i < info.layers; i++) {
        struct filter_layer_info layer = filter_layer_info(filter, i);
        shape = mix(mix(mix(shape, layer.bytes), layer.probes), layer.capacity);
    }
    return mix(shape,
               filter->engine->kind == FILTER_BLOOM ? ((struct rb_bloom *)filter)->flags : 0);
}

static struct dump_cursor **chain_for(struct chunk_dumps *dumps, uint64_t name) {
    return &dumps->chains[name % CHUNK_DUMP_CHAINS];
}

static void drop_cursor(struct chunk_dumps *dumps, struct dump_cursor **link) {
    struct dump_cursor *cursor = *link;
    *link = cursor->next;
    dumps->mem->release(dumps->mem, cursor, sizeof *cursor);
}

void chunk_dumps_release(struct chunk_dumps *dumps) {
    for (size_t i = 0; i < CHUNK_DUMP_CHAINS; i++)
        while (dumps->chains[i]) drop_cursor(dumps, &dumps->chains[i]);
}

/* The link to the first cursor from `link` on that waits for this request, or to NULL. */
static struct dump_cursor **find_cursor(struct dump_cursor **link,
                                        const struct chunk_request *request) {
    while (*link &&
           ((*link)->name != request->name || (*link)->offset != (uint64_t)request->iterator - 1))
        link = &(*link)->next;
    return link;
}

static void put_first(struct chunk_dumps *dumps, struct dump_cursor *cursor,
                      const struct chunk_request *request) {
    struct dump_cursor **link = chain_for(dumps, request->name);
    cursor->client = request->client;
    cursor->moved_ms = request->now_ms;
    cursor->next = *link;
    *link = cursor;
    for (size_t length = 0; *link && length < MAX_CHAIN_LENGTH; length++) link = &(*link)->next;
    if (*link) drop_cursor(dumps, link);
}

static enum chunk_status open_redisbloom(struct chunk_dumps *dumps, struct filter *filter,
                                         const struct chunk_request *request, struct chunk *chunk) {
    struct dump_cursor *cursor = dumps->mem->allocate(dumps->mem, sizeof *cursor);
    if (!cursor || !join_dumpers(dumps, filter)) {
        dumps->mem->release(dumps->mem, cursor, sizeof *cursor);
        return CHUNK_NO_MEMORY;
    }
    cursor->name = request->name;
    cursor->view = (struct dump_view){stamp_of(filter), shape_of(filter), body_size(filter),
                                      filter->generation};
    put_first(dumps, cursor, request);
    struct encoder header = {0};
    filter->engine->encode(filter, &header);
    *chunk = (struct chunk){.iterator = CHUNK_HEADER_ITERATOR, .size = header.size};
    return CHUNK_OK;
}

static bool is_current(const struct dump_cursor *cursor, const struct filter *filter) {
    return cursor->view.stamp == stamp_of(filter) && cursor->view.generation == filter->generation;
}

/* A dumper who has only the header loses nothing by any change that leaves the shape alone. */
static bool can_go_on(const struct dump_cursor *cursor, const struct filter *filter) {
    return cursor->offset == cursor->view.end || is_current(cursor, filter) ||
           (cursor->offset == 0 && cursor->view.stamp == stamp_of(filter) &&
            cursor->view.shape == shape_of(filter));
}

/* May `other` be given what `cursor` gets? If their headers differ in layers, both get them all,
 * and a loader refuses the extra chunk. RedisBloom may not, of a cuckoo filter, so there that is
 * only done for what looks like one client starting over. */
static bool can_share(const struct dump_cursor *other, const struct dump_cursor *cursor,
                      const struct filter *filter) {
    if (other->view.end == cursor->view.end)
        return can_go_on(other, filter) ||
               (other->offset == 0 && other->view.shape == cursor->view.shape);
    if (filter->engine->kind == FILTER_BLOOM)
        return is_current(other, filter) && is_current(cursor, filter);
    return other->offset == 0 && other->client == cursor->client &&
           other->view.stamp == cursor->view.stamp && other->view.end < cursor->view.end;
}

static enum chunk_status settle_rivals(struct chunk_dumps *dumps, struct dump_cursor *cursor,
                                       const struct filter *filter,
                                       const struct chunk_request *request) {
    uint64_t end = cursor->view.end;
    for (struct dump_cursor **link = &cursor->next; *(link = find_cursor(link, request));) {
        if (can_share(*link, cursor, filter)) {
            if ((*link)->view.end > end) end = (*link)->view.end;
            link = &(*link)->next;
        } else if (request->now_ms - (*link)->moved_ms >= ABANDONED_AFTER_MS) {
            drop_cursor(dumps, link);
        } else {
            return CHUNK_CONTESTED;
        }
    }
    /* Whoever is asking, the cursors that stay must suit the dumpers that stay. */
    cursor->view.end = end;
    for (struct dump_cursor *other = cursor; (other = *find_cursor(&other->next, request));)
        other->view.end = end;
    return CHUNK_OK;
}

/* The cursor that goes with a refusal may have been another dumper's, so none of those that stay
 * at its offset can be trusted to describe the dumper who finds it. */
static void spoil_rivals(struct dump_cursor *cursor, const struct chunk_request *request) {
    while ((cursor = *find_cursor(&cursor->next, request)))
        cursor->view = (struct dump_view){.stamp = NO_FILTERS_STAMP, .end = UINT64_MAX};
}

static enum chunk_status advance(struct chunk_dumps *dumps, struct dump_cursor **link,
                                 struct filter *filter, const struct chunk_request *request,
                                 struct chunk *chunk) {
    struct dump_cursor *cursor = *link;
    enum chunk_status status = can_go_on(cursor, filter)
                                   ? settle_rivals(dumps, cursor, filter, request)
                                   : CHUNK_INTERRUPTED;
    if (status == CHUNK_OK && cursor->offset == cursor->view.end) status = CHUNK_END;
    if (status != CHUNK_OK) {
        if (status != CHUNK_END) spoil_rivals(cursor, request);
        if (cursor->view.stamp == stamp_of(filter)) leave_dumpers(filter);
        drop_cursor(dumps, link);
        return status;
    }
    uint64_t run = body_run_at(filter, cursor->offset);
    chunk->offset = cursor->offset;
    chunk->size = chunk->payload = run < REDISBLOOM_CHUNK_SIZE ? run : REDISBLOOM_CHUNK_SIZE;
    chunk->iterator = request->iterator + (int64_t)chunk->size;
    cursor->offset += chunk->size;
    cursor->view.generation = filter->generation;
    *link = cursor->next;
    put_first(dumps, cursor, request);
    return CHUNK_OK;
}

enum chunk_status chunk_next(struct chunk_dumps *dumps, struct filter *filter,
                             const struct chunk_request *request, struct chunk *chunk) {
    bool native = filter_needs_frames(filter);
    int64_t iterator = request->iterator;
    if (iterator < 0) return CHUNK_END;
    if (iterator == 0)
        return native ? open_native(dumps, filter, chunk)
                      : open_redisbloom(dumps, filter, request, chunk);
    if (is_native_iterator(iterator))
        return native ? next_native(filter, iterator, chunk) : CHUNK_INTERRUPTED;
    if (native && iterator == CHUNK_HEADER_ITERATOR) return next_native(filter, iterator, chunk);
    if (native && iterator == FRAME_LAST_ITERATOR) {
        leave_dumpers(filter);
        return CHUNK_END;
    }
    struct dump_cursor **link = find_cursor(chain_for(dumps, request->name), request);
    if (*link) return advance(dumps, link, filter, request, chunk);
    return (uint64_t)iterator > body_size(filter) ? CHUNK_END : CHUNK_INTERRUPTED;
}

void chunk_write(struct filter *filter, const struct chunk *chunk, uint8_t *out) {
    if (filter_needs_frames(filter))
        write_native(filter, chunk, out);
    else if (chunk->iterator == CHUNK_HEADER_ITERATOR)
        filter->engine->encode(filter, &(struct encoder){out, 0});
    else
        body_read(filter, chunk->offset, out, chunk->size);
}
