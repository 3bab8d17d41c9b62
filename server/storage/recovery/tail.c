#include "server/storage/recovery/tail.h"

#include "filters/support/codec.h"
#include "filters/support/region.h"
#include "server/storage/format.h"

enum { SECTOR = 512, READ_SIZE = 16 << 10 };

int tail_used_size(struct disk *disk, int file, uint64_t size, uint64_t *used) {
    uint8_t bytes[READ_SIZE];
    for (*used = size; *used > 0;) {
        size_t share = *used < sizeof bytes ? *used : sizeof bytes, got = 0;
        int status = disk_read_all(disk, file, *used - share, bytes, share, &got);
        if (status != 0 || got < share) return status;
        for (; share > 0 && bytes[share - 1] == 0; share--) --*used;
        if (share > 0) break;
    }
    return 0;
}

/* Whether some sector's share of the record is zeros, as when that sector never landed, or ends in
 * them, as when it landed before the rest of it was written. */
static bool has_blank_sector(const uint8_t *record, size_t size, uint64_t offset) {
    for (size_t at = 0, share; at < size; at += share) {
        share = SECTOR - (offset + at) % SECTOR;
        size_t telling = share < TORN_ZEROS ? share : TORN_ZEROS;
        if (share > size - at) share = telling = size - at;
        if (region_bytes_are_zero(record + at + share - telling, telling)) return true;
    }
    return false;
}

/* Whether zeros run from the record's last byte at least to the end of its sector, as when a write
 * stopped inside it. Many sound records end in a few zeros, so it takes TORN_ZEROS of them. */
static int runs_into_zeros(const struct record_reader *reader, size_t size, bool *runs) {
    uint8_t bytes[TORN_ZEROS + SECTOR];
    uint64_t end = reader->offset + size;
    size_t got = 0, first = TORN_ZEROS, last = TORN_ZEROS;
    int status =
        disk_read_all(reader->disk, reader->file, end - TORN_ZEROS, bytes, sizeof bytes, &got);
    if (status != 0 || got < TORN_ZEROS) return status;
    while (first > 0 && bytes[first - 1] == 0) first--;
    while (last < got && bytes[last] == 0) last++;
    bool fills_sector = last == got || last - TORN_ZEROS >= (SECTOR - end % SECTOR) % SECTOR;
    *runs = first < TORN_ZEROS && fills_sector && last - first >= TORN_ZEROS;
    return 0;
}

/* Some file systems let a growing file show stale blocks after a power cut. Damage to a real header
 * leaves its type or its size believable, and stale bytes have neither. */
static bool is_stale(struct record header) {
    return header.type > LAST_RECORD_TYPE && header.size > UINT32_MAX;
}

/* Looks through the rest of the file for proof that the bytes at `hole` were once whole. */
static int seek_proof(struct record_reader *reader, uint64_t hole, bool needs_mark,
                      enum tail *out) {
    *out = TAIL_TORN;
    for (enum record_status status = record_skip_damage(reader); status != RECORD_END;) {
        if (status == RECORD_ERROR) return reader->error;
        *out = needs_mark ? TAIL_SCATTERED : TAIL_DAMAGED;
        struct record record;
        while (*out != TAIL_DAMAGED && (status = record_read(reader, &record)) == RECORD_OK) {
            struct decoder in = {record.payload, record.size, false};
            if (record.type == RECORD_TYPE_MARK && decode_uint(&in, 8) > hole) *out = TAIL_DAMAGED;
        }
        if (*out == TAIL_DAMAGED) break;
        if (status != RECORD_ERROR) status = record_skip_damage(reader);
    }
    return 0;
}

int tail_judge(struct record_reader *reader, enum record_status status, bool has_marks,
               enum tail *out) {
    *out = TAIL_TORN;
    if (status == RECORD_ERROR) return reader->error;
    if (status == RECORD_SHORT) return 0;
    struct record refused = record_refused(reader);
    const uint8_t *start = (const uint8_t *)refused.payload - RECORD_HEADER_SIZE;
    size_t size = RECORD_HEADER_SIZE + (status == RECORD_BAD_PAYLOAD ? refused.size : 0);
    bool blank = has_blank_sector(start, size, reader->offset);
    int error = blank ? 0 : runs_into_zeros(reader, size, &blank);
    if (error != 0) return error;
    if (blank || (status == RECORD_BAD_HEADER && is_stale(refused)))
        return seek_proof(reader, reader->offset, blank && has_marks, out);
    *out = TAIL_DAMAGED;
    return 0;
}
