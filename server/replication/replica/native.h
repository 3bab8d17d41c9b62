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

/* The fields after `source` are private. */
struct native_source {
    struct source source;
    struct feeds *feeds;
    struct questions *questions;

    FILE *spool;
    bool is_rewound;
    struct keyspace *incoming;
    struct snapshot_loader *loader;
    struct record_reader records;
};

/* Changes go to the feeds' history, and beats to `questions`. The source's `interrupt` frees all
 * that it holds. */
void native_source_init(struct native_source *native, struct feeds *feeds,
                        struct questions *questions);
