#include "persistence/rdb/crc64.h"

#include <pthread.h>
#include <string.h>

#define POLYNOMIAL UINT64_C(0x95ac9329ac4bc9b5)

enum { STRIDE = 16 };

/* tables[n][b] is the checksum of the byte b followed by n zero bytes. */
static uint64_t tables[STRIDE][256];

static uint64_t add_byte(uint64_t crc, uint8_t byte) {
    return tables[0][(uint8_t)crc ^ byte] ^ crc >> 8;
}

static void fill_tables(void) {
    for (unsigned byte = 0; byte < 256; byte++) {
        uint64_t crc = byte;
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? POLYNOMIAL : 0);
        tables[0][byte] = crc;
    }
    for (unsigned n = 1; n < STRIDE; n++)
        for (unsigned byte = 0; byte < 256; byte++)
            tables[n][byte] = add_byte(tables[n - 1][byte], 0);
}

uint64_t crc64_update(uint64_t crc, const void *bytes, size_t size) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_tables);
    const uint8_t *at = bytes;
    for (; size >= STRIDE; size -= STRIDE, at += STRIDE) {
        uint64_t first;
        memcpy(&first, at, sizeof first);
        first ^= crc;
        crc = 0;
        for (unsigned i = 0; i < 8; i++)
            crc ^= tables[15 - i][(uint8_t)(first >> 8 * i)] ^ tables[7 - i][at[8 + i]];
    }
    for (; size > 0; size--) crc = add_byte(crc, *at++);
    return crc;
}
