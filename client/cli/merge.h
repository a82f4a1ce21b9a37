/* Sorting rows that do not fit in memory. */
#ifndef RK_CLI_MERGE_H
#define RK_CLI_MERGE_H

#include "client/cli/job.h"

/* Reads, sorts and emits every row of the job's input, by way of temporary files. */
rankd_status merge_sort(job *j, rankd_error *error);

#endif
