/* server/net/input.h: parses and runs what a client has sent, and keeps what cannot run yet.
 * Private to this folder. Whatever goes wrong here ends with the connection marked for closing. */
#pragma once

#include "server/net/state.h"

/* Input to run, whose first `parsed_count` requests an I/O thread has parsed already. */
struct input {
    struct slice bytes;
    const struct request *parsed;
    size_t parsed_count;
};

/* Runs a turn's share of what has just been read, which is borrowed, and stores the rest. */
void input_take(struct connection *connection, struct input fresh);
/* Runs a turn's share of the stored input. */
void input_run_stored(struct connection *connection);
/* Stores what input_take had to set aside because the connection was in a command. */
void input_store_late(struct connection *connection);
/* The client will send nothing more. */
void input_end(struct connection *connection, bool is_broken);
/* Drops the stored input, tells the client and the log why, and has the connection closed. */
void input_refuse(struct connection *connection, const char *why);
/* Frees the stored input, or leaves it to the long call that is still reading it. */
void input_release(struct connection *connection);
