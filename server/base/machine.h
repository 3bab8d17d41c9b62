/* server/base/machine.h: how much memory and how many cores the system lets this process use. */
#pragma once

#include <stdint.h>

uint64_t machine_memory(void);
/* The machine's memory, or the lowest limit of the process's control group and its parents if that
 * is less. Containers and systemd units set such limits, in version 1 or 2 of cgroups. Each call
 * reads a few files of the kernel, and is safe from any thread. */
uint64_t machine_usable_memory(void);
/* The same for cores: those that it may run on, or its groups' quota of CPU time, rounded up. */
unsigned machine_usable_cores(void);
