/* cli/connection.h: a blocking RESP2 connection. Every failure is reported here, and a connection
 * that has broken fails quietly from then on. Callers free replies with freeReplyObject. */
#pragma once

#include <hiredis/hiredis.h>
#include <openssl/ssl.h>

#include "cli/options.h"
#include "protocol/reply.h"

struct connection {
    redisContext *context;
    SSL *tls;
    struct reply queued;
    int db; /* As the user named it, or NO_DB. */
    bool broken;
    bool may_not_ask_type; /* The user has been refused TYPE. */
};

struct request_words {
    const struct slice *argv;
    size_t argc;
};

#define WORDS(...)                                                                                 \
    ((struct request_words){(struct slice[]){__VA_ARGS__},                                         \
                            sizeof((struct slice[]){__VA_ARGS__}) / sizeof(struct slice)})

/* Connects, logs in and selects the database. Close it whatever the result. */
bool connection_open(struct connection *connection, const struct options *options);
void connection_close(struct connection *connection);

void connection_queue(struct connection *connection, struct request_words words);
/* The same for `words` followed by `items`. */
void connection_queue_items(struct connection *connection, struct request_words words,
                            const struct slice *items, size_t count);
/* Sends what is queued and returns the next reply, which may be an error. NULL on failure. */
redisReply *connection_receive(struct connection *connection);
/* The same, but any reply that is not of this REDIS_REPLY type is a failure too. */
redisReply *connection_expect(struct connection *connection, int type);

redisReply *connection_call(struct connection *connection, int type, struct request_words words);
/* For a reply that only has to be of this type. */
bool connection_do(struct connection *connection, int type, struct request_words words);

/* Reports a reply that the caller cannot use. Returns false. */
bool connection_reject(const redisReply *reply);

static inline struct slice reply_slice(const redisReply *reply) {
    return (struct slice){reply->str, reply->len};
}
