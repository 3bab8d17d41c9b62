/* The command line. */
#include <stdio.h>
#include <stdlib.h>

#include "server/base/memory.h"
#include "server/config/state.h"
#include "server/config/text.h"

static void print_setting(const struct setting *row) {
    printf("  --%s %s", row->name, row->type->form);
    for (size_t i = 0; row->choices && row->choices[i]; i++)
        printf("%s%s", i > 0 ? "|" : "", row->choices[i]);
    if (*row->initial) printf("  (default: %s)", row->initial);
    printf("\n      %s\n", row->help);
}

static void print_help(void) {
    printf("Usage: bloomery [file.conf] [--name value ...]\n"
           "       bloomery --help | --version\n\n"
           "Serves Bloom, counting Bloom and cuckoo filters over the Redis protocol.\n"
           "Flags override the file, where each line is a name and its value.\n\n"
           "Settings:\n");
    for (size_t i = 0; i < setting_count; i++) print_setting(&setting_table[i]);
}

static bool answer_question(const char *argument) {
    if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0) {
        print_help();
        return true;
    }
    bool wants_version = strcmp(argument, "--version") == 0 || strcmp(argument, "-v") == 0;
    if (wants_version) printf("bloomery %s\n", BLOOMERY_VERSION);
    return wants_version;
}

static bool is_flag(const char *argument) {
    return strncmp(argument, "--", 2) == 0;
}

/* Reads the flag at argv[*at] and moves past its values. `words` has room for them all. */
static bool read_flag(struct config *config, char *const *argv, int argc, int *at,
                      struct slice *words, struct error *error) {
    if (!is_flag(argv[*at]))
        return error_set(error, "argument %d should be a flag such as --port; try --help", *at);
    const char *flag = argv[(*at)++] + 2;
    struct slice name = {flag, strcspn(flag, "=")};
    const struct setting *setting = setting_find(name);
    if (!setting) return error_set(error, "unknown flag --%.*s; try --help", SLICE_PRINTF(name));

    size_t count = 0;
    if (flag[name.len] == '=')
        words[count++] = slice_of(flag + name.len + 1);
    else if (setting->flags & SETTING_SECRET && *at < argc) /* It may start with dashes. */
        words[count++] = slice_of(argv[(*at)++]);
    while (*at < argc && !is_flag(argv[*at])) words[count++] = slice_of(argv[(*at)++]);
    if (count == 0 && setting->type == &setting_switch) words[count++] = SLICE("yes");
    if (count == 0 && setting->type == &setting_save_rules) words[count++] = SLICE("");

    char place[64];
    snprintf(place, sizeof place, "--%s", setting->name);
    return config_give(config, setting, words, count, place, error) || text_blame(error, place);
}

enum config_start config_read_arguments(struct config *config, int argc, char *const *argv,
                                        struct error *error) {
    int at = 1;
    if (at < argc && answer_question(argv[at])) return CONFIG_DONE;
    if (at < argc && argv[at][0] != '-') {
        if (!config_read_file(config, argv[at], 0, error)) return CONFIG_FAILED;
        if (!realpath(argv[at++], config->path)) config->path[0] = '\0'; /* A pipe has none. */
    }
    memset(config->given, 0, sizeof config->given); /* --save replaces the file's rules. */
    struct slice *words = memory_allocate(((size_t)argc + 1) * sizeof *words);
    bool read = words || error_set(error, "out of memory");
    while (words && read && at < argc && !answer_question(argv[at]))
        read = read_flag(config, argv, argc, &at, words, error);
    memory_free(words);
    if (!read) return CONFIG_FAILED;
    return at < argc ? CONFIG_DONE : CONFIG_RUN;
}
