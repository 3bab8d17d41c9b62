/* Builds the server's parts from the bottom up, runs them, and takes them down again. */
#include <stdio.h>

#include "server/access/acl.h"
#include "server/base/log.h"
#include "server/commands/core_commands.h"
#include "server/commands/dump_commands.h"
#include "server/commands/value_commands.h"
#include "server/dispatch/metrics.h"
#include "server/net/dial.h"
#include "server/replication/replication.h"
#include "server/scripting/scripting.h"
#include "server/service/process.h"
#include "server/service/service.h"

struct parts {
    struct service service;
    struct journal journal;
    struct keyspace *keyspace;
    struct acl *acl;
    struct monitor *monitor;
    struct scripting *scripting;
    struct socket_dialer dialer;
    struct replication *replication;
};

/* False without memory. */
static bool open_commands(struct parts *parts, const struct settings *settings) {
    struct service *service = &parts->service;
    parts->keyspace = keyspace_create((unsigned)settings->databases, &parts->journal);
    parts->acl = acl_create();
    parts->monitor = monitor_create();
    if (!parts->keyspace || !parts->acl || !parts->monitor) return false;
    struct dispatcher *dispatcher = service->dispatcher =
        dispatcher_create(parts->keyspace, &parts->journal, settings, parts->acl, parts->monitor);
    if (!dispatcher) return false;
    core_commands_register(dispatcher);
    value_commands_register(dispatcher);
    dump_commands_register(dispatcher);
    service_register(service);
    service->admin = admin_open(dispatcher, service->config);
    parts->scripting = scripting_open(dispatcher, service_serve_others, service);
    service->clients = clients_open(service->loop, dispatcher);
    return service->admin && parts->scripting && service->clients;
}

/* Ports are bound before the data is touched, and nobody is answered until it has loaded. */
static bool open_parts(struct parts *parts, struct error *error) {
    struct service *service = &parts->service;
    const struct settings *settings = config_settings(service->config);
    if (!process_prepare(service->config, error)) return false;
    if (!open_commands(parts, settings)) return error_set(error, "out of memory");
    service->tls = tls_create(settings, error);
    if (!service->tls) return false;
    service->listeners =
        listeners_open(service->loop, settings, service->tls, service->clients, error);
    if (!service->listeners) return false;
    service->storage = storage_open(service->loop, service->dispatcher, service->config, error);
    if (!service->storage) return false;
    parts->dialer = socket_dialer_of(service->loop, settings, service->tls);
    parts->replication = replication_open(service->loop, service->dispatcher, service->config,
                                          service->storage, &parts->dialer.dialer, error);
    return parts->replication && acl_load(parts->acl, service->dispatcher, error);
}

static void close_parts(struct parts *parts) {
    struct service *service = &parts->service;
    listeners_close(service->listeners);
    clients_close(service->clients);
    replication_close(parts->replication);
    storage_close(service->storage);
    uv_run(service->loop, UV_RUN_DEFAULT);
    uv_loop_close(service->loop);
    tls_destroy(service->tls);
    scripting_close(parts->scripting);
    admin_close(service->admin);
    chunk_commands_release();
    dispatcher_destroy(service->dispatcher);
    monitor_destroy(parts->monitor);
    acl_destroy(parts->acl);
    keyspace_destroy(parts->keyspace);
    journal_release(&parts->journal);
}

static bool serve(struct config *config, struct error *error) {
    struct parts parts = {.service = {.loop = uv_default_loop(), .config = config}};
    if (!parts.service.loop) return error_set(error, "cannot create the event loop");
    journal_init(&parts.journal);
    service_catch_signals();
    bool opened = open_parts(&parts, error);
    if (opened)
        service_run(&parts.service);
    else if (*config_settings(config)->logfile)
        log_write(LOG_WARNING, "Cannot start: %s", error->text);
    close_parts(&parts);
    return opened;
}

int main(int argc, char **argv) {
    struct error error = {"out of memory"};
    struct config *config = config_create();
    enum config_start start =
        config ? config_read_arguments(config, argc, argv, &error) : CONFIG_FAILED;
    bool succeeded = start == CONFIG_DONE || (start == CONFIG_RUN && serve(config, &error));
    if (!succeeded) fprintf(stderr, "bloomery: %s\n", error.text);
    config_destroy(config);
    return succeeded ? 0 : 1;
}
