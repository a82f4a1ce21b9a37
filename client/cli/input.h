/* An input file, read in two steps: first its shape, then its keys, into the caller's memory. */
#ifndef RK_CLI_INPUT_H
#define RK_CLI_INPUT_H

#include "client/cli/formats/format.h"
#include "client/cli/formats/npy.h"

typedef struct input {
    const char *name; /* for messages */
    file_format format;
    npy_header layout; /* raw keys and text have only a shape */
    int fd;
    uint64_t file_bytes;
    char *buffer; /* the file's first bytes; all of them for text */
    size_t buffer_bytes;
} input;

/* `path` may be "-". `format` and `dtype` may be unset. Call input_close() even if this fails. */
rankd_status input_open(input *in, const char *path, file_format format, rankd_dtype dtype,
                        rankd_error *error);

/* Fills `keys`, which has the input's shape, in C order and the machine's byte order. */
rankd_status input_read(input *in, const array *keys, rankd_error *error);

/* Harmless if repeated. */
void input_close(input *in);

#endif
