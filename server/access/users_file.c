/* Users as lines of text, in the settings file or an ACL file. */
#include "server/access/users.h"
#include "server/base/log.h"
#include "server/base/memory.h"
#include "server/config/text.h"

/* Users that have been read, and are not in force yet. */
struct draft {
    struct acl_users users;
    struct acl *acl;
};

static bool draft_user(struct draft *draft, const struct slice *words, size_t count,
                       struct error *error) {
    if (count == 0) return error_set(error, "a name is missing");
    if (acl_users_find(&draft->users, words[0]))
        return error_set(error, "user '%.*s' is declared twice", SLICE_PRINTF(words[0]));
    struct acl_user *user = acl_users_add(&draft->users, words[0], error);
    for (size_t i = 1; user && i < count; i++) {
        if (slice_is(words[i], "#")) return error_set(error, "a comment needs a line of its own");
        const char *cause = acl_rules_apply(&user->rules, &draft->acl->vocabulary, words[i]);
        if (cause && acl_rule_is_safe_to_show(words[i]))
            return error_set(error, "user '%s', rule '%.*s': %s", user->name,
                             SLICE_PRINTF(words[i]), cause);
        if (cause) return error_set(error, "user '%s', rule %zu: %s", user->name, i, cause);
    }
    return user != NULL;
}

static bool draft_line(void *draft, const struct slice *words, size_t count, const char *place,
                       struct error *error) {
    (void)place;
    if (!slice_is(words[0], "user"))
        return error_set(error, "a line must start with 'user' and a plain space");
    return draft_user(draft, words + 1, count - 1, error);
}

static bool draft_from_file(struct draft *draft, const struct settings *settings,
                            struct error *error) {
    if (settings->user.count > 0)
        return error_set(error, "declare users in aclfile or in user lines, not in both");
    struct buffer text = EMPTY_BUFFER;
    struct mistakes mistakes = NO_MISTAKES;
    bool read = text_read_file(settings->aclfile, &text, error);
    if (read)
        text_read_every_line(settings->aclfile, buffer_slice(&text), draft_line, draft, &mistakes);
    buffer_release(&text);
    return mistakes_conclude(&mistakes, error) && read;
}

static bool draft_from_settings(struct draft *draft, const struct settings *settings,
                                struct error *error) {
    struct mistakes mistakes = NO_MISTAKES;
    for (size_t i = 0; i < settings->user.count; i++) {
        struct words words;
        bool read = text_split(slice_of(settings->user.words[i]), &words, error) &&
                    draft_user(draft, words.at, words.count, error);
        memory_free(words.at);
        if (read) continue;
        const struct word_list *places = &settings->user_places;
        if (i < places->count) text_blame(error, places->words[i]);
        mistakes_add(&mistakes, error);
    }
    return mistakes_conclude(&mistakes, error);
}

static void warn_if_ignored(const struct acl_rules *default_rules, struct slice requirepass) {
    if (requirepass.len > 0 &&
        (default_rules->nopass || !acl_rules_accept(default_rules, requirepass)))
        log_write(LOG_WARNING, "requirepass is ignored: the default user has its own rules");
}

static bool draft_default_user(struct draft *draft, struct slice requirepass, struct error *error) {
    if (acl_users_find(&draft->users, SLICE("default"))) return true;
    struct acl_user *user = acl_users_add(&draft->users, SLICE("default"), error);
    if (!user) return false;
    user->rules = acl_rules_open();
    return acl_rules_require(&user->rules, requirepass) || error_set(error, "out of memory");
}

/* Cannot fail. Users who stay keep their connections. */
static void put_in_force(struct draft *draft, acl_farewell *farewell, void *context) {
    struct acl_users *users = &draft->acl->users;
    LIST_FOR_EACH(link, &users->all) {
        struct acl_user *user = CONTAINER_OF(link, struct acl_user, link);
        struct acl_user *drafted = acl_users_find(&draft->users, slice_of(user->name));
        if (!drafted) {
            if (farewell) farewell(context, user);
            acl_users_remove(users, user);
            continue;
        }
        struct acl_rules old = user->rules;
        user->rules = drafted->rules;
        drafted->rules = old;
        acl_users_remove(&draft->users, drafted);
    }
    LIST_FOR_EACH(link, &draft->users.all) {
        struct acl_user *user = CONTAINER_OF(link, struct acl_user, link);
        char name[ACL_MAX_NAME];
        size_t length = strlen(user->name);
        memcpy(name, user->name, length);
        table_remove(&draft->users.by_name, &user->node);
        table_insert(&users->by_name, &user->node, (struct slice){name, length});
        list_remove(link);
        list_append(&users->all, link);
    }
}

bool acl_load(struct acl *acl, acl_farewell *farewell, void *context, struct error *error) {
    const struct settings *settings = acl->settings;
    struct draft draft = {.acl = acl};
    acl_users_init(&draft.users);
    bool read = (*settings->aclfile ? draft_from_file(&draft, settings, error)
                                    : draft_from_settings(&draft, settings, error)) &&
                draft_default_user(&draft, slice_of(settings->requirepass), error);
    if (read) {
        put_in_force(&draft, farewell, context);
        warn_if_ignored(&acl->default_user->rules, slice_of(settings->requirepass));
    }
    acl_users_release(&draft.users);
    return read;
}

void acl_write_user(const struct acl_user *user, struct buffer *out) {
    text_quote(out, slice_of(user->name));
    buffer_append(out, " ", 1);
    acl_rules_write(&user->rules, out);
}

/* A line for such a user would override a requirepass that someone edits later. */
static bool follows_requirepass(const struct acl_rules *rules, const char *requirepass) {
    if (!rules->enabled || !acl_rules_allow_everything(rules)) return false;
    if (!*requirepass) return rules->nopass;
    return rules->password_count == 1 && acl_rules_accept(rules, slice_of(requirepass));
}

bool acl_user_lines(const struct acl *acl, struct word_list *out) {
    struct buffer line = EMPTY_BUFFER;
    bool added = true;
    LIST_FOR_EACH(link, &acl->users.all) {
        const struct acl_user *user = CONTAINER_OF(link, struct acl_user, link);
        if (user == acl->default_user &&
            follows_requirepass(&user->rules, acl->settings->requirepass))
            continue;
        line.len = 0;
        acl_write_user(user, &line);
        added = added && !line.failed && word_list_add(out, buffer_slice(&line));
    }
    buffer_release(&line);
    return added;
}

static bool has_equal(const struct acl_users *users, const struct acl_user *user) {
    const struct acl_user *namesake = acl_users_find(users, slice_of(user->name));
    if (!namesake) return false;
    struct buffer ours = EMPTY_BUFFER, theirs = EMPTY_BUFFER;
    acl_rules_write(&user->rules, &ours);
    acl_rules_write(&namesake->rules, &theirs);
    bool equal =
        !ours.failed && !theirs.failed && slice_equals(buffer_slice(&ours), buffer_slice(&theirs));
    buffer_release(&ours);
    buffer_release(&theirs);
    return equal;
}

bool acl_users_match(struct acl *acl, const struct settings *saved) {
    const struct acl_users *users = &acl->users;
    struct draft draft = {.acl = acl};
    struct error ignored;
    acl_users_init(&draft.users);
    bool match = draft_from_settings(&draft, saved, &ignored) &&
                 draft_default_user(&draft, slice_of(acl->settings->requirepass), &ignored) &&
                 draft.users.by_name.count == users->by_name.count;
    LIST_FOR_EACH(link, &users->all)
        match = match && has_equal(&draft.users, CONTAINER_OF(link, struct acl_user, link));
    acl_users_release(&draft.users);
    return match;
}

bool acl_save(const struct acl *acl, struct error *error) {
    struct buffer text = EMPTY_BUFFER;
    LIST_FOR_EACH(link, &acl->users.all) {
        buffer_printf(&text, "user ");
        acl_write_user(CONTAINER_OF(link, struct acl_user, link), &text);
        buffer_printf(&text, "\n");
    }
    bool saved = text.failed
                     ? error_set(error, "out of memory")
                     : text_replace_file(acl->settings->aclfile, buffer_slice(&text), error);
    buffer_release(&text);
    return saved;
}
