/* The part of cmocka that the filter tests use, for scripts/test-arm. Debian's own Arm build
 * installs only on a machine that takes on a second architecture.
 * The first failure ends the program. */
#pragma once

#include <setjmp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define print_message printf
#define fail_msg(...)                                                                              \
    (fprintf(stderr, "%s:%d: ", __FILE__, __LINE__), fprintf(stderr, __VA_ARGS__),                 \
     fputc('\n', stderr), exit(1))
#define fail() fail_msg("failed")

static inline int cmocka_is_within(uintmax_t value, uintmax_t least, uintmax_t most) {
    return least <= value && value <= most;
}

#define assert_true(condition) ((condition) ? (void)0 : fail_msg("%s", #condition))
#define assert_false(condition) assert_true(!(condition))
#define assert_null(pointer) assert_true((pointer) == NULL)
#define assert_non_null(pointer) assert_true((uintptr_t)(pointer) != 0)
#define assert_ptr_equal(a, b) assert_true((const void *)(a) == (const void *)(b))
#define assert_int_equal(a, b) assert_true((uintmax_t)(a) == (uintmax_t)(b))
#define assert_int_not_equal(a, b) assert_true((uintmax_t)(a) != (uintmax_t)(b))
#define assert_in_range(value, least, most) assert_true(cmocka_is_within(value, least, most))
#define assert_memory_equal(a, b, size) assert_true(memcmp(a, b, size) == 0)
#define assert_memory_not_equal(a, b, size) assert_true(memcmp(a, b, size) != 0)
#define assert_string_equal(a, b) assert_true(strcmp(a, b) == 0)

typedef int (*CMFixtureFunction)(void **state);

struct CMUnitTest {
    const char *name;
    void (*test_func)(void **state);
    CMFixtureFunction setup_func, teardown_func;
    void *initial_state;
};

#define cmocka_unit_test_prestate_setup_teardown(test, setup, teardown, state)                     \
    { #test, test, setup, teardown, state }
#define cmocka_unit_test_setup_teardown(test, setup, teardown)                                     \
    cmocka_unit_test_prestate_setup_teardown(test, setup, teardown, NULL)
#define cmocka_unit_test_prestate(test, state)                                                     \
    cmocka_unit_test_prestate_setup_teardown(test, NULL, NULL, state)
#define cmocka_unit_test_setup(test, setup) cmocka_unit_test_setup_teardown(test, setup, NULL)
#define cmocka_unit_test(test) cmocka_unit_test_setup(test, NULL)

static inline jmp_buf *cmocka_skipped(void) {
    static jmp_buf target;
    return &target;
}

#define skip() longjmp(*cmocka_skipped(), 1)

static inline void cmocka_run(const struct CMUnitTest *test, void *group_state) {
    static void *state;
    state = group_state ? group_state : test->initial_state;
    if (test->setup_func) assert_int_equal(test->setup_func(&state), 0);
    if (setjmp(*cmocka_skipped()) == 0) {
        test->test_func(&state);
        printf("passed %s\n", test->name);
    } else {
        printf("skipped %s\n", test->name);
    }
    if (test->teardown_func) assert_int_equal(test->teardown_func(&state), 0);
}

static inline int cmocka_run_group(const struct CMUnitTest *tests, size_t count,
                                   CMFixtureFunction setup, CMFixtureFunction teardown) {
    void *state = NULL;
    if (setup) assert_int_equal(setup(&state), 0);
    for (size_t i = 0; i < count; i++) cmocka_run(&tests[i], state);
    return teardown ? teardown(&state) : 0;
}

#define cmocka_run_group_tests(tests, setup, teardown)                                             \
    cmocka_run_group(tests, sizeof(tests) / sizeof *(tests), setup, teardown)
#define cmocka_run_group_tests_name(name, tests, setup, teardown)                                  \
    (puts(name), cmocka_run_group_tests(tests, setup, teardown))
