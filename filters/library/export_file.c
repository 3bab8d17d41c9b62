#include "filters/library/export_file.h"

#include <errno.h>
#include <stdlib.h>

#include "filters/hash.h"

enum { VERSION = 1, MAGIC_SIZE = 8, OPENING_SIZE = MAGIC_SIZE + 2, PREFIX_SIZE = 12 };
enum { MAX_CHUNK_SIZE = 32 << 20 }; /* Twice what either server sends. */

static const uint8_t magic[MAGIC_SIZE] = {'B', 'L', 'M', 'F', 'I', 'L', 'E', 0xf1};

static void absorb(struct export_file *file, const void *bytes, size_t size) {
    file->checksum = XXH3_64bits_withSeed(bytes, size, file->checksum);
}

static bool put(struct export_file *file, const void *bytes, size_t size) {
    absorb(file, bytes, size);
    return fwrite(bytes, 1, size, file->stream) == size;
}

bool export_file_create(struct export_file *file, FILE *stream, enum bloomery_kind kind) {
    *file = (struct export_file){.stream = stream, .kind = kind};
    uint8_t opening[OPENING_SIZE] = {[MAGIC_SIZE] = VERSION, (uint8_t)kind};
    memcpy(opening, magic, sizeof magic);
    return put(file, opening, sizeof opening);
}

bool export_file_write(struct export_file *file, int64_t iterator, const void *bytes, size_t size) {
    if (size > MAX_CHUNK_SIZE) {
        errno = EMSGSIZE;
        return false;
    }
    uint8_t prefix[PREFIX_SIZE];
    struct encoder encoder = {prefix, 0};
    encode_uint(&encoder, (uint64_t)iterator, 8);
    encode_uint(&encoder, size, 4);
    return put(file, prefix, sizeof prefix) && put(file, bytes, size) &&
           fwrite(&file->checksum, sizeof file->checksum, 1, file->stream) == 1;
}

bool export_file_finish(struct export_file *file) {
    return export_file_write(file, 0, "", 0) && fflush(file->stream) == 0;
}

static bool get(struct export_file *file, void *out, size_t size) {
    if (fread(out, 1, size, file->stream) != size) return false;
    absorb(file, out, size);
    return true;
}

static enum bloomery_status why_short(const struct export_file *file) {
    return ferror(file->stream) ? BLOOMERY_IO_ERROR : BLOOMERY_INCOMPLETE;
}

enum bloomery_status export_file_open(struct export_file *file, FILE *stream) {
    *file = (struct export_file){.stream = stream};
    uint8_t opening[OPENING_SIZE];
    if (!get(file, opening, sizeof opening))
        return ferror(stream) ? BLOOMERY_IO_ERROR : BLOOMERY_BAD_DATA;
    if (memcmp(opening, magic, sizeof magic) != 0) return BLOOMERY_BAD_DATA;
    uint8_t version = opening[MAGIC_SIZE], kind = opening[MAGIC_SIZE + 1];
    if (version > VERSION) return BLOOMERY_TOO_NEW;
    if (version != VERSION || kind > BLOOMERY_CUCKOO) return BLOOMERY_BAD_DATA;
    file->kind = (enum bloomery_kind)kind;
    return BLOOMERY_OK;
}

enum bloomery_status export_file_next(struct export_file *file) {
    uint8_t prefix[PREFIX_SIZE];
    if (!get(file, prefix, sizeof prefix)) return why_short(file);
    struct decoder decoder = {prefix, sizeof prefix, false};
    file->iterator = (int64_t)decode_uint(&decoder, 8);
    file->size = decode_uint(&decoder, 4);
    if (file->size > MAX_CHUNK_SIZE) return BLOOMERY_BAD_DATA;
    free(file->chunk);
    if (!(file->chunk = malloc(file->size + 1))) return BLOOMERY_NO_MEMORY;
    uint64_t checksum;
    if (!get(file, file->chunk, file->size) ||
        fread(&checksum, sizeof checksum, 1, file->stream) != 1)
        return why_short(file);
    return checksum == file->checksum ? BLOOMERY_OK : BLOOMERY_BAD_DATA;
}

void export_file_release(struct export_file *file) {
    free(file->chunk);
    file->chunk = NULL;
}
