/* Sorted runs of a table's rows in a temporary file, and merging them. */
#ifndef RK_CLI_RUNS_H
#define RK_CLI_RUNS_H

#include "client/cli/formats/table_keys.h"
#include "client/cli/scratch.h"
#include "client/cli/table/sink.h"

/* In a run, this is followed by a row's joined key and then by the row. */
typedef struct run_record {
    uint64_t index; /* of the row in the input */
    uint32_t key_bytes, row_bytes;
} run_record;

/* Zero it first, and open `file`. The runs are in the order of the input. */
typedef struct run_file {
    scratch file;
    uint64_t size_bytes;
    buffer ends; /* of each run, as uint64_t */
} run_file;

/* `keys` is as for row_keys_join(). */
void run_record_append(buffer *records, row_keys *keys, span row, uint64_t index);

rankd_status run_file_append(run_file *runs, span records, rankd_error *error);
rankd_status run_file_end_run(run_file *runs, rankd_error *error);
void run_file_close(run_file *runs);

typedef struct run_merge {
    uint64_t memory_bytes, limit;
    uint64_t longest_record_bytes; /* roughly; each run needs room for one */
    bool is_unique;
    row_sink *sink;         /* gets the rows, if it is open */
    const scratch *indices; /* gets each row's index as an int64_t, unless it is NULL */
    uint64_t count;         /* set to the number of rows */
} run_merge;

/* Merges the runs, in several passes if need be. Equal rows stay in the order of the input. */
rankd_status run_file_merge(run_file *runs, run_merge *merge, rankd_error *error);

#endif
