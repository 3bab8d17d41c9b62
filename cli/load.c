/* bloomery-tool load. */
#include <strings.h>

#include "cli/json.h"
#include "cli/kinds.h"
#include "cli/lines.h"
#include "cli/outcome.h"
#include "cli/progress.h"
#include "cli/subcommands.h"
#include "cli/text.h"
#include "server/base/clock.h"

/* For a new filter whose items cannot be counted first. It grows from there. */
enum { UNCOUNTED_CAPACITY = 100000 };

struct load {
    const struct options *options;
    const char *key;
    const struct kind *kind; /* These three are zero unless the user gave them. */
    uint64_t capacity;
    double rate;
    bool rebuild, created;
    struct connection connection;
    struct lines *lines;
    uint64_t expected; /* Items in the input, or 0 if that is not known. */
    uint64_t stored, added;
};

static bool parse_kind(const char *name, const struct kind **out) {
    for (size_t i = 0; i < KINDS; i++)
        if (strcasecmp(name, kinds[i].name) == 0) *out = &kinds[i];
    return *out || fail(EXIT_USAGE, "--kind is bloom, counting or cuckoo, not '%s'", name);
}

static bool read_options(struct load *load) {
    const char *const *given = load->options->values;
    if (given[OPTION_EXEC] && options_operand(load->options, 1))
        return fail(EXIT_USAGE, "give either a file or --exec, not both");
    return (!given[OPTION_KIND] || parse_kind(given[OPTION_KIND], &load->kind)) &&
           (!given[OPTION_CAPACITY] ||
            text_parse_capacity(given[OPTION_CAPACITY], &load->capacity)) &&
           (!given[OPTION_RATE] || text_parse_rate(given[OPTION_RATE], &load->rate));
}

static bool create(struct load *load) {
    if (!load->kind) load->kind = &kinds[BLOOMERY_BLOOM];
    if (!load->capacity) load->capacity = load->expected ? load->expected : UNCOUNTED_CAPACITY;
    struct label capacity = text_integer(load->capacity);
    struct label rate = text_double(load->rate > 0 ? load->rate : DEFAULT_ERROR_RATE);
    struct slice reserve = slice_of(load->kind->reserve), key = slice_of(load->key);
    struct request_words words = WORDS(reserve, key, slice_of(rate.text), slice_of(capacity.text));
    struct request_words cuckoo_words =
        WORDS(reserve, key, slice_of(capacity.text), SLICE("ERROR"), slice_of(rate.text));
    if (load->rate == 0) cuckoo_words.argc = 3; /* RedisBloom's layout takes no rate. */
    load->created = true;
    return connection_do(&load->connection, REDIS_REPLY_STATUS,
                         load->kind == &kinds[BLOOMERY_CUCKOO] ? cuckoo_words : words);
}

static bool find_or_create(struct load *load) {
    const struct kind *found;
    if (!kind_of_key(&load->connection, load->key, &found)) return false;
    if (!found && load->rebuild)
        return fail(EXIT_FAILED, "there is no filter '%s' to rebuild", load->key);
    if (!found) return create(load);
    if (load->kind && load->kind != found)
        return fail(EXIT_FAILED, "'%s' is a %s filter, not a %s filter", load->key, found->name,
                    load->kind->name);
    if (load->rebuild && found != &kinds[BLOOMERY_BLOOM])
        return fail(EXIT_FAILED, "only Bloom filters can be rebuilt, and '%s' is a %s filter",
                    load->key, found->name);
    if (!load->rebuild && (load->capacity || load->rate > 0))
        notify("warning: '%s' exists, so it keeps its own capacity and rate", load->key);
    load->kind = found;
    return true;
}

static bool rebuild_step(struct load *load, struct slice step) {
    return connection_do(&load->connection, REDIS_REPLY_STATUS,
                         WORDS(SLICE("BF.REBUILD"), slice_of(load->key), step));
}

static bool start_sized(struct load *load, const redisReply *stats) {
    uint64_t wanted = stats_integer(stats, "rebuild_capacity");
    if (wanted == 0) wanted = stats_integer(stats, "capacity");
    if (!load->capacity && load->rate == 0 && load->expected <= wanted)
        return rebuild_step(load, SLICE("START"));
    /* With room for the adds that arrive meanwhile and afterwards. */
    if (load->expected > wanted) wanted = load->expected + load->expected / 2;
    struct label capacity = text_integer(load->capacity ? load->capacity : wanted);
    struct label rate =
        text_double(load->rate > 0 ? load->rate : stats_double(stats, "error_rate"));
    return connection_do(&load->connection, REDIS_REPLY_STATUS,
                         WORDS(SLICE("BF.REBUILD"), slice_of(load->key), SLICE("START"),
                               slice_of(rate.text), slice_of(capacity.text)));
}

static bool start_rebuild(struct load *load) {
    redisReply *stats = connection_call(&load->connection, REDIS_REPLY_ARRAY,
                                        WORDS(SLICE("BF.STATS"), slice_of(load->key)));
    if (!stats) return false;
    bool started = stats_integer(stats, "rebuilding")
                       ? fail(EXIT_FAILED,
                              "a rebuild is already under way; if it was abandoned, send "
                              "BF.REBUILD %s ABORT",
                              load->key)
                       : start_sized(load, stats);
    freeReplyObject(stats);
    return started;
}

/* A refusal is an error, a reply that ends early, or a cuckoo filter's -1. */
static bool tally(struct load *load, const redisReply *reply) {
    const redisReply *refusal = NULL;
    for (size_t i = 0; i < reply->elements; i++) {
        const redisReply *answer = reply->element[i];
        if (answer->type == REDIS_REPLY_INTEGER && answer->integer >= 0) {
            load->stored++;
            load->added += (uint64_t)answer->integer;
        } else if (!refusal) {
            refusal = answer;
        }
    }
    if (refusal && refusal->type != REDIS_REPLY_INTEGER) return connection_reject(refusal);
    return load->stored == load->lines->total || fail(EXIT_FAILED, "the filter is full");
}

static bool send_batch(struct load *load) {
    struct slice key = slice_of(load->key);
    struct request_words words =
        WORDS(slice_of(load->kind->insert), key, SLICE("NOCREATE"), SLICE("ITEMS"));
    if (load->kind == &kinds[BLOOMERY_COUNTING]) {
        /* CBF.MADD has no NOCREATE, and would start afresh if the filter had gone. */
        if (!kind_of_filter(&load->connection, load->key)) return false;
        words.argc = 2;
    }
    connection_queue_items(&load->connection,
                           load->rebuild ? WORDS(SLICE("BF.REBUILD"), key, SLICE("ADD")) : words,
                           load->lines->items, load->lines->count);
    redisReply *reply = connection_expect(&load->connection,
                                          load->rebuild ? REDIS_REPLY_INTEGER : REDIS_REPLY_ARRAY);
    if (!reply) return false;
    if (load->rebuild) {
        load->stored += load->lines->count;
        load->added += (uint64_t)reply->integer;
    }
    bool taken = tally(load, reply);
    freeReplyObject(reply);
    return taken;
}

static bool send_all(struct load *load) {
    const char *const *given = load->options->values;
    if (!load->lines && !(load->lines = lines_run(given[OPTION_EXEC], given[OPTION_TRIM])))
        return false;
    while (lines_next(load->lines)) {
        if (load->lines->count == 0) return true;
        if (!send_batch(load)) break;
        progress_show(load->stored, load->expected);
    }
    return false;
}

static void abort_rebuild(struct load *load) {
    connection_queue(&load->connection,
                     WORDS(SLICE("BF.REBUILD"), slice_of(load->key), SLICE("ABORT")));
    /* An error can only mean that the server has ended the rebuild already. */
    redisReply *reply = connection_receive(&load->connection);
    if (reply)
        notify("the rebuild was aborted, and '%s' is as it was", load->key);
    else
        notify("'%s' is as it was; send BF.REBUILD %s ABORT to free the replacement", load->key,
               load->key);
    freeReplyObject(reply);
}

static bool rebuild(struct load *load) {
    if (!start_rebuild(load)) return false;
    if (send_all(load)) {
        if (load->stored > 0) return rebuild_step(load, SLICE("COMMIT"));
        fail(EXIT_FAILED, "the input has no items; BF.CLEAR empties a filter on purpose");
    }
    abort_rebuild(load);
    return false;
}

static bool add(struct load *load) {
    if (send_all(load)) return true;
    notify("the load is incomplete: the server confirmed %s items", text_count(load->stored).text);
    return false;
}

static void report(const struct load *load, double seconds) {
    progress_erase();
    lines_warn(load->lines);
    if (!load->options->values[OPTION_JSON]) {
        printf("%s the %s filter ",
               load->rebuild   ? "Rebuilt"
               : load->created ? "Created"
                               : "Added to",
               load->kind->name);
        text_print(slice_of(load->key));
        printf(": %s items in %.1f s\n", text_count(load->stored).text, seconds);
        return;
    }
    struct json json = {0};
    json_open(&json, NULL, '{');
    json_text(&json, "key", load->key);
    json_text(&json, "kind", load->kind->name);
    json_bool(&json, "created", load->created);
    json_bool(&json, "rebuilt", load->rebuild);
    json_integer(&json, "items", load->stored);
    json_integer(&json, "added", load->added);
    json_integer(&json, "blank_lines", load->lines->blank);
    json_double(&json, "seconds", seconds);
    json_close(&json, '}');
}

/* A command is not started until the filter is ready for it. */
static bool open_file(struct load *load) {
    const char *const *given = load->options->values;
    if (given[OPTION_EXEC]) return true;
    load->lines = lines_open(options_operand(load->options, 1), given[OPTION_TRIM]);
    return load->lines && lines_survey(load->lines, &load->expected);
}

void run_load(const struct options *options) {
    int64_t start_us = clock_steady_us();
    struct load load = {.options = options,
                        .key = options->operands[0],
                        .rebuild = options->values[OPTION_REBUILD]};
    if (read_options(&load) && open_file(&load) && connection_open(&load.connection, options) &&
        find_or_create(&load)) {
        outcome_catch_signals();
        if (load.rebuild ? rebuild(&load) : add(&load))
            report(&load, (double)(clock_steady_us() - start_us) / 1e6);
    }
    connection_close(&load.connection);
    lines_close(load.lines);
}
