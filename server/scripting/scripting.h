/* server/scripting/scripting.h: the commands that run and cache Lua scripts. Only the loop's thread
 * may use it, and a process has at most one, since it takes a real-time signal for its timer. */
#pragma once

#include "server/dispatch/command.h"

struct scripting;

/* All of it is borrowed, and must outlive the scripting. */
struct scripting_needs {
    const struct settings *settings;
    struct keyspace *keyspace;
    struct journal *journal;
    struct registry *registry;
    struct gates *gates;
    struct acl *acl;
    /* Past busy-reply-threshold, a script closes GATE_BUSY and keeps calling this, which answers
     * other clients and returns at once. False ends the script, because the server is stopping. */
    bool (*serve_others)(void *context);
    void *context;
};

/* Registers the scripting commands and their INFO lines. NULL without memory. */
struct scripting *scripting_open(const struct scripting_needs *needs);
void scripting_close(struct scripting *scripting); /* Accepts NULL. */
