/* server/dispatch/registry.h: the server's commands and INFO sections. Each part of the server adds
 * its own at start-up, and after that only the commands' counters change. */
#pragma once

#include "server/access/rules.h"
#include "server/dispatch/command.h"

/* Appends "name:value\r\n" lines. */
typedef void info_writer(void *context, struct buffer *out);

struct info_section {
    const char *title; /* "Persistence". Writers that share a title share the section. */
    info_writer *write;
    void *context;
};

enum {
    REGISTRY_MAX_COMMANDS = ACL_MAX_COMMANDS,
    REGISTRY_MAX_SECTIONS = 24,
    REGISTRY_NAME_SLOTS = 1024
};

/* It starts zeroed, and owns no memory. */
struct registry {
    struct command_entry commands[REGISTRY_MAX_COMMANDS];
    size_t command_count;
    uint16_t by_name[REGISTRY_NAME_SLOTS]; /* A command's id + 1, or 0 for a free slot. */
    struct info_section sections[REGISTRY_MAX_SECTIONS];
    size_t section_count;
};

/* The family's handlers get `context` as call->context. */
void registry_add(struct registry *registry, const struct command_family *family, void *context);
void registry_add_info(struct registry *registry, struct info_section section);

/* By full name, such as "get" or "client|list", in any letter case. NULL if there is none. */
struct command_entry *registry_find(struct registry *registry, struct slice name);
/* What a request would run: its subcommand if it names one, or else its command, or NULL. */
struct command_entry *registry_resolve(struct registry *registry, const struct slice *argv,
                                       size_t argc);
