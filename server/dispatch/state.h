/* server/dispatch/state.h: struct dispatcher, for the files of this folder only. */
#pragma once

#include "server/dispatch/dispatcher.h"
#include "server/dispatch/room.h"

struct dispatcher {
    struct dispatcher_needs parts;
    struct room room;
};
