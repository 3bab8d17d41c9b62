/* persistence/rdb/crc64.h: Redis's checksum (the Jones polynomial, reflected). */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Start from 0, and pass each result to the next call. Safe from any thread. */
uint64_t crc64_update(uint64_t crc, const void *bytes, size_t size);
