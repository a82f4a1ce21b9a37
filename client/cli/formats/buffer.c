/* Bytes that grow at their end. */
#include "client/cli/formats/buffer.h"

#include "proto/base/size.h"

#include <stdlib.h>

bool buffer_grow(buffer *b, size_t more) {
    size_t capacity = rk_max(rk_add(b->size, more), 2 * b->capacity);
    char *data = b->has_failed ? NULL : realloc(b->data, capacity);
    if (data) {
        b->data = data;
        b->capacity = capacity;
    }
    b->has_failed = !data;
    return data;
}

void buffer_fini(buffer *b) {
    free(b->data);
    *b = (buffer){0};
}
