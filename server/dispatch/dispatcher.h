/* server/dispatch/dispatcher.h: finds each request's command, checks it and runs it. Folders
 * above this one join in by registering commands and INFO sections, and by closing gates. */
#pragma once

#include "server/dispatch/command.h"

/* A closed gate refuses some commands with its error. */
enum gate {
    GATE_BUSY,      /* Everything without CMD_WHILE_BUSY, unless a script calls it. */
    GATE_NO_DATA,   /* Reads and writes. */
    GATE_READ_ONLY, /* Writes, like the rest. */
    GATE_LOG_FAILING,
    GATE_FEW_REPLICAS,
    GATES,
};

/* Appends "name:value\r\n" lines. */
typedef void info_writer(void *context, struct buffer *out);

struct info_section {
    const char *title; /* "Persistence". Writers that share a title share the section. */
    info_writer *write;
    void *context;
};

struct traffic_stats {
    uint64_t commands, error_replies;
    uint64_t connections, rejected_connections, input_bytes, output_bytes;
    uint64_t input_limit_closes, output_limit_closes;
};

enum { DISPATCHER_MAX_COMMANDS = 320, DISPATCHER_MAX_SECTIONS = 24, DISPATCHER_NAME_SLOTS = 1024 };

struct dispatcher {
    struct keyspace *keyspace;
    struct journal *journal;
    const struct settings *settings;
    struct acl *acl;
    struct monitor *monitor;

    const char *gates[GATES]; /* NULL is open. The text must last while it is closed. */
    struct list sessions;     /* Clients only, oldest first. */
    size_t session_count;
    uint64_t last_session_id;
    struct traffic_stats stats;

    struct command_entry commands[DISPATCHER_MAX_COMMANDS];
    size_t command_count;
    uint16_t by_name[DISPATCHER_NAME_SLOTS]; /* id + 1, or 0. */
    struct info_section sections[DISPATCHER_MAX_SECTIONS];
    size_t section_count;
};

/* Everything passed must outlive it. It starts with no commands. NULL without memory. */
struct dispatcher *dispatcher_create(struct keyspace *keyspace, struct journal *journal,
                                     const struct settings *settings, struct acl *acl,
                                     struct monitor *monitor);
void dispatcher_destroy(struct dispatcher *dispatcher); /* Accepts NULL. */

/* For start-up only. Handlers get `context` as call->context. */
void dispatcher_register(struct dispatcher *dispatcher, const struct command_family *family,
                         void *context);
void dispatcher_add_info(struct dispatcher *dispatcher, struct info_section section);

/* By full name, such as "get" or "client|list", in any letter case. NULL if there is none. */
struct command_entry *dispatcher_find(struct dispatcher *dispatcher, struct slice name);
/* What a request would run: its subcommand if it names one, or else its command, or NULL. */
struct command_entry *dispatcher_resolve(struct dispatcher *dispatcher, const struct slice *argv,
                                         size_t argc);

/* The error of the first closed gate that stops a command with these flags, or NULL. */
const char *dispatcher_gate_error(const struct dispatcher *dispatcher, unsigned flags);

/* `session` is overwritten. Without a host it is internal: not listed, and its owner empties its
 * reply. */
void dispatcher_open_session(struct dispatcher *dispatcher, struct session *session,
                             const struct session_host *host);
void dispatcher_close_session(struct dispatcher *dispatcher, struct session *session);

/* Runs requests in order and returns how many it took, at least one. It stops early when the
 * session blocks or closes, has much output waiting, or has had its share of time. */
size_t dispatcher_run(struct dispatcher *dispatcher, struct session *session,
                      const struct request *requests, size_t count);

/* Runs one command on behalf of a running one, with all the usual checks, replying to `reply`.
 * `origin` is added to the outer call's. A script's errors are worded as Redis words them. */
void dispatcher_call(struct call *outer, unsigned origin, const struct slice *argv, size_t argc,
                     struct reply *reply);
