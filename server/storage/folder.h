/* server/storage/folder.h: opening a data folder, for the server and for its tools. */
#pragma once

#include "persistence/disk.h"
#include "server/base/error.h"

/* As disk_open_folder. On failure it returns NULL, and `error` names the folder and the cause. */
struct disk *storage_open_folder(const char *path, enum disk_access access, struct error *error);
