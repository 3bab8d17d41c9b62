#include "server/commands/admin_commands.h"

#include "server/base/memory.h"
#include "server/commands/admin/info_sections.h"
#include "server/commands/admin_families.h"

struct admin {
    struct pubsub pubsub;
    struct vitals vitals;
};

struct admin *admin_open(struct dispatcher *dispatcher, struct config *config) {
    struct admin *admin = memory_allocate(sizeof *admin);
    if (!admin) return NULL;
    pubsub_init(&admin->pubsub, dispatcher);
    vitals_start(&admin->vitals, dispatcher, config, &admin->pubsub);
    const struct command_family *const families[] = {
        &connection_commands, &identity_commands, &client_commands, &introspection_commands,
        &info_commands,       &monitor_commands,  &acl_commands,
    };
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        dispatcher_register(dispatcher, families[i], NULL);
    dispatcher_register(dispatcher, &config_commands, config);
    dispatcher_register(dispatcher, &pubsub_commands, &admin->pubsub);
    return admin;
}

void admin_tick(struct admin *admin) {
    vitals_sample(&admin->vitals);
    pubsub_deliver_postponed(&admin->pubsub);
}

void admin_close(struct admin *admin) {
    if (!admin) return;
    pubsub_release(&admin->pubsub);
    memory_free(admin);
}
