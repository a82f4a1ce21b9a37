/* What the CPU's kernels for columns share. */
#ifndef RK_CPU_COLUMN_H
#define RK_CPU_COLUMN_H

#include "kernels/cpu/companions/companion.h"

extern const rk_cpu_kernel rk_cpu_sort_columns_kernel, rk_cpu_gather_column_kernel,
    rk_cpu_reduce_column_kernel;

/* Counts one thread's work, for loops whose steps vary too much to be counted themselves. */
typedef struct rk_meter {
    const rk_team *team;
    uint64_t work; /* since the last checkpoint */
    bool is_stopped;
} rk_meter;

/* A unit of work is a row, or this many bytes of a string. */
enum { RK_WORK_BYTES = 64 };

/* Passes a checkpoint if one is due. Returns false once the job is stopped. */
static inline bool rk_meter_add(rk_meter *meter, uint64_t work) {
    if ((meter->work += work) >= 1 << 14) {
        meter->work = 0;
        meter->is_stopped = rk_team_stopped(meter->team);
    }
    return !meter->is_stopped;
}

#endif
