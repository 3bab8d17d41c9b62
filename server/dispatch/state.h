/* server/dispatch/state.h: struct dispatcher, for the files of this folder only. */
#pragma once

#include "server/dispatch/dispatcher.h"
#include "server/dispatch/long_task.h"
#include "server/dispatch/room.h"

struct dispatcher {
    struct dispatcher_needs parts;
    struct room room;
    struct long_tasks long_tasks;
};
