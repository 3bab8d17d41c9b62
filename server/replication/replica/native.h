/* server/replication/replica/native.h: a Bloomery server as a source (storage/source.h).
 *
 * The snapshot is loaded as it arrives. But where the two copies may not both fit in memory, it is
 * first spooled to a nameless file in the data folder, so that the old copy need not be given up
 * until all of the new one is here. */
#pragma once

#include <stdio.h>

#include "server/replication/primary/feeds.h"
#include "server/replication/replica/questions.h"
#include "server/storage/source.h"

/* The fields after the first two are private. */
struct native_source {
    struct source source;
    bool is_delayed; /* The next batch waits for a value that a thread is computing. */

    struct job *resume;
    struct feeds *feeds;
    struct questions *questions;

    FILE *spool;
    bool is_rewound;
    struct keyspace *incoming;
    struct snapshot_loader *loader;
    struct record_reader records;
};

/* Changes go to the feeds' history, and beats to `questions`. After a delay, `resume` is started,
 * and should apply again. The source's `interrupt` frees all that it holds. */
void native_source_init(struct native_source *native, struct feeds *feeds,
                        struct questions *questions, struct job *resume);
