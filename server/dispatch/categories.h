/* server/dispatch/categories.h: what a command's row means for access control. */
#pragma once

#include "server/access/rules.h"
#include "server/dispatch/command.h"

struct category {
    const char *name;           /* A command whose group has this name belongs to it, */
    unsigned any_of;            /* and so does one with any of these flags, */
    unsigned lacking;           /* or without this one, */
    const char *also;           /* or with this name; */
    const char *excluded_group; /* but none of this group. */
};

extern const struct category categories[];
extern const size_t category_count;

/* In any letter case. NULL if there is none. */
const struct category *category_find(struct slice name);
bool category_holds(const struct category *category, const struct command_entry *command);
/* An array of statuses such as "@read". */
void categories_reply(struct reply *reply, const struct command_entry *command);

/* What a request does to its first key, or to its later ones. */
unsigned command_key_access(const struct command_entry *command, const struct slice *argv,
                            size_t argc, bool is_first);
