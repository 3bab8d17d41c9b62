/* server/storage/recovery/partial_replay.h: replays effects over data that has gaps, and follows
 * the harm from key to key. Running out of memory sets harm->out_of_memory. */
#pragma once

#include "server/storage/recovery/harm.h"

/* Applies those of a batch's effects that fit. False if the rest of it could not be read. */
bool partial_replay(struct harm *harm, struct slice batch);

/* For what is left of a batch whose checksum is wrong. Nothing is applied, but the keys that it
 * seems to have made are noted as harmed, since nothing else may ever name them. */
void partial_replay_remnant(struct harm *harm, struct slice bytes);
