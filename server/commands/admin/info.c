/* INFO: picks sections and puts them in Redis's order. */
#include "server/base/memory.h"
#include "server/commands/admin.h"
#include "server/commands/families.h"

static const char *const usual_order[] = {
    "Server", "Clients", "Memory",       "Persistence", "Stats",   "Replication",
    "CPU",    "Modules", "Commandstats", "Errorstats",  "Cluster", "Keyspace",
};

static bool is_wanted(const struct call *call, const char *title) {
    bool by_default = strcmp(title, "Commandstats") != 0;
    for (size_t i = 1; i < call->argc; i++) {
        struct slice name = call->argv[i];
        if (slice_is(name, title) || slice_is(name, "all") || slice_is(name, "everything") ||
            (by_default && slice_is(name, "default")))
            return true;
    }
    return call->argc == 1 && by_default;
}

/* `written` has a flag for each of the registry's sections. */
static void write_section(const struct call *call, const char *title, bool *written,
                          struct buffer *out) {
    if (!is_wanted(call, title)) return;
    bool has_title = false;
    for (size_t i = 0; i < admin_of(call)->registry->section_count; i++) {
        const struct info_section *section = &admin_of(call)->registry->sections[i];
        if (written[i] || strcmp(section->title, title) != 0) continue;
        if (!has_title) buffer_printf(out, "%s# %s\r\n", out->len > 0 ? "\r\n" : "", title);
        has_title = written[i] = true;
        section->write(section->context, out);
    }
}

static void cmd_info(struct call *call) {
    enum { MOST_SECTIONS = 256 };
    if (call->argc - 1 > MOST_SECTIONS) {
        reply_error(call->reply, "ERR INFO takes at most %d sections", MOST_SECTIONS);
        return;
    }
    bool written[REGISTRY_MAX_SECTIONS] = {0};
    struct buffer text = EMPTY_BUFFER;
    for (size_t i = 0; i < sizeof usual_order / sizeof *usual_order; i++)
        write_section(call, usual_order[i], written, &text);
    for (size_t i = 0; i < admin_of(call)->registry->section_count; i++)
        write_section(call, admin_of(call)->registry->sections[i].title, written, &text);
    call_finish_buffer(call, &text, reply_text);
}

static const struct command commands[] = {
    {"info", cmd_info, 1, 0, CMD_DANGEROUS, .syntax = "[section [section ...]]",
     .summary = "Reports on the server."},
    {0},
};

const struct command_family info_commands = {"server", commands};
