/* What benchmark programs share: a clock, quantiles, and the records that tests/bench/run.py reads.
 */
#ifndef RK_BENCH_H
#define RK_BENCH_H

#include <rankd_types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Ends the program, naming `what`, unless `ok`. `error` may be NULL. */
void bench_require(bool ok, const char *what, const rankd_error *error);

double bench_now_us(void);

/* Sorts the samples and returns the one at `quantile`, from 0 to 1. */
double bench_quantile(double *samples, size_t count, double quantile);

/* Prints one line of JSON to stdout. Records with the same table, shape and data make one row of a
 * table, with a column for each subject: "rankd", "floor" or a peer. `route` may be NULL. */
void bench_record(const char *table, const char *shape, const char *data, const char *subject,
                  const char *route, double time_us);

#ifdef __cplusplus
}
#endif
#endif
