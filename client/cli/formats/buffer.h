/* Bytes that grow at their end. */
#ifndef RK_CLI_BUFFER_H
#define RK_CLI_BUFFER_H

#include "client/cli/formats/span.h"

/* Zero it first. If memory runs out, appends are dropped and `has_failed` stays set, so a caller
 * checks once, before it reads the bytes. */
typedef struct buffer {
    char *data;
    size_t size, capacity;
    bool has_failed;
} buffer;

bool buffer_grow(buffer *b, size_t more);
/* Leaves it zeroed. */
void buffer_fini(buffer *b);

/* Makes room for `more` bytes after the last. */
static inline bool buffer_reserve(buffer *b, size_t more) {
    return more <= b->capacity - b->size || buffer_grow(b, more);
}

static inline void buffer_append(buffer *b, const void *data, size_t size) {
    if (!size || !buffer_reserve(b, size))
        return;
    memcpy(b->data + b->size, data, size);
    b->size += size;
}

static inline void buffer_append_byte(buffer *b, int byte) {
    buffer_append(b, &(unsigned char){(unsigned char)byte}, 1);
}

static inline span buffer_span(const buffer *b) {
    return (span){b->data ? b->data : "", b->size};
}

/* Flips the bytes from `first` on, which reverses the order of keys that are not prefixes. */
static inline void buffer_invert(buffer *b, size_t first) {
    for (size_t i = first; i < b->size; i++)
        b->data[i] = (char)~b->data[i];
}

#endif
