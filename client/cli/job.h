/* What sort and topk have in common: reading a file in pieces, and writing or printing the results.
 */
#ifndef RK_CLI_JOB_H
#define RK_CLI_JOB_H

#include "client/cli/budget.h"
#include "client/cli/formats/order_by.h"
#include "client/cli/input.h"
#include "client/cli/output.h"

#define OPTIONS_JOB                                                                              \
    (OPTION(OUTPUT) | OPTION(INDICES) | OPTION(DTYPE) | OPTION(FORMAT) | OPTION(OUTPUT_FORMAT) | \
     OPTIONS_HEADER | OPTION(ROUND) | OPTION(BY) | OPTION(MEMORY) | OPTION(TEMP_DIR) |           \
     OPTION(ENGINE) | OPTIONS_TABLE)

/* The most keys in a request, unless one row has more. Larger requests are no faster. */
enum { JOB_PIECE_KEYS = 1 << 22 };
enum { JOB_KEYS, JOB_INDICES, JOB_OUTPUTS };

typedef struct job {
    const options *opts;
    rankd_client *client;
    rankd_options request;
    budget allowed;
    workspace space;
    input in;
    order_by by; /* has no fields for plain keys */
    output files[JOB_OUTPUTS];
    bool prints, prints_indices;
    array results[JOB_OUTPUTS]; /* their shapes */
    uint64_t emitted;
} job;

/* Opens the files and connects, calls `work`, and cleans up. `work` measures the input. */
rankd_status job_run(const options *opts, bool prints_indices,
                     rankd_status (*work)(job *j, rankd_error *error), rankd_error *error);

/* Matches --by with the fields of the measured input. If --by gives no directions, `descending`
 * applies to every field. */
rankd_status job_find_order(job *j, bool descending, rankd_error *error);

/* Refuses directions in --by that conflict with the other options, or leave a top-k unclear. */
rankd_status job_check_directions(const job *j, bool has_directions, bool first_has_direction,
                                  rankd_error *error);

/* Once the input is measured, makes reading fail if rounding would tie two different numbers among
 * the `winners` best, unless --round allows that. */
rankd_status job_forbid_ties(job *j, uint64_t winners, rankd_error *error);

/* Like input_read(), but converts records to the form that the daemon sorts. job_emit() converts
 * them back. */
rankd_status job_read(job *j, void *keys, uint64_t count, rankd_error *error);

bool job_wants_indices(const job *j);

/* Starts the progress bar. Reading a key and emitting a result are a step each. */
void job_show_progress(const job *j, const char *label, uint64_t other_steps);

/* Sets the number of results in each row, and reserves room on disk for the outputs. */
rankd_status job_expect(job *j, uint64_t width, rankd_error *error);

/* Writes or prints the next results, and may overwrite `keys`. After the last result, it commits
 * the output files. */
rankd_status job_emit(job *j, void *keys, int64_t *indices, uint64_t count, rankd_error *error);

/* The arrays of a request on whole rows. An output that is not wanted has no data. */
typedef struct job_rows {
    rankd_shape shape;
    array keys, out_keys, out_indices;
} job_rows;

/* How many rows fit in a request, with `out_keys` equal to `keys` if `in_place`. */
uint64_t job_rows_that_fit(const job *j, uint64_t width, bool in_place);

/* Reads the rows, passes as many at a time as fit to `call`, and emits the results. At least one
 * row must fit. */
rankd_status job_by_rows(job *j, bool in_place,
                         rankd_status (*call)(job *j, const job_rows *rows, rankd_error *error),
                         rankd_error *error);

/* Opens an output. Its format comes from --output-format, or else its name, or else the input. */
rankd_status job_open_output(output *out, const char *path, const options *opts,
                             file_format input_format, rankd_error *error);

#endif
