/* server/base/log.h: the server's messages. Safe from any thread. */
#pragma once

#include <stdbool.h>

enum log_level { LOG_DEBUG, LOG_VERBOSE, LOG_NOTICE, LOG_WARNING, LOG_NOTHING };

/* "" is standard output, the default. False, with errno, keeps the earlier destination. Call it
 * before any thread starts. Each line goes to the file that has the path then. */
bool log_open(const char *path);
void log_set_level(enum log_level level);
/* One line. Control characters are escaped, so users' text cannot forge another. */
__attribute__((format(printf, 2, 3))) void log_write(enum log_level level, const char *format, ...);
