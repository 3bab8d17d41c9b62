/* server/commands/admin_families.h: what the families behind admin_commands.h share. */
#pragma once

#include "server/dispatch/dispatcher.h"

/* Clients choose their features by this, so it names the Redis whose replies we give. */
#define COMPATIBLE_REDIS_VERSION "8.0.0"
enum { COMPATIBLE_MODULE_VERSION = 80000 };

enum { OPERATOR_ONLY = CMD_ADMIN | CMD_NO_SCRIPT };

extern const struct command_family acl_commands, client_commands, connection_commands,
    identity_commands, introspection_commands, monitor_commands, info_commands;
extern const struct command_family config_commands; /* Its context is a struct config. */
extern const struct command_family pubsub_commands; /* Its context is a struct pubsub. */

static inline bool command_takes(const struct command *command, size_t argc) {
    return argc >= (size_t)command->min_argc &&
           (command->max_argc == 0 || argc <= (size_t)command->max_argc);
}

/* Replies `text` by `write`, or an error if it ran out of memory, and releases it. */
static inline void call_finish_buffer(struct call *call, struct buffer *text,
                                      void (*write)(struct reply *, struct slice)) {
    if (text->failed)
        call_fail_memory(call);
    else
        write(call->reply, buffer_slice(text));
    buffer_release(text);
}
