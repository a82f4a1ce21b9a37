/* sort and topk on the rows of a CSV or TSV file, or on lines of text. */
#ifndef RK_CLI_TABLE_JOB_H
#define RK_CLI_TABLE_JOB_H

#include "client/cli/job.h"

/* Whether the job's input is to be read as rows, and not as an array. */
bool table_job_is_wanted(const job *j);

/* Writes the first `limit` rows. If --by gives no directions, `descending` applies to every key. */
rankd_status table_job_run(job *j, bool descending, uint64_t limit, rankd_error *error);

#endif
