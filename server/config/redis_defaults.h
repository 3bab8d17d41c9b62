/* server/config/redis_defaults.h: the lines of a stock redis.conf that would break the promise of
 * no false negative.
 *
 * A stock file spells out Redis's defaults, such as `appendonly no`, although nobody chose them. So
 * in a file that was written for Redis, which shows by its having settings that only Redis knows,
 * those few lines leave Bloomery's safer defaults in force. An operator who does mean them gives a
 * flag, or puts the line OBEY_REDIS_DEFAULTS in the file. */
#pragma once

#include "server/config/state.h"

/* Call it once, after the file and the flags have been read. It notes what it changed in
 * config->overruled. False without memory. */
bool redis_defaults_overrule(struct config *config, struct error *error);
/* Whether the file that `saved` was read from needs that line to give `wanted`. */
bool redis_defaults_need_obeying(const struct config *saved, const struct settings *wanted);
