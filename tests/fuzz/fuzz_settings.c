/* Any text as a settings file. What is accepted must read back the same once it is written out,
 * users included. */
#include <stdio.h>
#include <stdlib.h>

#include "server/access/users.h"
#include "server/base/log.h"
#include "server/base/memory.h"
#include "server/config/config.h"
#include "server/config/setting.h"
#include "server/config/text.h"
#include "tests/unit/support/storage_rig.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds, const char *otherwise) {
    if (holds) return;
    fprintf(stderr, "%s\n", otherwise);
    abort();
}

/* Replaces the `user` lines by those that CONFIG REWRITE would write. */
static bool normalise_users(struct config *config, struct error *error) {
    const struct settings *settings = config_settings(config);
    if (*settings->aclfile) return true; /* It could name any file. */
    static struct rig rig;               /* Only for the names of its commands. */
    if (!rig.config) rig_create(&rig, "");
    struct acl *acl = acl_create(settings, permission_vocabulary(&rig.core.registry));
    struct word_list lines = {0};
    bool loaded = acl_load(acl, NULL, NULL, error) && acl_user_lines(acl, &lines);
    config_store_users(config, lines);
    acl_destroy(acl);
    return loaded;
}

static bool read_and_write(struct slice text, struct buffer *out, struct error *error) {
    struct config *config = config_create();
    bool read =
        config_read_text(config, "fuzz.conf", text, error) && normalise_users(config, error);
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++)
        if (read && !(row->flags & SETTING_FLAG_ONLY))
            setting_write(row, setting_field(row, config_settings(config)), out);
    config_destroy(config);
    return read;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    log_set_level(LOG_NOTHING);
    struct buffer first = EMPTY_BUFFER, second = EMPTY_BUFFER;
    struct error error = {""};
    if (read_and_write((struct slice){(const char *)data, size}, &first, &error)) {
        require(read_and_write(buffer_slice(&first), &second, &error), error.text);
        require(slice_equals(buffer_slice(&first), buffer_slice(&second)), "a value changed");
    } else {
        require(strstr(error.text, "fuzz.conf, line ") == error.text, error.text);
    }
    buffer_release(&first);
    buffer_release(&second);
    return 0;
}
