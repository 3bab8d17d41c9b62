/* bloomery-tool size: by the server's own arithmetic, so it matches what INFO will say. */
#include <stdio.h>

#include "cli/amounts.h"
#include "cli/json.h"
#include "cli/outcome.h"
#include "cli/subcommands.h"
#include "cli/text.h"
#include "filters/filter.h"

static const struct {
    const char *name, *use;
    struct filter_params params;
} variants[] = {
    {"bloom", "grows when full", {.kind = FILTER_BLOOM, .expansion = 2}},
    {"bloom-nonscaling", "refuses items when full", {.kind = FILTER_BLOOM, .nonscaling = true}},
    {"bloom-window",
     "forgets old items; 8 slices",
     {.kind = FILTER_BLOOM, .expansion = 2, .window_ms = 3600000, .slices = 8}},
    {"cuckoo", "deletes and counts", {.kind = FILTER_CUCKOO, .expansion = 1}},
    {"counting", "deletes, and counts up to 15", {.kind = FILTER_COUNTING, .expansion = 2}},
};

enum { VARIANTS = sizeof variants / sizeof *variants };

struct sizes {
    uint64_t capacity;
    double rate;
    uint64_t bytes[VARIANTS]; /* 0 where there can be no such filter. */
};

static double bits_per_item(const struct sizes *sizes, size_t variant) {
    return 8 * (double)sizes->bytes[variant] / (double)sizes->capacity;
}

static void print_table(const struct sizes *sizes) {
    printf("%s items at an error rate of %s\n\n%-16s %9s %10s\n", text_count(sizes->capacity).text,
           text_percent(sizes->rate).text, "KIND", "MEMORY", "BITS/ITEM");
    for (size_t i = 0; i < VARIANTS; i++) {
        if (sizes->bytes[i] == 0)
            printf("%-16s %9s %10s  cannot be this large or this exact\n", variants[i].name, "-",
                   "-");
        else
            printf("%-16s %9s %10.1f  %s\n", variants[i].name, text_bytes(sizes->bytes[i]).text,
                   bits_per_item(sizes, i), variants[i].use);
    }
}

static void print_json(const struct sizes *sizes) {
    struct json json = {0};
    json_open(&json, NULL, '{');
    json_integer(&json, "capacity", sizes->capacity);
    json_double(&json, "error_rate", sizes->rate);
    json_open(&json, "kinds", '{');
    for (size_t i = 0; i < VARIANTS; i++) {
        if (sizes->bytes[i] == 0) {
            json_text(&json, variants[i].name, NULL);
            continue;
        }
        json_open(&json, variants[i].name, '{');
        json_integer(&json, "bytes", sizes->bytes[i]);
        json_double(&json, "bits_per_item", bits_per_item(sizes, i));
        json_close(&json, '}');
    }
    json_close(&json, '}');
    json_close(&json, '}');
}

void run_size(const struct options *options) {
    struct sizes sizes = {.rate = DEFAULT_ERROR_RATE};
    const char *rate = options_operand(options, 1);
    if (!amount_parse_capacity(options->operands[0], &sizes.capacity) ||
        (rate && !amount_parse_rate(rate, &sizes.rate)))
        return;
    for (size_t i = 0; i < VARIANTS; i++) {
        struct filter_params params = variants[i].params;
        params.capacity = sizes.capacity;
        params.error_rate = sizes.rate;
        sizes.bytes[i] = filter_planned_size(&params);
    }
    (options->values[OPTION_JSON] ? print_json : print_table)(&sizes);
}
