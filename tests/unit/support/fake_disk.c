#include "tests/unit/support/fake_disk.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/unit/support/dice.h"

enum { MOST_NAMES = 256, MOST_FILES = 512, NAME_SIZE = 48, SECTOR = 512, NO_NODE = 0 };

struct bytes {
    char *data;
    size_t size, capacity;
};

struct node {
    struct bytes cached, durable;
    size_t dirty_from; /* Cached bytes from here on are still to be synced. */
    bool has_hole;
    size_t hole_from, hole_to; /* What failed syncs dropped. */
};

struct name {
    char text[NAME_SIZE];
    int node, durable_node;
};

struct fake_disk {
    struct disk disk;
    pthread_mutex_t lock;
    pthread_cond_t released;
    struct name names[MOST_NAMES];
    struct node nodes[MOST_FILES];
    int name_count, node_count;
    long successes_left, failures_left, failed;
    int error;
    bool holding, dropped_bytes;
    struct disk_counts counts;
    void (*watch)(void *context);
    void *context;
};

static void require(bool condition) {
    if (!condition) abort();
}

static void resize(struct bytes *bytes, size_t size) {
    if (size >= bytes->capacity) {
        bytes->capacity = size + bytes->capacity / 2 + 1;
        bytes->data = realloc(bytes->data, bytes->capacity);
        if (!bytes->data) abort();
    }
    if (size > bytes->size) memset(bytes->data + bytes->size, 0, size - bytes->size);
    bytes->size = size;
}

static void assign(struct bytes *bytes, struct slice from) {
    resize(bytes, from.len);
    if (from.len > 0) memcpy(bytes->data, from.data, from.len);
}

static struct slice slice_of_bytes(struct bytes bytes) {
    return (struct slice){bytes.data, bytes.size};
}

static struct name *name_of(struct fake_disk *fake, const char *text) {
    for (int i = 0; i < fake->name_count; i++)
        if (strcmp(fake->names[i].text, text) == 0) return &fake->names[i];
    require(fake->name_count < MOST_NAMES);
    struct name *name = &fake->names[fake->name_count++];
    snprintf(name->text, sizeof name->text, "%s", text);
    return name;
}

static struct node *make_node(struct fake_disk *fake, struct name *name) {
    require(fake->node_count + 1 < MOST_FILES);
    if (name->node == NO_NODE) name->node = ++fake->node_count;
    return &fake->nodes[name->node];
}

static struct fake_disk *lock(void *disk) {
    struct fake_disk *fake = disk;
    pthread_mutex_lock(&fake->lock);
    return fake;
}

static int unlock(struct fake_disk *fake, int status) {
    pthread_mutex_unlock(&fake->lock);
    return status;
}

/* 0, or the error that this call is to fail with. */
static int verdict(struct fake_disk *fake, bool changes) {
    if (changes && fake->watch) fake->watch(fake->context);
    if (fake->failures_left == 0 || fake->successes_left-- > 0) return 0;
    fake->failures_left--;
    fake->failed++;
    return fake->error;
}

static int fake_open(struct disk *disk, const char *text, enum disk_mode mode, int *file) {
    struct fake_disk *fake = lock(disk);
    struct name *name = name_of(fake, text);
    int status = verdict(fake, mode == DISK_CREATE);
    if (status == 0 && mode == DISK_CREATE) {
        struct node *node = make_node(fake, name);
        resize(&node->cached, 0);
        node->dirty_from = 0;
        node->has_hole = false;
    }
    if (status == 0 && name->node == NO_NODE) status = ENOENT;
    *file = status == 0 ? name->node : DISK_NO_FILE;
    fake->counts.open_files += status == 0;
    return unlock(fake, status);
}

static void fake_close(struct disk *disk, int file) {
    struct fake_disk *fake = lock(disk);
    require(file > NO_NODE && fake->counts.open_files-- > 0);
    unlock(fake, 0);
}

static int fake_size(struct disk *disk, int file, uint64_t *size) {
    struct fake_disk *fake = lock(disk);
    *size = fake->nodes[file].cached.size;
    return unlock(fake, verdict(fake, false));
}

static int fake_read(struct disk *disk, int file, uint64_t offset, void *bytes, size_t size,
                     size_t *done) {
    struct fake_disk *fake = lock(disk);
    const struct bytes *cached = &fake->nodes[file].cached;
    int status = verdict(fake, false);
    size_t left = status == 0 && offset < cached->size ? cached->size - offset : 0;
    *done = left < size ? left : size;
    if (*done > 0) memcpy(bytes, cached->data + offset, *done);
    return unlock(fake, status);
}

static int fake_write(struct disk *disk, int file, uint64_t offset, const struct iovec *parts,
                      int count, size_t *done) {
    struct fake_disk *fake = lock(disk);
    struct node *node = &fake->nodes[file];
    bool short_write = fake->failures_left > 0 && fake->successes_left == 0;
    size_t size = 0;
    for (int i = 0; i < count; i++) size += parts[i].iov_len;
    int status = verdict(fake, true);
    if (short_write) {
        size = (size + 1) / 2;
        fake->failures_left++;
        status = 0;
    }
    for (*done = 0; status == 0 && *done < size; parts++) {
        size_t share = parts->iov_len < size - *done ? parts->iov_len : size - *done;
        if (offset + *done + share > node->cached.size)
            resize(&node->cached, offset + *done + share);
        memcpy(node->cached.data + offset + *done, parts->iov_base, share);
        *done += share;
    }
    if (status == 0 && offset < node->dirty_from) node->dirty_from = offset;
    fake->counts.writes++;
    fake->counts.bytes_written += *done;
    return unlock(fake, status);
}

static int fake_truncate(struct disk *disk, int file, uint64_t size) {
    struct fake_disk *fake = lock(disk);
    struct node *node = &fake->nodes[file];
    int status = verdict(fake, true);
    if (status == 0) resize(&node->cached, size);
    if (node->dirty_from > node->cached.size) node->dirty_from = node->cached.size;
    return unlock(fake, status);
}

/* What the disk would hold once all that can still be synced had been. */
static void land(const struct node *node, struct bytes *out) {
    assign(out, slice_of_bytes(node->cached));
    for (size_t at = node->hole_from; node->has_hole && at < node->hole_to && at < out->size; at++)
        out->data[at] = 0;
}

static void wait_while_held(struct fake_disk *fake) {
    fake->counts.waiting_syncs++;
    while (fake->holding) pthread_cond_wait(&fake->released, &fake->lock);
    fake->counts.waiting_syncs--;
}

static int fake_sync(struct disk *disk, int file) {
    struct fake_disk *fake = lock(disk);
    struct node *node = &fake->nodes[file];
    size_t covered = node->cached.size; /* Bytes written while it waits are not promised. */
    wait_while_held(fake);
    int status = verdict(fake, true);
    if (status == 0) {
        land(node, &node->durable);
        resize(&node->durable, covered);
    } else if (node->dirty_from < covered) {
        if (!node->has_hole) node->hole_from = node->dirty_from;
        node->hole_to = covered;
        node->has_hole = fake->dropped_bytes = true;
    }
    node->dirty_from = covered;
    fake->counts.syncs++;
    return unlock(fake, status);
}

static int fake_write_back(struct disk *disk, int file, uint64_t offset, uint64_t size) {
    struct fake_disk *fake = lock(disk);
    require(offset + size <= fake->nodes[file].cached.size);
    wait_while_held(fake);
    return unlock(fake, verdict(fake, false));
}

/* With `to` NULL, a removal. */
static int fake_rename(struct disk *disk, const char *from, const char *to) {
    struct fake_disk *fake = lock(disk);
    struct name *source = name_of(fake, from);
    int status = verdict(fake, true);
    if (status == 0 && source->node == NO_NODE) status = ENOENT;
    if (status == 0 && to) name_of(fake, to)->node = source->node;
    if (status == 0) source->node = NO_NODE;
    return unlock(fake, status);
}

static int fake_remove(struct disk *disk, const char *name) {
    return fake_rename(disk, name, NULL);
}

static int fake_sync_folder(struct disk *disk) {
    struct fake_disk *fake = lock(disk);
    int status = verdict(fake, true);
    for (int i = 0; status == 0 && i < fake->name_count; i++)
        fake->names[i].durable_node = fake->names[i].node;
    return unlock(fake, status);
}

static int fake_list(struct disk *disk, disk_visitor *visit, void *context) {
    struct fake_disk *fake = lock(disk);
    int status = verdict(fake, false);
    for (int i = fake->name_count; status == 0 && i-- > 0;)
        if (fake->names[i].node != NO_NODE) visit(context, fake->names[i].text);
    return unlock(fake, status);
}

struct fake_disk *fake_disk_create(void) {
    struct fake_disk *fake = malloc(sizeof *fake);
    require(fake != NULL);
    *fake = (struct fake_disk){.lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP,
                               .released = PTHREAD_COND_INITIALIZER,
                               .disk = {.open = fake_open,
                                        .close = fake_close,
                                        .size = fake_size,
                                        .read = fake_read,
                                        .write = fake_write,
                                        .truncate = fake_truncate,
                                        .sync = fake_sync,
                                        .write_back = fake_write_back,
                                        .rename = fake_rename,
                                        .remove = fake_remove,
                                        .sync_folder = fake_sync_folder,
                                        .list = fake_list}};
    return fake;
}

void fake_disk_destroy(struct fake_disk *fake) {
    require(fake->counts.open_files == 0);
    for (int i = 1; i <= fake->node_count; i++) {
        free(fake->nodes[i].cached.data);
        free(fake->nodes[i].durable.data);
    }
    free(fake);
}

struct disk *fake_disk_interface(struct fake_disk *fake) {
    return &fake->disk;
}

void fake_disk_fail(struct fake_disk *fake, long successes, long failures, int error) {
    lock(fake);
    fake->successes_left = successes;
    fake->failures_left = failures;
    fake->error = error;
    fake->failed = 0;
    unlock(fake, 0);
}

long fake_disk_heal(struct fake_disk *fake) {
    long failed = lock(fake)->failed;
    fake_disk_fail(fake, 0, 0, 0);
    unlock(fake, 0);
    return failed;
}

bool fake_disk_dropped_bytes(struct fake_disk *fake) {
    return unlock(fake, lock(fake)->dropped_bytes);
}

void fake_disk_hold_syncs(struct fake_disk *fake, bool hold) {
    lock(fake)->holding = hold;
    pthread_cond_broadcast(&fake->released);
    unlock(fake, 0);
}

struct disk_counts fake_disk_counts(struct fake_disk *fake) {
    struct disk_counts counts = lock(fake)->counts;
    for (int i = 0; i < fake->name_count; i++) counts.files += fake->names[i].node != NO_NODE;
    unlock(fake, 0);
    return counts;
}

static void lose_some(const struct node *node, struct dice *dice, struct bytes *out) {
    land(node, out);
    size_t safe = node->durable.size < node->dirty_from ? node->durable.size : node->dirty_from;
    size_t kept = safe + dice_below(dice, out->size - safe + 1);
    bool ends_in_zeros = !dice_below(dice, 2);
    size_t size = out->size;
    if (ends_in_zeros) kept -= kept % SECTOR;
    resize(out, kept < safe ? safe : kept);
    if (ends_in_zeros) resize(out, size);
}

static void lose_sectors(const struct node *node, struct dice *dice, struct bytes *out) {
    land(node, out);
    for (size_t at = node->dirty_from, end; at < out->size; at = end) {
        end = at - at % SECTOR + SECTOR < out->size ? at - at % SECTOR + SECTOR : out->size;
        if (dice_below(dice, 2)) continue;
        memset(out->data + at, 0, end - at);
        size_t kept_end = node->durable.size < end ? node->durable.size : end;
        if (kept_end > at) memcpy(out->data + at, node->durable.data + at, kept_end - at);
    }
}

struct fake_disk *fake_disk_crash(struct fake_disk *fake, enum crash crash, uint64_t seed) {
    struct fake_disk *left = fake_disk_create();
    struct dice dice = {seed};
    struct bytes bytes = {0};
    lock(fake);
    for (const struct name *name = fake->names; name < fake->names + fake->name_count; name++) {
        bool reverts = crash == CRASH_POWER_ALL || (crash != CRASH_KILL && dice_below(&dice, 2));
        const struct node *node = &fake->nodes[reverts ? name->durable_node : name->node];
        if (node == &fake->nodes[NO_NODE]) continue;
        if (crash == CRASH_POWER_SOME)
            lose_some(node, &dice, &bytes);
        else if (crash == CRASH_POWER_SECTORS)
            lose_sectors(node, &dice, &bytes);
        else
            assign(&bytes, slice_of_bytes(crash == CRASH_KILL ? node->cached : node->durable));
        fake_disk_put(left, name->text, slice_of_bytes(bytes));
    }
    unlock(fake, 0);
    free(bytes.data);
    return left;
}

void fake_disk_watch(struct fake_disk *fake, void (*watch)(void *context), void *context) {
    lock(fake)->watch = watch;
    fake->context = context;
    unlock(fake, 0);
}

struct slice fake_disk_get(struct fake_disk *fake, const char *name) {
    return slice_of_bytes(fake->nodes[name_of(fake, name)->node].cached);
}

void fake_disk_put(struct fake_disk *fake, const char *name, struct slice bytes) {
    struct name *entry = name_of(fake, name);
    struct node *node = make_node(fake, entry);
    entry->durable_node = entry->node;
    assign(&node->durable, bytes);
    assign(&node->cached, slice_of_bytes(node->durable));
    node->dirty_from = bytes.len;
}
