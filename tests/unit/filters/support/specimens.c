#include "tests/unit/filters/support/specimens.h"

#include "tests/unit/filters/support/state.h"

struct specimen specimen_at(size_t index) {
    static const struct {
        const char *name;
        enum filter_kind kind;
        enum filter_layout layout;
        double error_rate;
        uint64_t window_ms;
    } rows[SPECIMEN_COUNT] = {
        {"bloom", FILTER_BLOOM, FILTER_NATIVE, 0.01, 0},
        {"bloom-long-hash", FILTER_BLOOM, FILTER_NATIVE, 1e-9, 0},
        {"window", FILTER_BLOOM, FILTER_NATIVE, 0.01, 60000},
        {"counting", FILTER_COUNTING, FILTER_NATIVE, 0.01, 0},
        {"cuckoo", FILTER_CUCKOO, FILTER_NATIVE, 0.01, 0},
        {"redisbloom-bloom", FILTER_BLOOM, FILTER_REDISBLOOM, 0.01, 0},
        {"redisbloom-cuckoo", FILTER_CUCKOO, FILTER_REDISBLOOM, 0.01, 0},
    };
    struct filter_params params = params_for(rows[index].kind, 100, rows[index].error_rate);
    params.layout = rows[index].layout;
    params.seed = params.layout == FILTER_NATIVE ? 42 : 0;
    params.expansion = 2;
    params.window_ms = rows[index].window_ms;
    params.slices = params.window_ms > 0 ? 3 : 0;
    return (struct specimen){rows[index].name, params};
}
