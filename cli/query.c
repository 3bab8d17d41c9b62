/* bloomery-tool query. */
#include <inttypes.h>

#include "cli/input.h"
#include "cli/json.h"
#include "cli/kinds.h"
#include "cli/outcome.h"
#include "cli/subcommands.h"

struct query {
    const char *key;
    bool want_absent, count_only, as_json;
    const struct kind *kind;
    struct connection connection;
    struct input *input;
    struct json json;
    uint64_t selected;
};

static void select_line(struct query *query, struct slice line) {
    query->selected++;
    if (query->count_only) return;
    if (query->as_json) {
        json_bytes(&query->json, NULL, line);
    } else {
        fwrite(line.data, 1, line.len, stdout);
        putchar('\n');
    }
}

static bool select_lines(struct query *query, const redisReply *answers) {
    /* A key that has gone, or changed its type, would call everything absent. */
    const struct kind *kind = kind_of_filter(&query->connection, query->key);
    if (!kind) return false;
    if (kind != query->kind) return fail(EXIT_FAILED, "'%s' has changed its kind", query->key);
    if (answers->elements != query->input->count) return connection_reject(answers);
    for (size_t i = 0; i < answers->elements; i++) {
        const redisReply *answer = answers->element[i];
        if (answer->type != REDIS_REPLY_INTEGER) return connection_reject(answer);
        if ((answer->integer == 0) == query->want_absent)
            select_line(query, query->input->items[i]);
    }
    return outcome_flush();
}

static bool ask_all(struct query *query) {
    while (input_next(query->input)) {
        if (query->input->count == 0) return true;
        connection_queue_items(&query->connection,
                               WORDS(slice_of(query->kind->mexists), slice_of(query->key)),
                               query->input->items, query->input->count);
        redisReply *answers = connection_expect(&query->connection, REDIS_REPLY_ARRAY);
        bool answered = answers && select_lines(query, answers);
        freeReplyObject(answers);
        if (!answered) break;
    }
    return false;
}

/* A failure leaves the document open, so that no reader takes part of an answer for the whole. */
static bool ask_as_json(struct query *query) {
    struct json *json = &query->json;
    json_open(json, NULL, '{');
    json_text(json, "key", query->key);
    if (!query->count_only) json_open(json, "lines", '[');
    if (!ask_all(query)) return false;
    if (!query->count_only) json_close(json, ']');
    uint64_t others = query->input->total - query->selected;
    json_integer(json, "present", query->want_absent ? others : query->selected);
    json_integer(json, "absent", query->want_absent ? query->selected : others);
    json_close(json, '}');
    return true;
}

void run_query(const struct options *options) {
    const char *const *given = options->values;
    struct query query = {.key = options->operands[0],
                          .want_absent = given[OPTION_ABSENT],
                          .count_only = given[OPTION_COUNT],
                          .as_json = given[OPTION_JSON]};
    if (input_check_options(options) && (query.input = input_open(options)) &&
        connection_open(&query.connection, options) &&
        (query.kind = kind_of_filter(&query.connection, query.key)) &&
        (query.as_json ? ask_as_json(&query) : ask_all(&query))) {
        if (query.count_only && !query.as_json) printf("%" PRIu64 "\n", query.selected);
        input_warn(query.input);
        if (query.selected == 0) outcome_set(EXIT_NEGATIVE);
    }
    connection_close(&query.connection);
    input_close(query.input);
}
