#include "filters/dump/editions.h"

#include "filters/body.h"
#include "filters/hash.h"
#include "filters/redisbloom/layout.h"

enum { MAX_CHAIN_LENGTH = 128, SILENCE_MS = 30000 };

struct edition {
    struct edition *next; /* Most recently opened first. */
    uint64_t name;
    uint64_t stamp, shape;
    uint32_t generation;
    uint64_t end;             /* Of the body that its header describes. */
    uint64_t reached;         /* The furthest offset given out in this generation. */
    uint64_t dumpers, midway; /* How many have opened it and not ended, and are midway. */
    int64_t served_ms;
    bool overtook; /* Silent dumpers of an earlier edition may yet come back. */
    bool doubtful; /* And the filter has changed in a way that spoils their dumps. */
};

/* Everything in a header but its counts. */
static uint64_t shape_of(const struct filter *filter) {
    struct filter_info info = filter_info(filter);
    uint64_t shape =
        hash_mix(hash_mix(info.params.kind, info.params.bucket_size), info.params.expansion);
    for (size_t i = 0; i < info.layers; i++) {
        struct filter_layer_info layer = filter_layer_info(filter, i);
        shape = hash_mix(hash_mix(hash_mix(shape, layer.bytes), layer.probes), layer.capacity);
    }
    return hash_mix(shape,
                    filter->engine->kind == FILTER_BLOOM ? ((struct rb_bloom *)filter)->flags : 0);
}

static void drop(struct chunk_dumps *dumps, struct edition **link) {
    struct edition *edition = *link;
    *link = edition->next;
    dumps->mem->release(dumps->mem, edition, sizeof *edition);
}

void chunk_dumps_release(struct chunk_dumps *dumps) {
    for (size_t i = 0; i < CHUNK_DUMP_CHAINS; i++)
        while (dumps->chains[i]) drop(dumps, &dumps->chains[i]);
}

/* The link that leads to the name's edition, or to NULL. */
static struct edition **find(struct chunk_dumps *dumps, uint64_t name) {
    struct edition **link = &dumps->chains[name % CHUNK_DUMP_CHAINS];
    while (*link && (*link)->name != name) link = &(*link)->next;
    return link;
}

static bool is_silent(const struct edition *edition, const struct chunk_request *request) {
    return request->now_ms - edition->served_ms >= SILENCE_MS;
}

/* Moves the name's edition, or a blank one, to the front of its chain, and frees those that are
 * over or too many. NULL without memory. */
static struct edition *take(struct chunk_dumps *dumps, const struct chunk_request *request) {
    struct edition **link = find(dumps, request->name), *edition = *link;
    if (edition)
        *link = edition->next;
    else if (!(edition = dumps->mem->allocate(dumps->mem, sizeof *edition)))
        return NULL;
    link = &dumps->chains[request->name % CHUNK_DUMP_CHAINS];
    edition->name = request->name;
    edition->next = *link;
    *link = edition;
    link = &edition->next;
    for (size_t length = 1; *link; length++) {
        bool over = (*link)->dumpers == 0 && !(*link)->overtook && is_silent(*link, request);
        if (over || length >= MAX_CHAIN_LENGTH)
            drop(dumps, link);
        else
            link = &(*link)->next;
    }
    return edition;
}

static bool is_current(const struct edition *edition, const struct filter *filter) {
    return edition->stamp == filter->stamp && edition->generation == filter->generation;
}

static void bring_up_to_date(struct edition *edition, const struct filter *filter) {
    if (is_current(edition, filter)) return;
    edition->reached = 0;
    edition->doubtful = edition->overtook;
    edition->stamp = filter->stamp;
    edition->generation = filter->generation;
}

/* A repeated call may count a dumper out twice. */
static void count_out(uint64_t *count) {
    if (*count > 0) --*count;
}

static void set_bookmark(const struct chunk_request *request, const struct edition *edition,
                         const struct chunk *chunk, uint64_t end) {
    if (!request->bookmark) return;
    *request->bookmark = (struct chunk_bookmark){.name = request->name,
                                                 .iterator = chunk->iterator,
                                                 .stamp = edition->stamp,
                                                 .shape = edition->shape,
                                                 .end = end,
                                                 .generation = edition->generation};
}

/* The caller's bookmark, if this call carries on from it. */
static const struct chunk_bookmark *followed_bookmark(const struct chunk_request *request) {
    const struct chunk_bookmark *mark = request->bookmark;
    return mark && mark->name == request->name && mark->iterator == request->iterator ? mark : NULL;
}

/* Whether what the dumper has so far goes with what it would get now. */
static bool may_resume(const struct chunk_bookmark *mark, const struct edition *edition,
                       const struct filter *filter) {
    uint64_t offset = (uint64_t)mark->iterator - 1;
    if (offset == mark->end) return !edition || edition->end == mark->end;
    return mark->stamp == filter->stamp && (mark->generation == filter->generation ||
                                            (offset == 0 && mark->shape == shape_of(filter)));
}

static enum chunk_status refuse(struct edition *edition, uint64_t offset, enum chunk_status why) {
    if (edition) count_out(&edition->dumpers);
    if (edition && offset > 0) count_out(&edition->midway);
    return why;
}

enum chunk_status edition_open(struct chunk_dumps *dumps, struct filter *filter,
                               const struct chunk_request *request, struct chunk *chunk) {
    struct edition *edition = take(dumps, request);
    if (!edition) return CHUNK_NO_MEMORY;
    uint64_t shape = shape_of(filter);
    if ((edition->dumpers > 0 && edition->shape != shape) ||
        (edition->midway > 0 && !is_current(edition, filter))) {
        if (!is_silent(edition, request)) return CHUNK_CONTESTED;
        edition->dumpers = edition->midway = 0;
        edition->overtook = true;
    }
    bring_up_to_date(edition, filter);
    edition->shape = shape;
    edition->end = body_size(filter);
    edition->dumpers++;
    edition->served_ms = request->now_ms;
    struct encoder header = {0};
    filter->engine->encode(filter, &header);
    *chunk = (struct chunk){.iterator = CHUNK_HEADER_ITERATOR, .size = header.size};
    set_bookmark(request, edition, chunk, edition->end);
    return CHUNK_OK;
}

enum chunk_status edition_next(struct chunk_dumps *dumps, struct filter *filter,
                               const struct chunk_request *request, struct chunk *chunk) {
    struct edition *edition = *find(dumps, request->name);
    uint64_t offset = (uint64_t)request->iterator - 1;
    const struct chunk_bookmark *mark = followed_bookmark(request);
    if (mark && !may_resume(mark, edition, filter))
        return refuse(edition, offset, CHUNK_INTERRUPTED);
    if (!mark && edition && edition->overtook &&
        (edition->doubtful || !is_current(edition, filter)))
        return refuse(edition, offset, CHUNK_UNCLAIMED);
    if (edition && offset == edition->end) {
        count_out(&edition->dumpers);
        return CHUNK_END;
    }
    if (!edition || offset > edition->reached)
        return offset >= body_size(filter) ? CHUNK_END : CHUNK_INTERRUPTED;
    /* A dumper who has only the header loses nothing by a change that leaves the shape alone. */
    if (offset == 0 && edition->midway == 0 && edition->stamp == filter->stamp &&
        edition->shape == shape_of(filter))
        bring_up_to_date(edition, filter);
    if (!is_current(edition, filter)) return refuse(edition, offset, CHUNK_INTERRUPTED);
    uint64_t run = body_run_at(filter, offset);
    size_t size = run < REDISBLOOM_CHUNK_SIZE ? run : REDISBLOOM_CHUNK_SIZE;
    *chunk = (struct chunk){request->iterator + (int64_t)size, size, offset, size};
    if (offset + size > edition->reached) edition->reached = offset + size;
    if (offset == 0) edition->midway++;
    if (offset + size == edition->end) count_out(&edition->midway);
    edition->served_ms = request->now_ms;
    set_bookmark(request, edition, chunk, mark ? mark->end : edition->end);
    return CHUNK_OK;
}
