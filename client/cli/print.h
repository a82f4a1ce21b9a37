/* Results on stdout, for people. On a terminal, a long one is shown by its two ends. */
#ifndef RK_CLI_PRINT_H
#define RK_CLI_PRINT_H

#include "client/cli/formats/array.h"

enum { PRINT_MOST_LINES = 100, PRINT_EDGE_LINES = 10 };

/* The next of `count` lines that a terminal shows, from `at` on. At a gap, prints how long it is.
 */
uint64_t print_next_line(uint64_t at, uint64_t count);

/* These two take a result's pieces in order. */

/* One key a line or, with several axes, one row a line. Records take a line each. */
void print_keys(piece keys);

/* A table with a line for each result: its row if there are several axes, its index, its key. The
 * indices are below `length`. */
void print_ranking(piece keys, const int64_t *indices, uint64_t length);

/* A table with a line for each row, from an answer with every output and i64 tokens. */
void print_draws(const rankd_sample_args *answer, bool numbered);

/* Flushes stdout, and fails if any of it was lost. */
rankd_status print_check(rankd_error *error);

#endif
