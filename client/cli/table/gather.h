/* Copies a batch's rows in their new order, on all cores. */
#ifndef RK_CLI_GATHER_H
#define RK_CLI_GATHER_H

#include "client/cli/table/ranking.h"
#include "client/cli/table/runs.h"

rankd_status gather_to_sink(const batch *b, ranking order, row_sink *sink, rankd_error *error);

/* Adds one run. */
rankd_status gather_to_run(const batch *b, ranking order, run_file *runs, rankd_error *error);

#endif
