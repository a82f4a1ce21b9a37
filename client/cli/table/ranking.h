/* Lays a batch's keys out as columns, and has the daemon put its rows in order. */
#ifndef RK_CLI_RANKING_H
#define RK_CLI_RANKING_H

#include "client/cli/job.h"
#include "client/cli/table/batch.h"

/* The rows of a batch that are wanted, in their order. */
typedef struct ranking {
    const int32_t *rows; /* in the job's workspace, until the next call */
    uint64_t count;
} ranking;

/* Gives at most `limit` rows, and with --unique only the first of equal ones. It frees the keys of
 * the batch's chunks. */
rankd_status ranking_make(job *j, batch *b, uint64_t limit, ranking *order, rankd_error *error);

#endif
