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
    struct output *next;      /* in the list of files that a signal must remove */
} output;

/* Makes a signal such as Ctrl-C remove the unfinished outputs and end the program at once. */
void output_catch_signals(void);

/* Refuses to replace a file whose owner, permissions, attributes or links could not be kept. "-", a
 * device or a pipe is written directly. Call output_close() even if this fails. */
rankd_status output_open(output *out, const char *path, file_format format, rankd_error *error);

bool output_is_stdout(const output *out);

/* Whether two open outputs would end up in one place. */
bool output_collides(const output *a, const output *b);

/* These fail at once if the disk has no room for the bytes, or for such an array in a binary
 * format. */
rankd_status output_reserve_bytes(output *out, uint64_t size_bytes, rankd_error *error);
rankd_status output_reserve(output *out, const array *shape, rankd_error *error);

/* Call it with the pieces in order, and once even for an empty array. */
rankd_status output_write(output *out, piece next, rankd_error *error);

rankd_status output_write_bytes(output *out, span bytes, rankd_error *error);

/* Starts to move what has been written to the disk, so that committing has less to wait for. Any
 * thread may call it while another writes. */
void output_begin_sync(const output *out);

/* Syncs every open output, and then renames each into place. The first is renamed last, since it
 * may replace the input. */
rankd_status output_commit(output *outputs, size_t count, rankd_error *error);

/* Removes the file unless it was committed. */
void output_close(output *out);

#endif
