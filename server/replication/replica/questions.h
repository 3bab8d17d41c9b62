/* server/replication/replica/questions.h: how a replica learns that its copy is fresh.
 *
 *   closed   The link is not streaming. Reads are refused at once.
 *   idle     -> asked     A read is waiting, or a lease is due for renewal.
 *   asked    -> answered  The source has named an offset that covers every acknowledged write.
 *   answered -> idle      That much has been applied. The copy is then fresh as of the moment of
 *                         asking, and for as much longer as the source has leased.
 *
 * Since the time counts from before the question left, no delay can make the answer wrong. A source
 * of version 2 is asked and answers on the link. Any other is asked for INFO on a second
 * connection, and is believed only while it is a primary with the history that the link follows. */
#pragma once

#include "server/replication/messages.h"
#include "server/replication/node.h"

enum question_state { QUESTION_CLOSED, QUESTION_IDLE, QUESTION_ASKED, QUESTION_ANSWERED };

/* Set `node` and zero the rest, which is private. */
struct questions {
    struct node *node;
    enum question_state state;
    uint64_t applied;
    int64_t asked_us, renew_us;
    uint64_t required; /* The answer. */
    int64_t lease_us;

    struct dial *link; /* Borrowed. NULL if the second connection is used. */
    struct history_id id;
    struct dial *dial;
    struct buffer input;
    bool is_connected, is_logging_in;
    int64_t retry_us;
    char doubt[320];
};

/* The link has begun to stream the history `id`.
 * `link` is NULL unless its source speaks version 2. */
void questions_open(struct questions *questions, struct dial *link, struct history_id id);
/* Gives up any lease. Call it before the link's connection is closed. Harmless if it is closed. */
void questions_close(struct questions *questions);

/* Asks, if a question is called for and none is open. Safe inside a command. */
void questions_ask(struct questions *questions);
/* Makes a renewal due at once. */
void questions_hurry(struct questions *questions);
/* Takes a beat's answer, and gives the promise that it asks for unless an earlier
 * one forbids it. */
void questions_take_beat(struct questions *questions, const struct beat *beat);
void questions_note_applied(struct questions *questions, uint64_t offset);
/* Call it several times a second. */
void questions_tick(struct questions *questions);
