/* server/replication/redis/answers.h: the questions that tell how a Redis makes filters, and what
 * its answers mean. The answers are untrusted. Nothing here keeps state or memory.
 *
 * RedisBloom 8 tells its settings by CONFIG GET. Earlier versions take arguments when they are
 * loaded, which MODULE LIST shows from Redis 7 on. A user may be allowed only some of this. */
#pragma once

#include "server/replication/wire.h"
#include "server/storage/import/traits.h"

/* Whole requests. The second set is the part whose answers can change while the source runs. */
struct slice questions_about_traits(void);
struct slice questions_about_settings(void);

/* Takes one whole answer, however it is nested, off the front of *input. */
enum wire_status answer_take(struct slice *input, struct slice *answer);

enum answers_status {
    ANSWERS_INCOMPLETE, /* Nothing has been taken off the input. */
    ANSWERS_READ,
    ANSWERS_UNFIT,    /* They are no answers, or say that the source is not ready. */
    ANSWERS_HOPELESS, /* Such a source cannot be followed. */
};

/* Both set the error with the last two statuses. *can_change says whether
 * questions_about_settings is worth asking. */
enum answers_status answers_read_traits(struct slice *input, const struct settings *settings,
                                        struct redis_traits *out, bool *can_change,
                                        struct error *error);
/* Updates *defaults. A source that refuses to tell gives ANSWERS_UNFIT. */
enum answers_status answers_read_settings(struct slice *input, struct filter_defaults *defaults,
                                          struct error *error);
