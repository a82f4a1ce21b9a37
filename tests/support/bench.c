/* What benchmark programs share: a clock, quantiles, and the records that tests/bench/run.py reads.
 */
#include "tests/support/bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void bench_require(bool ok, const char *what, const rankd_error *error) {
    if (ok)
        return;
    fprintf(stderr, "%s failed%s%s\n", what, error ? ": " : "", error ? error->message : "");
    exit(EXIT_FAILURE);
}

double bench_now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static int compare(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double bench_quantile(double *samples, size_t count, double quantile) {
    qsort(samples, count, sizeof *samples, compare);
    return samples[(size_t)(quantile * (double)(count - 1))];
}

void bench_record(const char *table, const char *shape, const char *data, const char *subject,
                  const char *route, double time_us) {
    printf("{\"table\": \"%s\", \"shape\": \"%s\", \"data\": \"%s\", \"subject\": \"%s\", "
           "\"route\": \"%s\", \"us\": %.3f}\n",
           table, shape, data, subject, route ? route : "", time_us);
    fflush(stdout);
}
