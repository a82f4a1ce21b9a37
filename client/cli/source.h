/* The bytes of an input file or stream, with a look at those that come next. */
#ifndef RK_CLI_SOURCE_H
#define RK_CLI_SOURCE_H

#include "client/cli/formats/span.h"

#include <rankd_types.h>

enum { SOURCE_BUFFER_BYTES = 1 << 20 };

typedef struct source {
    span ahead;          /* read and not yet consumed; take from its start */
    bool ended;          /* nothing follows `ahead` */
    bool is_stream;      /* its size is unknown, and it cannot seek */
    uint64_t size_bytes; /* unless it is a stream */
    int fd;              /* -1 once all of it is in the buffer */
    char *buffer;
} source;

/* `path` may be "-". Fills `ahead`. Call source_close() even if this fails. */
rankd_status source_open(source *from, const char *path, rankd_error *error);

/* Copies a stream to a temporary file in `folder`, and reads from that. Nothing may have been
 * consumed yet. */
rankd_status source_spool(source *from, const char *folder, rankd_error *error);

/* Extends `ahead` as far as the buffer or the input goes. */
rankd_status source_fill(source *from, rankd_error *error);

/* Reads `*size_bytes` bytes. At the end of the input it reads fewer, and updates the count. */
rankd_status source_read(source *from, void *data, uint64_t *size_bytes, rankd_error *error);

/* Reads from anywhere in a source that is not a stream, on any thread. If it fails it sets errno,
 * to ENODATA at the end of the file. */
bool source_read_at(const source *from, uint64_t offset, void *data, uint64_t size_bytes);

/* The source must not be a stream. */
void source_seek(source *from, uint64_t offset);

/* Does nothing to a zeroed source. */
void source_close(source *from);

#endif
