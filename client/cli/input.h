/* Reads an input of any format a piece at a time, in C order and the machine's byte order. */
#ifndef RK_CLI_INPUT_H
#define RK_CLI_INPUT_H

#include "client/cli/formats/format.h"
#include "client/cli/formats/npy.h"
#include "client/cli/formats/text.h"
#include "client/cli/source.h"
#include "client/cli/ties.h"

typedef struct input {
    const char *name; /* for messages */
    file_format format;
    npy_header layout;   /* raw keys and text have only a shape */
    uint64_t position;   /* how many keys have been read */
    bool length_unknown; /* a stream whose shape is INT64_MAX keys until its end is read */
    source bytes;
    text_reader text;
    bool may_tie;     /* its numbers are too precise for its type, or not yet known */
    tie_finder *ties; /* owned; concluded when the last key has been read */
} input;

/* Finds the format. `path` may be "-", and `format` and `dtype` may be unset. Call input_close()
 * even if this fails. */
rankd_status input_open(input *in, const char *path, file_format format, rankd_dtype dtype,
                        text_header header, rankd_error *error);

/* Finds the shape. A stream whose length is unknown is first copied into `temp_dir`. */
rankd_status input_measure(input *in, const char *temp_dir, rankd_error *error);

/* The same, but a stream whose type is given is not copied, and gets `length_unknown` set. */
rankd_status input_measure_lazily(input *in, const char *temp_dir, rankd_error *error);

/* Makes input_read() fail, at the latest with the last key, if two different numbers of a text
 * round to the same key. Call it after measuring. */
rankd_status input_forbid_ties(input *in, tie_rules rules, rankd_error *error);

/* Reads the next `count` keys, and advances the progress bar. It reads fewer only at the end of a
 * stream of unknown length, and then corrects the shape. */
rankd_status input_read(input *in, void *keys, uint64_t count, rankd_error *error);

/* Returns `status`. If that is a failure, the error is the input's name followed by `cause`. */
rankd_status input_name_error(const input *in, rankd_status status, const rankd_error *cause,
                              rankd_error *error);

/* Does nothing to a zeroed input. */
void input_close(input *in);

#endif
