/* cli/source.h: the bytes of a file, of standard input or of a command's output, unpacked if they
 * are gzip. Every failure is reported here, and leaves the source fit only for closing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct source;

/* Standard input for NULL or "-". The path is borrowed until the source is closed. Both give NULL
 * on failure. */
struct source *source_open(const char *path);
/* Runs a command in bash. The input ends well only if every part of it succeeds. */
struct source *source_run(const char *command);
void source_close(struct source *source); /* Accepts NULL. */

/* What to call it in a message. */
const char *source_name(const struct source *source);
/* Waits for at least one byte, and gives a *size of 0 at the end. A gzip stream that is cut short
 * or damaged fails instead of ending. */
bool source_read(struct source *source, char *bytes, size_t room, size_t *size);

/* Only a regular file can be read again. */
bool source_can_rewind(const struct source *source);
bool source_rewind(struct source *source);
