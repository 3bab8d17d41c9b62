/* cli/output_file.h: a file that gets its name only once it is whole and on the disk. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Whether the path means standard output, which a report must then keep out of. */
bool output_file_is_piped(const char *path);

/* Calls `fill` with a draft, and puts that at the `given` path if it returns true. Otherwise an
 * earlier file stays as it was. Standard output, a device or a named pipe is written directly.
 * Every failure is reported, by `fill` if it is its own. */
bool output_file_write(const char *given, bool (*fill)(void *context, FILE *stream), void *context);
/* Reports errno as a failure to write there. Returns false. */
bool output_file_fail(const char *path);
