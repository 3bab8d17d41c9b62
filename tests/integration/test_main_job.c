/* The main job through hiredis: fill a filter, query it, and find it again after a restart. */
#include <ftw.h>
#include <hiredis.h>
#include <netinet/in.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/unit/filters/support/unit.h"

enum { IDS = 1000 * 1000, BATCH = 1000, PATIENCE_MS = 60 * 1000 };

struct server {
    char folder[32];
    int port;
    pid_t pid;
    redisContext *client;
};

static int free_port(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(bind(fd, (struct sockaddr *)&address, size), 0);
    assert_int_equal(getsockname(fd, (struct sockaddr *)&address, &size), 0);
    close(fd);
    return ntohs(address.sin_port);
}

static void start(struct server *server) {
    char binary[4096], port[8];
    snprintf(binary, sizeof binary, "%s/bloomery", getenv("BLOOMERY_BUILD"));
    snprintf(port, sizeof port, "%d", (uint16_t)server->port);
    char *argv[] = {binary, "--port", port, "--dir", server->folder, "--loglevel", "warning", NULL};
    assert_int_equal(posix_spawn(&server->pid, binary, NULL, NULL, argv, environ), 0);
    for (int waited = 0; (server->client = redisConnect("127.0.0.1", server->port))->err;
         waited++) {
        redisFree(server->client);
        assert_in_range(waited, 0, PATIENCE_MS);
        usleep(1000);
    }
}

/* Returns the status of waitpid. */
static int stop(struct server *server, int signal_number) {
    int status;
    redisFree(server->client);
    kill(server->pid, signal_number);
    waitpid(server->pid, &status, 0);
    return status;
}

static int set_up(void **state) {
    static struct server server;
    server = (struct server){.folder = "/tmp/bloomery-test-XXXXXX", .port = free_port()};
    assert_non_null(mkdtemp(server.folder));
    start(&server);
    *state = &server;
    return 0;
}

static int remove_path(const char *path, const struct stat *file, int kind, struct FTW *place) {
    (void)file, (void)kind, (void)place;
    return remove(path);
}

static int tear_down(void **state) {
    struct server *server = *state;
    int status = stop(server, SIGTERM);
    return nftw(server->folder, remove_path, 4, FTW_DEPTH | FTW_PHYS) || status;
}

static void expect_ok(struct server *server, const char *command) {
    redisReply *reply = redisCommand(server->client, command);
    assert_string_equal(reply->str, "OK");
    freeReplyObject(reply);
}

/* Sends `command` for the ids from `first` up to `end`, and counts those answered with 1. */
static long count_ones(struct server *server, const char *command, int first, int end) {
    static char ids[BATCH][16];
    const char *argv[2 + BATCH] = {command, "ids"};
    long ones = 0;
    for (int id = first; id < end; id += BATCH) {
        for (int i = 0; i < BATCH; i++) {
            snprintf(ids[i], sizeof ids[i], "id:%d", id + i);
            argv[2 + i] = ids[i];
        }
        redisReply *reply = redisCommandArgv(server->client, 2 + BATCH, argv, NULL);
        assert_int_equal(reply->elements, BATCH);
        for (size_t i = 0; i < reply->elements; i++) ones += reply->element[i]->integer == 1;
        freeReplyObject(reply);
    }
    return ones;
}

static void fill_and_restart(struct server *server, int signal_number) {
    expect_ok(server, "BF.RESERVE ids 0.01 1000000");
    assert_in_range(count_ones(server, "BF.MADD", 0, IDS), IDS - IDS / 100, IDS);
    long false_positives = count_ones(server, "BF.MEXISTS", IDS, IDS + IDS / 10);
    assert_in_range(false_positives, 1, IDS / 10 / 100);

    int status = stop(server, signal_number);
    start(server);
    assert_int_equal(status, signal_number == SIGKILL ? SIGKILL : 0);
    assert_int_equal(count_ones(server, "BF.MEXISTS", 0, IDS), IDS);
    assert_int_equal(count_ones(server, "BF.MEXISTS", IDS, IDS + IDS / 10), false_positives);
}

static void a_filter_outlasts_a_clean_stop(void **state) {
    fill_and_restart(*state, SIGINT);
}

static void a_filter_outlasts_a_kill(void **state) {
    fill_and_restart(*state, SIGKILL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_filter_outlasts_a_clean_stop, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_filter_outlasts_a_kill, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
