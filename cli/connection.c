#include "cli/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "cli/address.h"
#include "cli/outcome.h"
#include "cli/text.h"
#include "cli/tls.h"
#include "server/base/memory.h"

enum { READ_SIZE = 64 << 10, WRITE_SIZE = 1 << 20 };

static bool dial(struct connection *connection, const struct address *address) {
    struct timeval timeout = {.tv_sec = address->timeout_seconds};
    redisContext *context;
    if (address->socket)
        context = redisConnectUnix(address->socket);
    else if (timeout.tv_sec > 0)
        context = redisConnectWithTimeout(address->host, address->port, timeout);
    else
        context = redisConnect(address->host, address->port);
    if (!(connection->context = context)) return fail_memory();
    if (!context->err && redisSetTimeout(context, timeout) == REDIS_OK) {
        fcntl(context->fd, F_SETFD, FD_CLOEXEC);
        return true;
    }
    if (address->socket)
        return fail(EXIT_CONNECTION, "cannot connect to %s: %s", address->socket, context->errstr);
    return fail(EXIT_CONNECTION, "cannot connect to %s port %d: %s", address->host, address->port,
                context->errstr);
}

static bool log_in(struct connection *connection, const struct address *address) {
    if (!address->password) return true;
    struct slice password = slice_of(address->password);
    return connection_do(connection, REDIS_REPLY_STATUS,
                         address->user ? WORDS(SLICE("AUTH"), slice_of(address->user), password)
                                       : WORDS(SLICE("AUTH"), password));
}

bool connection_open(struct connection *connection, const struct options *options) {
    *connection = (struct connection){.queued = {.out = EMPTY_BUFFER, .version = 2}};
    struct address address;
    bool open = address_resolve(&address, options) && dial(connection, &address);
    if (open && address.tls)
        open = (connection->tls = tls_handshake(connection->context->fd, address.host, options));
    open = open && log_in(connection, &address);
    connection->db = address.db;
    address_release(&address);
    if (!open || connection->db <= 0) return open;
    struct label db = text_integer((uint64_t)connection->db);
    return connection_do(connection, REDIS_REPLY_STATUS, WORDS(SLICE("SELECT"), slice_of(db.text)));
}

void connection_close(struct connection *connection) {
    if (connection->tls && !connection->broken) SSL_shutdown(connection->tls);
    SSL_free(connection->tls);
    redisFree(connection->context);
    buffer_release(&connection->queued.out);
}

void connection_queue_items(struct connection *connection, struct request_words words,
                            const struct slice *items, size_t count) {
    reply_array(&connection->queued, words.argc + count);
    for (size_t i = 0; i < words.argc; i++) reply_bulk(&connection->queued, words.argv[i]);
    for (size_t i = 0; i < count; i++) reply_bulk(&connection->queued, items[i]);
}

void connection_queue(struct connection *connection, struct request_words words) {
    connection_queue_items(connection, words, NULL, 0);
}

static bool lose(const struct connection *connection) {
    const char *why = connection->tls ? tls_last_error() : NULL;
    if (errno == EAGAIN) return fail(EXIT_CONNECTION, "the server did not answer in time");
    if (!why) why = errno ? strerror(errno) : "the server closed it";
    return fail(EXIT_CONNECTION, "the connection was lost: %s", why);
}

static bool send_queued(struct connection *connection) {
    struct buffer *out = &connection->queued.out;
    if (out->failed) return fail_memory();
    for (size_t sent = 0; sent < out->len;) {
        size_t size = out->len - sent < WRITE_SIZE ? out->len - sent : WRITE_SIZE;
        errno = 0;
        ssize_t written = connection->tls ? SSL_write(connection->tls, out->data + sent, (int)size)
                                          : write(connection->context->fd, out->data + sent, size);
        if (written > 0)
            sent += (size_t)written;
        else if (errno != EINTR)
            return lose(connection);
    }
    out->len = 0;
    return true;
}

static bool read_reply(struct connection *connection, void **reply) {
    redisReader *reader = connection->context->reader;
    while (redisReaderGetReply(reader, reply) == REDIS_OK) {
        if (*reply) return true;
        char bytes[READ_SIZE];
        errno = 0;
        ssize_t size = connection->tls ? SSL_read(connection->tls, bytes, sizeof bytes)
                                       : read(connection->context->fd, bytes, sizeof bytes);
        if (size > 0)
            redisReaderFeed(reader, bytes, (size_t)size);
        else if (errno != EINTR)
            return lose(connection);
    }
    return fail(EXIT_CONNECTION, "cannot read the server's reply (%s); does it need --tls?",
                reader->errstr);
}

redisReply *connection_receive(struct connection *connection) {
    void *reply = NULL;
    if (!connection->broken)
        connection->broken = !send_queued(connection) || !read_reply(connection, &reply);
    return reply;
}

static bool has_code(const redisReply *error, const char *code) {
    return strncmp(error->str, code, strlen(code)) == 0;
}

bool connection_reject(const redisReply *reply) {
    if (reply->type != REDIS_REPLY_ERROR)
        return fail(EXIT_FAILED, "the server's reply has an unexpected form");
    if (has_code(reply, "NOAUTH"))
        return fail(EXIT_CONNECTION, "the server needs a password: use -a or REDISCLI_AUTH");
    bool shut_out = has_code(reply, "WRONGPASS") || has_code(reply, "DENIED") ||
                    has_code(reply, "ERR AUTH") || has_code(reply, "ERR max number of clients");
    return fail(shut_out ? EXIT_CONNECTION : EXIT_FAILED, "the server says: %s", reply->str);
}

redisReply *connection_expect(struct connection *connection, int type) {
    redisReply *reply = connection_receive(connection);
    if (!reply || reply->type == type) return reply;
    connection_reject(reply);
    freeReplyObject(reply);
    return NULL;
}

redisReply *connection_call(struct connection *connection, int type, struct request_words words) {
    connection_queue(connection, words);
    return connection_expect(connection, type);
}

bool connection_do(struct connection *connection, int type, struct request_words words) {
    redisReply *reply = connection_call(connection, type, words);
    bool done = reply != NULL;
    freeReplyObject(reply);
    return done;
}
