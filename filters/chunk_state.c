#include "filters/chunk_state.h"

enum { PAGE = 4096, MAX_RANGES = 65536, PIECE_PREFIX = 1 + 1 + 8 + 8 };

/* Walks a range of the body, a region at a time. */
struct body_walk {
    struct filter *filter;
    uint64_t skip, left;
    size_t next_region, done;
    struct region *region; /* This step covers `size` bytes of it, from `at`. */
    size_t at, size;
};

static bool walk_on(struct body_walk *walk) {
    const struct filter_engine *engine = walk->filter->engine;
    walk->done += walk->size;
    while (walk->left > 0 && walk->next_region < engine->region_count(walk->filter)) {
        walk->region = engine->region(walk->filter, walk->next_region++);
        if (walk->skip >= walk->region->size) {
            walk->skip -= walk->region->size;
            continue;
        }
        size_t rest = walk->region->size - walk->skip;
        walk->at = walk->skip;
        walk->size = rest < walk->left ? rest : walk->left;
        walk->skip = 0;
        walk->left -= walk->size;
        return true;
    }
    return false;
}

uint64_t body_size(struct filter *filter) {
    struct body_walk walk = {.filter = filter, .left = UINT64_MAX};
    while (walk_on(&walk)) continue;
    return walk.done;
}

uint64_t body_run_at(struct filter *filter, uint64_t offset) {
    struct body_walk walk = {.filter = filter, .skip = offset, .left = UINT64_MAX};
    return walk_on(&walk) ? walk.size : 0;
}

void body_read(struct filter *filter, uint64_t offset, uint8_t *out, size_t size) {
    struct body_walk walk = {.filter = filter, .skip = offset, .left = size};
    while (walk_on(&walk)) memcpy(out + walk.done, walk.region->bytes + walk.at, walk.size);
}

bool body_holds(struct filter *filter, const struct body_piece *piece) {
    struct body_walk walk = {.filter = filter, .skip = piece->offset, .left = piece->size};
    while (walk_on(&walk))
        if (memcmp(piece->bytes + walk.done, walk.region->bytes + walk.at, walk.size) != 0)
            return false;
    return true;
}

/* Skips pages that would not change, so that the empty parts of a large filter stay unmapped. */
void body_write(struct filter *filter, const struct body_piece *piece) {
    struct body_walk walk = {.filter = filter, .skip = piece->offset, .left = piece->size};
    while (walk_on(&walk)) {
        for (size_t at = 0; at < walk.size; at += PAGE) {
            size_t size = walk.size - at < PAGE ? walk.size - at : PAGE;
            const uint8_t *from = piece->bytes + walk.done + at;
            uint8_t *to = walk.region->bytes + walk.at + at;
            if (memcmp(to, from, size) == 0) continue;
            region_will_write(walk.region, walk.at + at, size);
            memcpy(to, from, size);
        }
    }
}

bool filter_is_loading(const struct filter *filter) {
    return filter->transfer && filter->transfer->loading;
}

struct filter_transfer *transfer_attach(struct filter *filter) {
    if (!filter->transfer)
        filter->transfer = filter->mem->allocate(filter->mem, sizeof *filter->transfer);
    return filter->transfer;
}

void transfer_release(struct filter *filter) {
    struct filter_transfer *transfer = filter->transfer;
    if (!transfer) return;
    filter->mem->release(filter->mem, transfer->received,
                         transfer->received_room * sizeof *transfer->received);
    filter->mem->release(filter->mem, transfer, sizeof *transfer);
    filter->transfer = NULL;
}

static bool reserve_ranges(struct filter *filter, uint32_t count) {
    struct filter_transfer *transfer = filter->transfer;
    void *ranges = transfer->received;
    if (count <= transfer->received_room) return true;
    size_t size = 2 * (size_t)count * sizeof *transfer->received;
    ranges = ranges
                 ? filter->mem->resize(filter->mem, ranges,
                                       transfer->received_room * sizeof *transfer->received, size)
                 : filter->mem->allocate(filter->mem, size);
    if (!ranges) return false;
    transfer->received = ranges;
    transfer->received_room = 2 * count;
    return true;
}

static enum filter_status note_received(struct filter *filter, struct body_range range) {
    struct filter_transfer *transfer = filter->transfer;
    uint32_t count = transfer->received_count, first = 0;
    if (!reserve_ranges(filter, count + 1)) return FILTER_NO_MEMORY;
    struct body_range *ranges = transfer->received;
    while (first < count && ranges[first].end < range.begin) first++;
    uint32_t stop = first;
    for (; stop < count && ranges[stop].begin <= range.end; stop++) {
        if (ranges[stop].begin < range.begin) range.begin = ranges[stop].begin;
        if (ranges[stop].end > range.end) range.end = ranges[stop].end;
    }
    if (stop == first && count == MAX_RANGES) return FILTER_FULL;
    memmove(ranges + first + 1, ranges + stop, (count - stop) * sizeof *ranges);
    ranges[first] = range;
    transfer->received_count = count - (stop - first) + 1;
    return FILTER_OK;
}

bool transfer_has_every_byte(struct filter *filter) {
    const struct filter_transfer *transfer = filter->transfer;
    return filter_is_loading(filter) && transfer->closed && transfer->received_count == 1 &&
           transfer->received[0].end - transfer->received[0].begin == body_size(filter);
}

static void journal_piece(struct filter_journal *journal, const struct body_piece *piece) {
    struct encoder effect = {journal->reserve(journal, PIECE_PREFIX + piece->size), 0};
    if (!effect.out) return;
    encode_uint(&effect, TRANSFER_EFFECT, 1);
    encode_uint(&effect, piece->closes, 1);
    encode_uint(&effect, piece->pass, 8);
    encode_uint(&effect, piece->offset, 8);
    encode_bytes(&effect, piece->bytes, piece->size);
    journal->commit(journal, effect.size, 1);
}

enum filter_status transfer_store(struct filter *filter, const struct body_piece *piece,
                                  struct filter_journal *journal) {
    uint64_t size = body_size(filter);
    if (piece->offset > size || piece->size > size - piece->offset) return FILTER_BAD_DATA;
    if (filter_is_loading(filter)) {
        enum filter_status status =
            note_received(filter, (struct body_range){piece->offset, piece->offset + piece->size});
        if (status != FILTER_OK) return status;
        filter->transfer->pass = piece->pass;
        filter->transfer->closed |= piece->closes;
    } else if (filter->engine->layout != FILTER_REDISBLOOM) {
        return FILTER_BAD_DATA;
    }
    body_write(filter, piece);
    filter->generation++;
    if (journal) journal_piece(journal, piece);
    if (transfer_has_every_byte(filter) && (!filter->engine->seal || filter->engine->seal(filter)))
        transfer_release(filter);
    return FILTER_OK;
}

enum filter_status transfer_replay(struct filter *filter, struct decoder *effect) {
    struct body_piece piece;
    piece.closes = decode_uint(effect, 1);
    piece.pass = decode_uint(effect, 8);
    piece.offset = decode_uint(effect, 8);
    piece.size = effect->left;
    piece.bytes = decode_bytes(effect, piece.size);
    return effect->failed ? FILTER_BAD_DATA : transfer_store(filter, &piece, NULL);
}

void transfer_encode(const struct filter *filter, struct encoder *encoder) {
    const struct filter_transfer *transfer = filter->transfer;
    encode_uint(encoder, transfer->closed, 1);
    encode_uint(encoder, transfer->dump_id, 8);
    encode_uint(encoder, transfer->pass, 8);
    encode_uint(encoder, transfer->received_count, 4);
    encode_bytes(encoder, transfer->received,
                 transfer->received_count * sizeof *transfer->received);
}

static enum filter_status decode_ranges(struct filter *filter, struct decoder *decoder) {
    uint32_t count = decode_uint(decoder, 4);
    if (decoder->failed || count > MAX_RANGES || count > decoder->left / sizeof(struct body_range))
        return FILTER_BAD_DATA;
    if (!reserve_ranges(filter, count)) return FILTER_NO_MEMORY;
    struct body_range *ranges = filter->transfer->received;
    uint64_t size = body_size(filter);
    for (uint32_t i = 0; i < count; i++) {
        ranges[i].begin = decode_uint(decoder, 8);
        ranges[i].end = decode_uint(decoder, 8);
        if (ranges[i].begin > ranges[i].end || ranges[i].end > size ||
            (i > 0 && ranges[i].begin <= ranges[i - 1].end))
            return FILTER_BAD_DATA;
    }
    filter->transfer->received_count = count;
    return FILTER_OK;
}

enum filter_status transfer_decode(struct filter *filter, struct decoder *decoder) {
    struct filter_transfer *transfer = transfer_attach(filter);
    if (!transfer) return FILTER_NO_MEMORY;
    transfer->loading = true;
    transfer->closed = decode_uint(decoder, 1);
    transfer->dump_id = decode_uint(decoder, 8);
    transfer->pass = decode_uint(decoder, 8);
    return decode_ranges(filter, decoder);
}
