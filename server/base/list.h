/* server/base/list.h: an intrusive, circular, doubly linked list. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Both a list's head and an element's link. Either starts with list_init. */
struct list {
    struct list *next, *previous;
};

/* The body may remove the current link, and no other. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `link` is a name to declare. */
#define LIST_FOR_EACH(link, head)                                                                  \
    for (struct list *link = (head)->next, *link##_next = (link)->next; (link) != (head);          \
         (link) = link##_next, link##_next = (link)->next)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline void list_init(struct list *link) {
    link->next = link->previous = link;
}

/* For a link: whether it is in no list. */
static inline bool list_is_empty(const struct list *head) {
    return head->next == head;
}

static inline void list_append(struct list *head, struct list *link) {
    link->next = head;
    link->previous = head->previous;
    head->previous->next = link;
    head->previous = link;
}

/* Harmless for a link that is in a list already. */
static inline void list_append_once(struct list *head, struct list *link) {
    if (list_is_empty(link)) list_append(head, link);
}

/* Harmless for a link that is in no list. */
static inline void list_remove(struct list *link) {
    link->previous->next = link->next;
    link->next->previous = link->previous;
    list_init(link);
}

/* Moves every link of `from` to the end of `to`. */
static inline void list_take_all(struct list *to, struct list *from) {
    if (list_is_empty(from)) return;
    from->next->previous = to->previous;
    to->previous->next = from->next;
    from->previous->next = to;
    to->previous = from->previous;
    list_init(from);
}
