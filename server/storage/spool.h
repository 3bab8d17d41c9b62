/* server/storage/spool.h: a place on the disk for a snapshot that is on its way. */
#pragma once

#include <stdio.h>

/* A file in the folder that has no name, so nothing is left of it once the caller has closed it or
 * the process has died. NULL with errno set. */
FILE *spool_open(const char *folder);
