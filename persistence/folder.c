#include "persistence/folder.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "persistence/record.h"

#define LOG_PREFIX "bloomery."

enum { MAGIC_SIZE = 8 };

static const char *const magics[] = {[FILE_SNAPSHOT] = "BLMYSNAP", [FILE_LOG] = "BLMYWLOG"};

struct __attribute__((packed)) stored_header {
    char magic[MAGIC_SIZE];
    uint32_t version, flags, databases;
    uint64_t number, id;
    int64_t created_ms;
    uint64_t checksum;
};
_Static_assert(sizeof(struct stored_header) == FILE_HEADER_SIZE, "the stored layout");

static uint64_t checksum_of(const struct stored_header *stored) {
    return record_checksum(stored, offsetof(struct stored_header, checksum));
}

void file_header_encode(uint8_t out[FILE_HEADER_SIZE], enum file_kind kind,
                        const struct file_header *header) {
    struct stored_header stored = {.version = FORMAT_VERSION,
                                   .flags = header->flags,
                                   .databases = header->databases,
                                   .number = header->log.number,
                                   .id = header->log.id,
                                   .created_ms = header->created_ms};
    memcpy(stored.magic, magics[kind], MAGIC_SIZE);
    stored.checksum = checksum_of(&stored);
    memcpy(out, &stored, sizeof stored);
}

enum header_status file_header_decode(const uint8_t *bytes, size_t size, enum file_kind kind,
                                      struct file_header *out) {
    struct stored_header stored = {0};
    memcpy(&stored, bytes, size < sizeof stored ? size : sizeof stored);
    *out = (struct file_header){.version = stored.version,
                                .flags = stored.flags,
                                .databases = stored.databases,
                                .log = {stored.number, stored.id},
                                .created_ms = stored.created_ms};
    if (size < MAGIC_SIZE) return HEADER_DAMAGED;
    if (memcmp(stored.magic, magics[kind], MAGIC_SIZE) != 0) return HEADER_FOREIGN;
    /* Before the checksum, which a later version may keep elsewhere. */
    if (stored.version > FORMAT_VERSION) return HEADER_NEWER;
    bool sound = size >= sizeof stored && stored.checksum == checksum_of(&stored);
    return sound && stored.version > 0 && stored.number > 0 ? HEADER_OK : HEADER_DAMAGED;
}

int file_header_write(struct disk *disk, int file, enum file_kind kind,
                      const struct file_header *header) {
    uint8_t bytes[FILE_HEADER_SIZE];
    file_header_encode(bytes, kind, header);
    return disk_write_all(disk, file, 0, &(struct iovec){bytes, sizeof bytes}, 1, NULL);
}

struct log_name log_name_of(uint64_t number) {
    struct log_name name;
    snprintf(name.text, sizeof name.text, LOG_PREFIX "%08" PRIu64 ".wal", number);
    return name;
}

uint64_t log_number_of(const char *name) {
    if (strncmp(name, LOG_PREFIX, strlen(LOG_PREFIX)) != 0) return 0;
    uint64_t number = strtoull(name + strlen(LOG_PREFIX), NULL, 10);
    struct log_name expected = log_name_of(number);
    return strcmp(name, expected.text) == 0 ? number : 0;
}

static int publish(struct disk *disk, int file, const char *temporary, const char *name) {
    int status = disk->sync(disk, file);
    if (status == 0) status = disk->rename(disk, temporary, name);
    return status == 0 ? disk->sync_folder(disk) : status;
}

int folder_create_log(struct disk *disk, const struct file_header *header, int *file) {
    struct log_name name = log_name_of(header->log.number);
    int status = disk->open(disk, LOG_TEMPORARY_NAME, DISK_CREATE, file);
    if (status == 0) status = file_header_write(disk, *file, FILE_LOG, header);
    if (status == 0) status = publish(disk, *file, LOG_TEMPORARY_NAME, name.text);
    if (status == 0) return 0;
    disk_close(disk, file);
    disk->remove(disk, LOG_TEMPORARY_NAME);
    disk->remove(disk, name.text);
    return status;
}

int folder_publish_snapshot(struct disk *disk, int file) {
    return publish(disk, file, SNAPSHOT_TEMPORARY_NAME, SNAPSHOT_NAME);
}

struct trim {
    struct disk *disk;
    uint64_t below;
    int status;
};

static void trim_file(void *context, const char *name) {
    struct trim *trim = context;
    uint64_t number = log_number_of(name);
    if (number == 0 || number >= trim->below) return;
    int status = trim->disk->remove(trim->disk, name);
    if (status != 0) trim->status = status;
}

int folder_trim(struct disk *disk, uint64_t number) {
    struct trim trim = {disk, number, 0};
    int status = disk->list(disk, trim_file, &trim);
    return status != 0 ? status : trim.status;
}
