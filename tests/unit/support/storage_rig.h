/* A server without its network: commands, the keyspace and storage, on a fake disk. */
#pragma once

#include "server/service/core.h"
#include "server/storage/state.h"
#include "tests/unit/support/dice.h"
#include "tests/unit/support/fake_disk.h"

struct rig {
    uv_loop_t loop;
    struct config *config;
    struct core core;
    struct session session;
    struct storage *storage; /* NULL until rig_open succeeds. */
    struct error error;
};

/* `settings` is the text of a settings file. */
void rig_create(struct rig *rig, const char *settings);
/* False, with rig.error, if start-up would stop. */
bool rig_open(struct rig *rig, struct fake_disk *disk);
/* Saves nothing. */
void rig_destroy(struct rig *rig);

/* Runs one command, given as words with single spaces. The reply is in RESP, and lasts until the
 * next command. */
__attribute__((format(printf, 2, 3))) const char *rig_run(struct rig *rig, const char *format, ...);
void rig_set(struct rig *rig, const char *name, const char *value);
/* A few commands on every type and layout, which keep a small set of keys coming and going. */
void rig_run_mixed(struct rig *rig, struct dice *dice);

/* One turn of the loop, as the server ends it: the journal is flushed. With `wait`, it sleeps
 * until something happens, and retries are not held back. */
void rig_turn(struct rig *rig, bool wait);
/* Whether replies to all the commands so far could be sent. */
bool rig_is_acknowledged(const struct rig *rig);
/* Turns until then, and until no snapshot is under way and writes are accepted. */
void rig_settle(struct rig *rig);

/* Equal for keyspaces that hold the same, to the bit. It moves sliding windows to the year 2100,
 * since their clocks run without effects. */
uint64_t keyspace_digest(struct keyspace *keyspace);
/* Loads a folder without changing it, as start-up would. */
bool disk_digest(struct fake_disk *disk, uint64_t *digest, struct error *error);
