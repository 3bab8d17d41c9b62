#include "server/config/arguments.h"

#include <stdio.h>
#include <stdlib.h>

#include "server/base/memory.h"
#include "server/config/directives.h"
#include "server/config/redis_defaults.h"

static void print_setting(const struct setting *row) {
    printf("  --%s %s", row->name, row->type->form);
    for (size_t i = 0; row->choices && row->choices[i]; i++)
        printf("%s%s", i > 0 ? "|" : "", row->choices[i]);
    if (*row->initial) printf("  (default: %s)", row->initial);
    printf("\n      %s\n", row->help);
}

static void print_help(void) {
    printf(
        "Usage: bloomery [--defaults base.conf] [file.conf] [--name value ...] [--show NAME...]\n"
        "       bloomery --help | --version\n\n"
        "Serves Bloom, counting Bloom and cuckoo filters over the Redis protocol.\n"
        "Flags override the file, where each line is a name and its value. A redis.conf will do.\n"
        "--show checks the settings and prints the values of those named, instead of serving.\n\n"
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

struct command_line {
    struct config *config;
    char *const *argv;
    int argc, at;
    struct slice *words; /* Room for every argument. */
    struct mistakes mistakes;
};

static bool next_is(const struct command_line *line, const char *flag) {
    return line->at < line->argc && strcmp(line->argv[line->at], flag) == 0;
}

/* Takes the arguments up to the next flag, after the `count` words that are there already. */
static size_t take_values(struct command_line *line, size_t count) {
    while (line->at < line->argc && !is_flag(line->argv[line->at]))
        line->words[count++] = slice_of(line->argv[line->at++]);
    return count;
}

static bool apply_flag(struct command_line *line, struct slice name, const struct slice *words,
                       size_t count, struct error *error) {
    char place[64];
    snprintf(place, sizeof place, "--%.*s", SLICE_PRINTF(name));
    bool includes = slice_is(name, "include");
    if (!includes && !directive_is_known(name))
        return error_set(error, "unknown flag %s; try --help", place);
    struct directive directive = {name, words, count, place, FROM_FLAG};
    return (includes ? config_include(line->config, words, count, &line->mistakes, error)
                     : directive_apply(line->config, &directive, error)) ||
           text_blame(error, place);
}

/* As in Redis, one argument may hold a flag and its values, which Compose files often do. */
static bool apply_joined_flag(struct command_line *line, struct slice name, const char *values,
                              struct error *error) {
    struct words words;
    bool applied = text_split(slice_of(values), &words, error) &&
                   apply_flag(line, name, words.at, words.count, error);
    memory_free(words.at);
    return applied;
}

/* Moves past the flag and its values, even if they are wrong. */
static bool read_flag(struct command_line *line, struct error *error) {
    int position = line->at;
    if (take_values(line, 0) > 0)
        return error_set(error, "argument %d should be a flag such as --port; try --help",
                         position);
    const char *flag = line->argv[line->at++] + 2;
    struct slice name = {flag, strcspn(flag, "= ")};
    if (flag[name.len] == ' ') return apply_joined_flag(line, name, flag + name.len, error);

    const struct setting *setting = setting_find(name);
    size_t count = 0;
    if (flag[name.len] == '=')
        line->words[count++] = slice_of(flag + name.len + 1);
    else if (setting && setting->flags & SETTING_SECRET && line->at < line->argc &&
             !next_is(line, "--show"))
        line->words[count++] = slice_of(line->argv[line->at++]); /* It may start with dashes. */
    count = take_values(line, count);
    if (count == 0 && setting && setting->type == &setting_switch)
        line->words[count++] = SLICE("yes");
    if (count == 0 && setting && setting->type == &setting_save_rules)
        line->words[count++] = SLICE("");
    return apply_flag(line, name, line->words, count, error);
}

static void read_file(struct command_line *line) {
    struct error error;
    if (!config_read_file(line->config, line->argv[line->at++], &line->mistakes, &error))
        mistakes_add(&line->mistakes, &error);
    /* What comes next replaces this file's save rules, instead of adding to them. */
    memset(line->config->given, 0, sizeof line->config->given);
}

static void read_files(struct command_line *line) {
    if (next_is(line, "--defaults") && line->at + 1 < line->argc) {
        line->at++;
        read_file(line);
    }
    if (line->at == line->argc || line->argv[line->at][0] == '-') return;
    char *path = line->config->path;
    if (!realpath(line->argv[line->at], path)) path[0] = '\0'; /* A pipe has none. */
    read_file(line);
}

/* Prints the value of each setting that the remaining arguments name, one a line. */
static bool show(const struct command_line *line, struct error *error) {
    for (int i = line->at + 1; i < line->argc; i++) {
        const struct setting *setting = setting_find(slice_of(line->argv[i]));
        if (!setting) return error_set(error, "--show: unknown setting '%s'", line->argv[i]);
        struct buffer value = EMPTY_BUFFER;
        setting->type->show(setting, setting_field(setting, &line->config->settings), &value);
        printf("%.*s\n", (int)value.len, value.len > 0 ? value.data : "");
        buffer_release(&value);
    }
    return true;
}

static enum config_start read_command_line(struct command_line *line) {
    struct error error;
    read_files(line);
    while (line->at < line->argc && !next_is(line, "--show")) {
        if (answer_question(line->argv[line->at])) return CONFIG_DONE;
        if (!read_flag(line, &error)) mistakes_add(&line->mistakes, &error);
    }
    if (line->mistakes.count > 0) return CONFIG_FAILED;
    if (config_check_initial_sizes(&line->config->settings, &error) &&
        redis_defaults_overrule(line->config, &error) && show(line, &error))
        return line->at < line->argc ? CONFIG_DONE : CONFIG_RUN;
    mistakes_add(&line->mistakes, &error);
    return CONFIG_FAILED;
}

enum config_start config_read_arguments(struct config *config, int argc, char *const *argv) {
    struct command_line line = {config, argv, argc, .at = 1, .mistakes = NO_MISTAKES};
    line.words = memory_allocate(((size_t)argc + 1) * sizeof *line.words);
    enum config_start start = line.words ? read_command_line(&line) : CONFIG_FAILED;
    struct slice rest = buffer_slice(&line.mistakes.lines), mistake;
    while (text_next_line(&rest, &mistake))
        fprintf(stderr, "bloomery: %.*s\n", (int)mistake.len, mistake.data);
    if (!line.words || line.mistakes.lines.failed) fprintf(stderr, "bloomery: out of memory\n");
    buffer_release(&line.mistakes.lines);
    memory_free(line.words);
    return start;
}
