#include "server/dispatch/pubsub.h"

#include "server/base/glob.h"
#include "server/base/memory.h"

/* A channel or a pattern. It goes with its last subscription. */
struct topic {
    struct table_node node;
    enum topic_kind kind;
    struct list members;
    size_t member_count;
    char name[];
};

/* Joins one topic to one session. */
struct membership {
    struct table_node node;
    struct topic *topic; /* Its bytes are the key in subscriptions.by_topic. */
    struct subscriptions *owner;
    struct list in_topic, in_owner;
};

struct subscriptions {
    struct session_observer observer;
    struct session *session;
    struct pubsub *pubsub;
    struct list link;
    struct table by_topic;
    struct list memberships[TOPIC_KINDS];
    size_t counts[TOPIC_KINDS];
};

static struct slice name_of(const struct topic *topic) {
    return (struct slice){topic->name, topic->node.key_len};
}

static struct slice key_of(struct topic *const *topic) {
    return (struct slice){(const char *)topic, sizeof *topic};
}

static struct topic *find_topic(const struct pubsub *pubsub, enum topic_kind kind,
                                struct slice name) {
    return (struct topic *)table_find(&pubsub->topics[kind], name);
}

static struct membership *find_membership(const struct subscriptions *owner, struct topic *topic) {
    return (struct membership *)table_find(&owner->by_topic, key_of(&topic));
}

static void leave(struct membership *membership) {
    struct subscriptions *owner = membership->owner;
    struct topic *topic = membership->topic;
    table_remove(&owner->by_topic, &membership->node);
    list_remove(&membership->in_topic);
    list_remove(&membership->in_owner);
    memory_free(membership);
    owner->counts[topic->kind]--;
    if (owner->by_topic.count == 0) owner->session->flags &= ~(unsigned)SESSION_SUBSCRIBED;
    if (--topic->member_count > 0) return;
    table_remove(&owner->pubsub->topics[topic->kind], &topic->node);
    memory_free(topic);
}

void pubsub_forget(struct session *session) {
    struct subscriptions *owner = session->subscriptions;
    if (!owner) return;
    for (int kind = 0; kind < TOPIC_KINDS; kind++)
        LIST_FOR_EACH(link, &owner->memberships[kind])
            leave(CONTAINER_OF(link, struct membership, in_owner));
    list_remove(&owner->observer.link);
    list_remove(&owner->link);
    table_release(&owner->by_topic);
    memory_free(owner);
    session->subscriptions = NULL;
}

static void on_closed(struct session_observer *observer) {
    pubsub_forget(CONTAINER_OF(observer, struct subscriptions, observer)->session);
}

void pubsub_init(struct pubsub *pubsub, struct push_limits limits) {
    pubsub->limits = limits;
    for (int kind = 0; kind < TOPIC_KINDS; kind++)
        table_init(&pubsub->topics[kind], offsetof(struct topic, name));
    list_init(&pubsub->subscribers);
}

void pubsub_release(struct pubsub *pubsub) {
    LIST_FOR_EACH(link, &pubsub->subscribers)
        pubsub_forget(CONTAINER_OF(link, struct subscriptions, link)->session);
    for (int kind = 0; kind < TOPIC_KINDS; kind++) table_release(&pubsub->topics[kind]);
}

static struct subscriptions *subscriptions_of(struct pubsub *pubsub, struct session *session) {
    if (session->subscriptions) return session->subscriptions;
    struct subscriptions *owner = memory_allocate(sizeof *owner);
    if (!owner) return NULL;
    owner->observer.closed = on_closed;
    owner->session = session;
    owner->pubsub = pubsub;
    table_init(&owner->by_topic, offsetof(struct membership, topic));
    for (int kind = 0; kind < TOPIC_KINDS; kind++) list_init(&owner->memberships[kind]);
    list_append(&pubsub->subscribers, &owner->link);
    list_append(&session->observers, &owner->observer.link);
    return session->subscriptions = owner;
}

static struct topic *add_topic(struct pubsub *pubsub, enum topic_kind kind, struct slice name) {
    struct topic *topic = memory_allocate(sizeof *topic + name.len);
    if (!topic) return NULL;
    topic->kind = kind;
    list_init(&topic->members);
    table_insert(&pubsub->topics[kind], &topic->node, name);
    return topic;
}

enum subscribe_status pubsub_subscribe(struct pubsub *pubsub, struct session *session,
                                       enum topic_kind kind, struct slice name) {
    struct subscriptions *owner = subscriptions_of(pubsub, session);
    if (!owner || memory_is_overdrawn(owner->by_topic.count * PUBSUB_MAX_NAME))
        return SUBSCRIBE_NO_MEMORY;
    struct topic *topic = find_topic(pubsub, kind, name);
    if (topic && find_membership(owner, topic)) return SUBSCRIBE_OK;
    if (!topic && kind == TOPIC_PATTERN && pubsub->topics[kind].count == PUBSUB_MAX_PATTERNS)
        return SUBSCRIBE_TOO_MANY;
    struct membership *membership = memory_allocate(sizeof *membership);
    if (!membership || (!topic && !(topic = add_topic(pubsub, kind, name)))) {
        memory_free(membership);
        return SUBSCRIBE_NO_MEMORY;
    }
    membership->owner = owner;
    table_insert(&owner->by_topic, &membership->node, key_of(&topic));
    list_append(&topic->members, &membership->in_topic);
    list_append(&owner->memberships[kind], &membership->in_owner);
    topic->member_count++;
    owner->counts[kind]++;
    session->flags |= SESSION_SUBSCRIBED;
    return SUBSCRIBE_OK;
}

void pubsub_unsubscribe(struct session *session, enum topic_kind kind, struct slice name) {
    const struct subscriptions *owner = session->subscriptions;
    struct membership *membership =
        owner ? find_membership(owner, find_topic(owner->pubsub, kind, name)) : NULL;
    if (membership) leave(membership);
}

size_t pubsub_count(const struct session *session, enum topic_kind kind) {
    return session->subscriptions ? session->subscriptions->counts[kind] : 0;
}

struct slice pubsub_oldest(const struct session *session, enum topic_kind kind) {
    struct list *first = session->subscriptions->memberships[kind].next;
    return name_of(CONTAINER_OF(first, struct membership, in_owner)->topic);
}

size_t pubsub_listeners(const struct pubsub *pubsub, struct slice channel) {
    const struct topic *topic = find_topic(pubsub, TOPIC_CHANNEL, channel);
    return topic ? topic->member_count : 0;
}

bool pubsub_all_pass(const struct session *session, topic_test *test, const void *context) {
    for (int kind = 0; session->subscriptions && kind < TOPIC_KINDS; kind++) {
        LIST_FOR_EACH(link, &session->subscriptions->memberships[kind]) {
            const struct topic *topic = CONTAINER_OF(link, struct membership, in_owner)->topic;
            if (!test(context, name_of(topic), topic->kind)) return false;
        }
    }
    return true;
}

struct publication {
    struct slice channel, message;
    size_t receivers;
};

static void deliver(struct subscriptions *owner, const struct topic *topic,
                    struct publication *publication) {
    struct reply *out = pushes_begin(&owner->pubsub->limits, owner->session,
                                     publication->message.len, publication->receivers);
    if (!out) return;
    bool by_pattern = topic->kind == TOPIC_PATTERN;
    reply_push(out, 3 + by_pattern);
    reply_string(out, by_pattern ? "pmessage" : "message");
    if (by_pattern) reply_bulk(out, name_of(topic));
    reply_bulk(out, publication->channel);
    reply_bulk(out, publication->message);
    publication->receivers++;
}

static void deliver_to_members(const struct topic *topic, struct publication *publication) {
    LIST_FOR_EACH(link, &topic->members)
        deliver(CONTAINER_OF(link, struct membership, in_topic)->owner, topic, publication);
}

static void try_pattern(void *context, struct table_node *node) {
    struct publication *publication = context;
    const struct topic *topic = (struct topic *)node;
    if (glob_match(name_of(topic), publication->channel, false))
        deliver_to_members(topic, publication);
}

size_t pubsub_publish(struct pubsub *pubsub, struct slice channel, struct slice message) {
    struct publication publication = {channel, message, 0};
    const struct topic *topic = find_topic(pubsub, TOPIC_CHANNEL, channel);
    if (topic) deliver_to_members(topic, &publication);
    table_for_each(&pubsub->topics[TOPIC_PATTERN], try_pattern, &publication);
    return publication.receivers;
}
