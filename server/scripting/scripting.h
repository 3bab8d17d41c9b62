/* server/scripting/scripting.h: Lua scripts. */
#pragma once

#include "server/dispatch/dispatcher.h"

struct scripting;

/* Registers the scripting commands and their INFO lines. Past busy-reply-threshold, a script
 * closes GATE_BUSY and keeps calling `serve_others`, which answers other clients and returns at
 * once; false from it ends the script, because the server is stopping. NULL without memory. */
struct scripting *scripting_open(struct dispatcher *dispatcher, bool (*serve_others)(void *context),
                                 void *context);
void scripting_close(struct scripting *scripting); /* Accepts NULL. */
