/* The dispatcher's table of commands: registering rows and finding them by name. */
#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#include "server/dispatch/dispatcher.h"

/* The length and three letters tell nearly all commands apart. */
static size_t first_slot(struct slice name) {
    const uint8_t *text = (const uint8_t *)name.data;
    uint32_t mix = (uint32_t)name.len | (text[0] | 0x20U) << 8 |
                   (text[name.len / 2] | 0x20U) << 16 | (text[name.len - 1] | 0x20U) << 24;
    return (mix * 0x9e3779b1U >> 16) % DISPATCHER_NAME_SLOTS;
}

/* The slot that holds `name`, or the free one where it would go. */
static uint16_t *slot_for(struct dispatcher *dispatcher, struct slice name) {
    for (size_t i = first_slot(name);; i = (i + 1) % DISPATCHER_NAME_SLOTS) {
        uint16_t *slot = &dispatcher->by_name[i];
        if (*slot == 0) return slot;
        const struct command_entry *entry = &dispatcher->commands[*slot - 1];
        if (entry->name_len == name.len && strncasecmp(entry->row.name, name.data, name.len) == 0)
            return slot;
    }
}

struct command_entry *dispatcher_find(struct dispatcher *dispatcher, struct slice name) {
    uint16_t slot = name.len > 0 ? *slot_for(dispatcher, name) : 0;
    return slot ? &dispatcher->commands[slot - 1] : NULL;
}

struct command_entry *dispatcher_resolve(struct dispatcher *dispatcher, const struct slice *argv,
                                         size_t argc) {
    struct command_entry *command = dispatcher_find(dispatcher, argv[0]);
    if (!command || command->parent) return NULL;
    if (!command->is_container || argc < 2 || argv[0].len + argv[1].len >= COMMAND_NAME_SIZE)
        return command;
    char name[COMMAND_NAME_SIZE];
    memcpy(name, argv[0].data, argv[0].len);
    name[argv[0].len] = '|';
    memcpy(name + argv[0].len + 1, argv[1].data, argv[1].len);
    struct command_entry *subcommand =
        dispatcher_find(dispatcher, (struct slice){name, argv[0].len + 1 + argv[1].len});
    return subcommand ? subcommand : command;
}

void command_name_in_capitals(const struct command_entry *command, char *out) {
    for (size_t i = 0; i <= command->name_len; i++)
        out[i] = (char)(command->row.name[i] == '|' ? ' ' : toupper(command->row.name[i]));
}

/* CONTAINER HELP */
static void cmd_help(struct call *call) {
    const struct dispatcher *dispatcher = call->dispatcher;
    size_t start = call->reply->out.len, lines = 0;
    for (size_t i = 0; i < dispatcher->command_count; i++) {
        const struct command_entry *entry = &dispatcher->commands[i];
        if (entry->parent != call->context) continue;
        char name[COMMAND_NAME_SIZE], line[1024];
        command_name_in_capitals(entry, name);
        snprintf(line, sizeof line, "%s %s", name, entry->row.syntax ? entry->row.syntax : "");
        reply_status(call->reply, line);
        snprintf(line, sizeof line, "    %s", entry->row.summary);
        reply_status(call->reply, line);
        lines += 2;
    }
    reply_array_at(call->reply, start, lines);
}

/* With `implied_name`, the entry keeps its own copy of that as its name. */
static struct command_entry *add_row(struct dispatcher *dispatcher, struct command row,
                                     const char *group, const char *implied_name) {
    assert(dispatcher->command_count < DISPATCHER_MAX_COMMANDS);
    size_t id = dispatcher->command_count++;
    struct command_entry *entry = &dispatcher->commands[id];
    *entry = (struct command_entry){.row = row, .group = group, .id = id};
    if (implied_name) {
        snprintf(entry->implied_name, sizeof entry->implied_name, "%s", implied_name);
        entry->row.name = entry->implied_name;
    }
    entry->name_len = strlen(entry->row.name);
    assert(entry->name_len < COMMAND_NAME_SIZE);
    *slot_for(dispatcher, slice_of(entry->row.name)) = (uint16_t)(id + 1);
    return entry;
}

static const struct command_entry *container_for(struct dispatcher *dispatcher, struct slice name,
                                                 const char *group) {
    static const struct command container_row = {
        .run = call_fail_arity, .min_argc = 2, .summary = "A container for subcommands."};
    static const struct command help_row = {
        .run = cmd_help, .min_argc = 2, .max_argc = 2, .summary = "Lists the subcommands."};
    char text[sizeof dispatcher->commands->implied_name];
    const uint16_t *slot = slot_for(dispatcher, name);
    if (*slot == 0) {
        snprintf(text, sizeof text, "%.*s", (int)name.len, name.data);
        add_row(dispatcher, container_row, group, text);
    }
    struct command_entry *container = &dispatcher->commands[*slot - 1];
    if (!container->is_container) {
        container->is_container = true;
        snprintf(text, sizeof text, "%.*s|help", (int)name.len, name.data);
        struct command_entry *help = add_row(dispatcher, help_row, group, text);
        help->parent = help->context = container;
    }
    return container;
}

void dispatcher_register(struct dispatcher *dispatcher, const struct command_family *family,
                         void *context) {
    for (const struct command *row = family->commands; row->name; row++) {
        const char *bar = strchr(row->name, '|');
        const struct command_entry *parent =
            bar ? container_for(dispatcher, (struct slice){row->name, (size_t)(bar - row->name)},
                                family->group)
                : NULL;
        struct command_entry *entry = add_row(dispatcher, *row, family->group, NULL);
        entry->parent = parent;
        entry->context = context;
    }
}

void dispatcher_add_info(struct dispatcher *dispatcher, struct info_section section) {
    assert(dispatcher->section_count < DISPATCHER_MAX_SECTIONS);
    dispatcher->sections[dispatcher->section_count++] = section;
}
