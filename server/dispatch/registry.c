#include "server/dispatch/registry.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <strings.h>

/* The length and three letters tell nearly all commands apart. */
static size_t first_slot(struct slice name) {
    const uint8_t *text = (const uint8_t *)name.data;
    uint32_t mix = (uint32_t)name.len | (text[0] | 0x20U) << 8 |
                   (text[name.len / 2] | 0x20U) << 16 | (text[name.len - 1] | 0x20U) << 24;
    return (mix * 0x9e3779b1U >> 16) % REGISTRY_NAME_SLOTS;
}

/* The slot that holds `name`, or the free one where it would go. */
static uint16_t *slot_for(struct registry *registry, struct slice name) {
    for (size_t i = first_slot(name);; i = (i + 1) % REGISTRY_NAME_SLOTS) {
        uint16_t *slot = &registry->by_name[i];
        if (*slot == 0) return slot;
        const struct command_entry *entry = &registry->commands[*slot - 1];
        if (entry->name_len == name.len && strncasecmp(entry->row.name, name.data, name.len) == 0)
            return slot;
    }
}

struct command_entry *registry_find(struct registry *registry, struct slice name) {
    uint16_t slot = name.len > 0 ? *slot_for(registry, name) : 0;
    return slot ? &registry->commands[slot - 1] : NULL;
}

struct command_entry *registry_resolve(struct registry *registry, const struct slice *argv,
                                       size_t argc) {
    struct command_entry *command = registry_find(registry, argv[0]);
    if (!command || command->parent) return NULL;
    if (!command->is_container || argc < 2 || argv[0].len + argv[1].len >= COMMAND_NAME_SIZE)
        return command;
    char name[COMMAND_NAME_SIZE];
    memcpy(name, argv[0].data, argv[0].len);
    name[argv[0].len] = '|';
    memcpy(name + argv[0].len + 1, argv[1].data, argv[1].len);
    struct command_entry *subcommand =
        registry_find(registry, (struct slice){name, argv[0].len + 1 + argv[1].len});
    return subcommand ? subcommand : command;
}

void command_name_in_capitals(const struct command_entry *command, char *out) {
    for (size_t i = 0; i <= command->name_len; i++)
        out[i] = (char)(command->row.name[i] == '|' ? ' ' : toupper(command->row.name[i]));
}

/* CONTAINER HELP */
static void cmd_help(struct call *call) {
    const struct registry *registry = call->context;
    const struct command_entry *container = call_entry(call)->parent;
    size_t start = call->reply->out.len, lines = 0;
    for (size_t i = 0; i < registry->command_count; i++) {
        const struct command_entry *entry = &registry->commands[i];
        if (entry->parent != container) continue;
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
static struct command_entry *add_row(struct registry *registry, struct command row,
                                     const char *group, const char *implied_name) {
    assert(registry->command_count < REGISTRY_MAX_COMMANDS);
    size_t id = registry->command_count++;
    struct command_entry *entry = &registry->commands[id];
    *entry = (struct command_entry){.row = row, .group = group, .id = id};
    if (implied_name) {
        snprintf(entry->implied_name, sizeof entry->implied_name, "%s", implied_name);
        entry->row.name = entry->implied_name;
    }
    entry->name_len = strlen(entry->row.name);
    assert(entry->name_len < COMMAND_NAME_SIZE);
    *slot_for(registry, slice_of(entry->row.name)) = (uint16_t)(id + 1);
    return entry;
}

static const struct command_entry *container_for(struct registry *registry, struct slice name,
                                                 const char *group) {
    static const struct command container_row = {
        .run = call_fail_arity, .min_argc = 2, .summary = "A container for subcommands."};
    static const struct command help_row = {
        .run = cmd_help, .min_argc = 2, .max_argc = 2, .summary = "Lists the subcommands."};
    char text[sizeof registry->commands->implied_name];
    const uint16_t *slot = slot_for(registry, name);
    if (*slot == 0) {
        snprintf(text, sizeof text, "%.*s", (int)name.len, name.data);
        add_row(registry, container_row, group, text);
    }
    struct command_entry *container = &registry->commands[*slot - 1];
    if (!container->is_container) {
        container->is_container = true;
        snprintf(text, sizeof text, "%.*s|help", (int)name.len, name.data);
        struct command_entry *help = add_row(registry, help_row, group, text);
        help->parent = container;
        help->context = registry;
    }
    return container;
}

void registry_add(struct registry *registry, const struct command_family *family, void *context) {
    for (const struct command *row = family->commands; row->name; row++) {
        const char *bar = strchr(row->name, '|');
        const struct command_entry *parent =
            bar ? container_for(registry, (struct slice){row->name, (size_t)(bar - row->name)},
                                family->group)
                : NULL;
        struct command_entry *entry = add_row(registry, *row, family->group, NULL);
        entry->parent = parent;
        entry->context = context;
    }
}

void registry_add_info(struct registry *registry, struct info_section section) {
    assert(registry->section_count < REGISTRY_MAX_SECTIONS);
    registry->sections[registry->section_count++] = section;
}
