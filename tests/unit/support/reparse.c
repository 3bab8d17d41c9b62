#include "tests/unit/support/reparse.h"

#include "protocol/reply.h"
#include "server/base/memory.h"

const char *reparse(struct slice input, size_t step, const struct request_limits *limits,
                    struct buffer *out) {
    static struct request_batch batch; /* The error may lie in it. */
    batch = (struct request_batch){.arguments = EMPTY_BUFFER, .unquoted = EMPTY_BUFFER};
    struct request_progress progress = {0};
    struct reply encoder = {.out = *out, .version = 2};
    for (size_t taken = 0, arrived = 0; arrived < input.len && !batch.error;) {
        arrived += step < input.len - arrived ? step : input.len - arrived;
        do {
            request_parse(&batch, &progress, (struct slice){input.data + taken, arrived - taken},
                          limits, REQUEST_BATCH_SIZE);
            for (size_t i = 0; i < batch.count; i++) {
                reply_array(&encoder, batch.requests[i].argc);
                for (size_t k = 0; k < batch.requests[i].argc; k++)
                    reply_bulk(&encoder, batch.requests[i].argv[k]);
                taken += batch.requests[i].size;
            }
        } while (batch.count > 0);
    }
    request_batch_release(&batch);
    *out = encoder.out;
    return batch.error;
}
