/* Results on stdout, for people. On a terminal, a long one is shown by its two ends. */
#ifndef RK_CLI_PRINT_H
#define RK_CLI_PRINT_H

#include "client/cli/formats/array.h"

/* One key a line or, with several axes, one row a line. */
void print_keys(const array *keys);

/* A table with a line for each result: its row if there are several axes, its index, its key. */
void print_ranking(const array *keys, const array *indices);

/* A table with a line for each row, from an answer with every output and i64 tokens. */
void print_draws(const rankd_sample_args *answer, bool numbered);

#endif
