/* server/config/redis_settings.h: the settings of Redis and Valkey that Bloomery lacks.
 *
 * Most of them tune something that does not exist here, and can be passed over whatever their
 * value. The others can switch on something that protects data or access, or that an application
 * relies on. Those are passed over only with a value that asks for nothing. */
#pragma once

#include "protocol/slice.h"
#include "server/base/error.h"

/* In any letter case. Ask setting_find first: a setting of Bloomery's own takes precedence. */
bool redis_setting_is_known(struct slice name);
/* Whether a known setting can be passed over with these values. If not, the error says what is
 * wrong with them, or what to do instead. It never repeats a value. */
bool redis_setting_check(struct slice name, const struct slice *words, size_t count,
                         struct error *error);
