/* An output file that appears whole or not at all, even if a signal ends the program. */
#ifndef RK_CLI_OUTPUT_H
#define RK_CLI_OUTPUT_H

#include "client/cli/formats/format.h"

#include <limits.h>

/* Zero it first. It must not move between output_open() and output_close(). */
typedef struct output {
    const char *path;
    file_format format;
    FILE *file;
    char target[PATH_MAX];    /* `path` without symbolic links; empty for a stream */
    char temporary[PATH_MAX]; /* beside the target, until it is committed */
    struct output *next;      /* among those that a signal has to remove */
} output;

/* "-", a device or a pipe is written directly. Call output_close() even if this fails. */
rankd_status output_open(output *out, const char *path, file_format format, rankd_error *error);

bool output_is_stdout(const output *out);

/* Whether two open outputs would end up in one place. */
bool output_collides(const output *a, const output *b);

/* Writes all of the contents, and waits until they are on the disk. */
rankd_status output_write(output *out, const array *contents, rankd_error *error);

/* Gives the file its name, replacing any other. */
rankd_status output_commit(output *out, rankd_error *error);

/* Removes the file unless it was committed. */
void output_close(output *out);

#endif
