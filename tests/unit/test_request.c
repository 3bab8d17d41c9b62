#include "protocol/reply.h"
#include "protocol/request.h"
#include "server/base/memory.h"
#include "tests/unit/filters/support/unit.h"
#include "tests/unit/support/dice.h"
#include "tests/unit/support/reparse.h"

static const struct request_limits limits = {1000, 100000};

static void append_random_request(struct reply *stream, struct dice *dice) {
    static const size_t lengths[] = {0, 1, 9, 10, 16, 16, 16, 100, 1000, 40000};
    static char bytes[40000];
    size_t argc = 1 + dice_below(dice, 30), length = 16;
    reply_array(stream, argc);
    for (size_t i = 0; i < argc; i++) {
        if (dice_below(dice, 8) == 0) length = lengths[dice_below(dice, COUNT_OF(lengths))];
        for (size_t at = 0; at < length && at < 64; at++)
            bytes[at] = "\r\n$*16\0a"[dice_below(dice, 8)];
        reply_bulk(stream, (struct slice){bytes, length});
    }
}

/* Mostly the same command and key, which the parser takes a short cut for. */
static void append_similar_request(struct reply *stream, struct dice *dice) {
    static const char *const words[] = {"a", "b", "ab", "", "\r\n$1\r\na"};
    size_t argc = dice_below(dice, 8) == 0 ? 1 + dice_below(dice, 4) : 3;
    reply_array(stream, argc);
    for (size_t i = 0; i < argc; i++) {
        bool varies = i + 1 == argc || dice_below(dice, 8) == 0;
        reply_string(stream, words[varies ? dice_below(dice, COUNT_OF(words)) : 0]);
    }
}

static void any_split_gives_the_same_requests(void **state) {
    (void)state;
    struct dice dice = {1};
    struct reply stream = {.out = EMPTY_BUFFER, .version = 2};
    for (int i = 0; i < 60; i++) append_random_request(&stream, &dice);
    for (int i = 0; i < 3000; i++) append_similar_request(&stream, &dice);
    const size_t steps[] = {3, 7, 64, 1000, 70000, SIZE_MAX};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        struct buffer again = EMPTY_BUFFER;
        assert_null(reparse(buffer_slice(&stream.out), steps[i], &limits, &again));
        assert_true(slice_equals(buffer_slice(&again), buffer_slice(&stream.out)));
        buffer_release(&again);
    }
    buffer_release(&stream.out);
}

static void inline_words_are_unquoted(void **state) {
    (void)state;
    struct buffer out = EMPTY_BUFFER;
    assert_null(reparse(SLICE(" a\t\"b \\x41\\n\" 'c\\'\\n' \"\"\r\n"), 1, &limits, &out));
    assert_true(slice_equals(buffer_slice(&out),
                             SLICE("*4\r\n$1\r\na\r\n$4\r\nb A\n\r\n$4\r\nc'\\n\r\n$0\r\n\r\n")));
    buffer_release(&out);
}

static void errors_name_their_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"*1001\r\n", "invalid multibulk length"},
        {"*\r\n", "invalid multibulk length"},
        {"*1\r\n$100001\r\n", "invalid bulk length"},
        {"*1\r\n$1\n", "invalid bulk length"},
        {"*1\r\n+a\r\n", "expected '$', got '+'"},
        {"*1\r\n$1\r\nab\r\n", "expected CRLF after a bulk string"},
        {"*3\r\n$1\r\na\r\n$1\r\nbb\n$1\r\nc\r\n", "expected CRLF after a bulk string"},
        {"\"a\"b\n", "unbalanced quotes in request"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer out = EMPTY_BUFFER;
        assert_string_equal(reparse(slice_of(cases[i][0]), 1, &limits, &out), cases[i][1]);
        assert_string_equal(reparse(slice_of(cases[i][0]), SIZE_MAX, &limits, &out), cases[i][1]);
        assert_int_equal(out.len, 0);
    }
}

/* Spoiling what has been checked shows that it is not read again while the request is incomplete.
 */
static void an_incomplete_request_is_not_read_again(void **state) {
    (void)state;
    char input[] = "*3\r\n$1\r\na\r\n$1\r\nb\r\n$5\r\ncde";
    struct request_batch batch = {.arguments = EMPTY_BUFFER, .unquoted = EMPTY_BUFFER};
    struct request_progress progress = {0};
    request_parse(&batch, &progress, (struct slice){input, sizeof input - 3}, &limits, 1);
    assert_int_equal(progress.arguments_left, 1);
    memset(input + 4, '!', progress.checked - 4);
    request_parse(&batch, &progress, slice_of(input), &limits, 1);
    assert_null(batch.error);
    assert_int_equal(batch.count, 0);
    request_batch_release(&batch);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_split_gives_the_same_requests),
        cmocka_unit_test(inline_words_are_unquoted),
        cmocka_unit_test(errors_name_their_cause),
        cmocka_unit_test(an_incomplete_request_is_not_read_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
