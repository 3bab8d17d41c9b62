/* protocol/buffer.h: growing bytes. A failed allocation drops the write and sets `failed`, which
 * stays set, so a writer checks once at the end. */
#pragma once

#include <stdarg.h>

#include "protocol/slice.h"

struct buffer {
    char *data;
    size_t len, capacity;
    bool failed;
    void *(*resize)(void *data, size_t size); /* As realloc; size 0 frees. */
};

char *buffer_grow(struct buffer *buffer, size_t size);

/* Room for `size` more bytes, or NULL. The caller adds what it wrote to `len`. */
static inline char *buffer_reserve(struct buffer *buffer, size_t size) {
    if (buffer->capacity - buffer->len > size) return buffer->data + buffer->len;
    return buffer_grow(buffer, size);
}

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t size) {
    char *room = buffer_reserve(buffer, size);
    if (!room || size == 0) return;
    memcpy(room, bytes, size);
    buffer->len += size;
}

static inline struct slice buffer_slice(const struct buffer *buffer) {
    return (struct slice){buffer->data, buffer->len};
}

/* These leave a NUL after the text, which `len` does not count. */
__attribute__((format(printf, 2, 3))) void buffer_printf(struct buffer *buffer, const char *format,
                                                         ...);
__attribute__((format(printf, 2, 0))) void buffer_vprintf(struct buffer *buffer, const char *format,
                                                          va_list args);

/* Appends `from`, which has the same `resize`, and leaves it empty. If `to` was empty, it takes
 * over the bytes instead of copying them. */
void buffer_move(struct buffer *to, struct buffer *from);
/* Removes the first `size` bytes, by moving the rest. */
void buffer_consume(struct buffer *buffer, size_t size);
/* Frees the bytes and clears `failed`. The buffer stays usable. */
void buffer_release(struct buffer *buffer);
