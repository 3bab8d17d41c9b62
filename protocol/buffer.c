#include "protocol/buffer.h"

#include <stdio.h>

enum { FIRST_CAPACITY = 256 };

char *buffer_grow(struct buffer *buffer, size_t size) {
    if (buffer->failed || size > SIZE_MAX / 4 - buffer->len) {
        buffer->failed = true;
        return NULL;
    }
    size_t capacity = buffer->capacity + buffer->capacity / 2 + FIRST_CAPACITY;
    if (capacity <= buffer->len + size) capacity = buffer->len + size + FIRST_CAPACITY;
    char *data = buffer->resize(buffer->data, capacity);
    if (!data) {
        buffer->failed = true;
        return NULL;
    }
    buffer->data = data;
    buffer->capacity = capacity;
    return data + buffer->len;
}

void buffer_vprintf(struct buffer *buffer, const char *format, va_list args) {
    va_list again;
    va_copy(again, args);
    size_t size = (size_t)vsnprintf(NULL, 0, format, args);
    char *room = buffer_reserve(buffer, size);
    if (room) buffer->len += (size_t)vsnprintf(room, size + 1, format, again);
    va_end(again);
}

void buffer_printf(struct buffer *buffer, const char *format, ...) {
    va_list args;
    va_start(args, format);
    buffer_vprintf(buffer, format, args);
    va_end(args);
}

void buffer_move(struct buffer *to, struct buffer *from) {
    if (to->len > 0 || to->failed || from->len == 0) {
        buffer_append(to, from->data, from->len);
        to->failed |= from->failed;
        from->len = 0;
        return;
    }
    struct buffer emptied = *to;
    *to = *from;
    *from = emptied;
}

void buffer_consume(struct buffer *buffer, size_t size) {
    if (size == 0) return;
    buffer->len -= size;
    memmove(buffer->data, buffer->data + size, buffer->len);
}

void buffer_release(struct buffer *buffer) {
    if (buffer->data) buffer->resize(buffer->data, 0);
    *buffer = (struct buffer){.resize = buffer->resize};
}
