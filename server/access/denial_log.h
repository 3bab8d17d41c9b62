/* server/access/denial_log.h: recent refusals, for ACL LOG.
 *
 * The log copies what it is given, and trimming it to 0 frees all of that. Only the loop's thread
 * may use it. */
#pragma once

#include "protocol/reply.h"
#include "server/base/list.h"

enum acl_reason {
    ACL_DENIED_AUTH,
    ACL_DENIED_COMMAND,
    ACL_DENIED_KEY,
    ACL_DENIED_CHANNEL,
    ACL_ALLOWED,
};

extern const char *const acl_reason_names[ACL_ALLOWED];

struct acl_denial {
    enum acl_reason reason;
    struct slice object; /* The command, key or channel. */
};

struct acl_log {
    struct list entries; /* Oldest first. */
    size_t count;
    int64_t next_id;
    uint64_t denials[ACL_ALLOWED];
};

void acl_log_init(struct acl_log *log);
/* `context` is a literal such as "toplevel", and `client` a line of CLIENT LIST. Without memory the
 * denial is only counted. */
void acl_log_add(struct acl_log *log, struct acl_denial denial, struct slice user,
                 const char *context, struct slice client);
/* Forgets all but the newest `kept`. */
void acl_log_trim(struct acl_log *log, size_t kept);
/* Newest first. */
void acl_log_reply(const struct acl_log *log, size_t most, struct reply *reply);
