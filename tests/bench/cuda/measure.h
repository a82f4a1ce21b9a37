/* Measuring rankd's sort or top-k, and the floor on one case. Each prints a record. */
#ifndef RK_BENCH_MEASURE_H
#define RK_BENCH_MEASURE_H

#include "tests/bench/cuda/trial.h"

#include <rankd_kernels.h>

/* Plans, checks the answer and times it. Ends the program on a failure or a wrong answer. */
void measure_rankd(const rankd_gpu *gpu, trial *run, const char *subject);

/* Records the median and the slowest time of a top-k on many inputs. It overwrites the keys. */
void measure_fresh_inputs(const rankd_gpu *gpu, trial *run);

void measure_floor(const trial *run);

#endif
