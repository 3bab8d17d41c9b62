#include "server/commands/value_commands.h"

void value_commands_register(struct dispatcher *dispatcher) {
    dispatcher_register(dispatcher, &string_set_commands, NULL);
    dispatcher_register(dispatcher, &string_commands, NULL);
    dispatcher_register(dispatcher, &string_batch_commands, NULL);
    dispatcher_register(dispatcher, &counter_commands, NULL);
    dispatcher_register(dispatcher, &bitmap_commands, NULL);
    dispatcher_register(dispatcher, &bitfield_commands, NULL);
    dispatcher_register(dispatcher, &hash_commands, NULL);
}
