/* The way of a file through the daemon, which is the same for every operation on rows of keys. */
#ifndef RK_CLI_JOB_H
#define RK_CLI_JOB_H

#include "client/cli/command.h"
#include "client/cli/output.h"

#define OPTIONS_JOB                                                                              \
    (OPTION(OUTPUT) | OPTION(INDICES) | OPTION(DTYPE) | OPTION(FORMAT) | OPTION(OUTPUT_FORMAT) | \
     OPTION(ENGINE))

/* The arrays lie in one workspace. An output that is not wanted has no data. */
typedef struct job {
    rankd_client *client;
    rankd_options request;
    rankd_shape rows;
    array keys, out_keys, out_indices;
} job;

typedef struct job_kind {
    bool in_place;       /* `out_keys` is `keys` */
    bool prints_indices; /* `print` needs them */
    uint64_t max_width;  /* of a row of results */
    rankd_status (*call)(const job *j, const options *opts, rankd_error *error);
    void (*print)(const job *j);
} job_kind;

/* Reads the input, calls the daemon, writes the outputs and, without -o, prints the result. */
rankd_status job_run(const job_kind *kind, const options *opts, rankd_error *error);

/* Its steps, for a command with other arrays. */

/* Opens an output in the format that the options, its name or else the input give it. */
rankd_status job_open_output(output *out, const char *path, const options *opts,
                             file_format input_format, rankd_error *error);

/* Makes one workspace for those of `arrays` that are not NULL. */
rankd_status job_place(rankd_client *client, array *const *arrays, size_t count, workspace *space,
                       rankd_error *error);

/* Writes the outputs that are open. None gets its name before all are written. */
rankd_status job_save(output *outputs, const array *contents, size_t count, rankd_error *error);

#endif
