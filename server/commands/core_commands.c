#include "server/commands/core_commands.h"

#include "server/dispatch/transaction.h"

void core_commands_register(struct dispatcher *dispatcher) {
    const struct command_family *const families[] = {
        &bloom_commands, &bloom_upkeep_commands, &counting_commands, &cuckoo_commands,
        &key_commands,   &expiry_commands,       &memory_commands,   &transaction_commands,
    };
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        dispatcher_register(dispatcher, families[i], NULL);
}
