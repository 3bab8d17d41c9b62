#include "server/access/acl.h"

#include <ctype.h>

#include "server/access/users.h"
#include "server/base/memory.h"

void acl_users_init(struct acl_users *users) {
    table_init(&users->by_name, offsetof(struct acl_user, name));
    list_init(&users->all);
}

void acl_users_release(struct acl_users *users) {
    LIST_FOR_EACH(link, &users->all)
        acl_users_remove(users, CONTAINER_OF(link, struct acl_user, link));
    table_release(&users->by_name);
}

struct acl_user *acl_users_find(const struct acl_users *users, struct slice name) {
    return (struct acl_user *)table_find(&users->by_name, name);
}

static bool check_name(struct slice name, struct error *error) {
    if (name.len == 0 || name.len > ACL_MAX_NAME)
        return error_set(error, "Usernames must have from 1 to %d bytes", ACL_MAX_NAME);
    for (size_t i = 0; i < name.len; i++)
        if (name.data[i] == ' ' || iscntrl((unsigned char)name.data[i]))
            return error_set(error, "Usernames can't contain spaces or null characters");
    return true;
}

struct acl_user *acl_users_add(struct acl_users *users, struct slice name, struct error *error) {
    if (!check_name(name, error)) return NULL;
    struct acl_user *user = memory_allocate(sizeof *user + name.len + 1);
    if (!user) {
        error_set(error, "out of memory");
        return NULL;
    }
    table_insert(&users->by_name, &user->node, name);
    list_append(&users->all, &user->link);
    return user;
}

void acl_users_remove(struct acl_users *users, struct acl_user *user) {
    table_remove(&users->by_name, &user->node);
    list_remove(&user->link);
    acl_rules_release(&user->rules);
    memory_free(user);
}

struct acl *acl_create(const struct settings *settings, struct acl_vocabulary vocabulary) {
    struct acl *acl = memory_allocate(sizeof *acl);
    if (!acl) return NULL;
    acl->settings = settings;
    acl->vocabulary = vocabulary;
    acl_users_init(&acl->users);
    acl_log_init(&acl->log);
    acl->default_user = acl_users_add(&acl->users, SLICE("default"), &(struct error){0});
    if (!acl->default_user) {
        acl_destroy(acl);
        return NULL;
    }
    acl->default_user->rules = acl_rules_open();
    return acl;
}

void acl_destroy(struct acl *acl) {
    if (!acl) return;
    acl_users_release(&acl->users);
    acl_log_trim(&acl->log, 0);
    memory_free(acl);
}

struct acl_user *acl_initial_user(struct acl *acl) {
    const struct acl_rules *rules = &acl->default_user->rules;
    return rules->enabled && rules->nopass ? acl->default_user : NULL;
}

struct acl_user *acl_log_in(struct acl *acl, struct slice name, struct slice password) {
    /* An unknown user costs the same hashing as a known one. */
    static const struct acl_rules nobody = {.password_count = 1};
    struct acl_user *user = acl_users_find(&acl->users, name);
    return acl_rules_accept(user ? &user->rules : &nobody, password) ? user : NULL;
}
