/* server/config/arguments.h: the server's command line. */
#pragma once

#include "server/config/config.h"

enum config_start { CONFIG_RUN, CONFIG_DONE, CONFIG_FAILED };

/* Reads `[--defaults base.conf] [file.conf] [--name value ...]`, in which each part overrides those
 * before it. CONFIG_DONE means that --help, --version or --show has been answered on standard
 * output. CONFIG_FAILED means that every mistake has been written to standard error. */
enum config_start config_read_arguments(struct config *config, int argc, char *const *argv);
