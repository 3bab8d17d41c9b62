#include "server/dispatch/apply.h"

#include "server/dispatch/registry.h"
#include "server/dispatch/state.h"

void dispatcher_apply(struct dispatcher *dispatcher, struct keyspace *keyspace, unsigned db,
                      struct request request, struct reply *reply) {
    const struct dispatcher_needs *parts = &dispatcher->parts;
    struct command_entry *command = registry_resolve(parts->registry, request.argv, request.argc);
    if (!command || !command_takes(&command->row, request.argc)) {
        reply_error(reply, "ERR unknown command, or wrong number of arguments");
        return;
    }
    /* A session without a host is never deferred, so this one need not outlast the call. */
    struct session session = {.db = db, .filter_defaults = &parts->settings->filters};
    list_init(&session.observers);
    command->row.run(&(struct call){.argv = request.argv,
                                    .argc = request.argc,
                                    .reply = reply,
                                    .session = &session,
                                    .keyspace = keyspace,
                                    .settings = parts->settings,
                                    .command = &command->row,
                                    .context = command->context,
                                    .dispatcher = dispatcher});
}
