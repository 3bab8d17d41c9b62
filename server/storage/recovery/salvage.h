/* server/storage/recovery/salvage.h: reads all that can still be read from a
 * damaged data folder. */
#pragma once

#include "server/storage/recovery/inspect.h"
#include "server/storage/recovery/recovery.h"

/* In place of recovery_load_snapshot and recovery_replay. Fills `out`'s two keyspaces, which start
 * empty, and its account of the losses. Whatever may lack items is marked, as harm.h describes.
 * Damage is no failure. */
bool salvage_folder(struct recovery *recovery, struct inspection *out, struct error *error);
