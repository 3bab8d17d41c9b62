/* What a Redis primary answers about its filter module. Answers that are accepted must give usable
 * defaults, and must not be accepted before their last byte has come. */
#undef NDEBUG
#include <assert.h>

#include "server/replication/redis/answers.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_defaults(const struct filter_defaults *defaults) {
    assert(defaults->bf_error_rate > 0 && defaults->bf_error_rate < 1);
    assert(defaults->bf_initial_size > 0 && defaults->cf_initial_size > 0);
    assert(defaults->cf_bucket_size > 0 && defaults->cf_max_iterations > 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct settings settings = {0};
    const struct slice whole = {(const char *)data, size};
    struct redis_traits traits;
    struct error error;
    bool can_change;
    struct slice rest = whole;
    if (answers_read_traits(&rest, &settings, &traits, &can_change, &error) == ANSWERS_READ) {
        check_defaults(&traits.defaults);
        struct slice cut = {whole.data, size - rest.len - 1};
        assert(answers_read_traits(&cut, &settings, &traits, &can_change, &error) ==
               ANSWERS_INCOMPLETE);
        assert(cut.data == whole.data);
    }
    rest = whole;
    if (answers_read_settings(&rest, &traits.defaults, &error) == ANSWERS_READ)
        check_defaults(&traits.defaults);
    return 0;
}
