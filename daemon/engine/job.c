/* What every engine does with a job before it plans it. */
#include "daemon/engine/engine.h"

#include "proto/error.h"
#include "proto/shape.h"

#include <string.h>

bool rk_job_stopped(rk_job *job) {
    if (!atomic_load_explicit(&job->stop, memory_order_relaxed))
        return false;
    rk_error_set(&job->error, RANKD_CANCELLED, "the job was stopped");
    return true;
}

/* An inline output travels whole, so what no kernel writes must not show what was there before. */
static void clear_gaps(const rk_job *job) {
    for (size_t i = 0; i < job->operation->array_count; i++) {
        rk_extent extent = job->extents[i];
        if (job->operation->arrays[i].role == RK_OUTPUT && job->places[i] == RK_PLACE_INLINE &&
            rk_shape_runs(&job->args.any.shape, extent).length < extent.bytes)
            memset(rk_args_get(job->operation, &job->args, i), 0, extent.bytes);
    }
}

bool rk_job_prepare(rk_job *job) {
    if (rk_job_stopped(job))
        return false;
    if (job->prepared)
        return true;
    const rk_operation *operation = job->operation;
    for (size_t i = 0; i < operation->array_count; i++) {
        if (!job->control_copies[i])
            continue;
        memmove(job->control_copies[i], rk_args_get(operation, &job->args, i),
                job->extents[i].bytes);
        rk_args_set(operation, &job->args, i, job->control_copies[i]);
        job->places[i] = RK_PLACE_INLINE;
    }
    if (rk_args_inspect(operation, &job->args, &job->error))
        return false;
    clear_gaps(job);
    job->prepared = true;
    return true;
}

void rk_job_take_rows(const rk_job *job, uint64_t first, uint64_t count, rk_job *piece) {
    const rk_operation *operation = job->operation;
    *piece = (rk_job){.operation = operation, .args = job->args, .prepared = true};
    piece->args.any.shape.rows = count;
    uint64_t *entropy = rk_args_entropy(operation, &piece->args);
    if (entropy)
        *entropy += first;
    operation->measure(&piece->args, piece->extents);
    for (size_t i = 0; i < operation->array_count; i++) {
        const char *array = rk_args_get(operation, &job->args, i);
        piece->places[i] = job->places[i];
        if (job->extents[i].bytes)
            rk_args_set(operation, &piece->args, i, array + first * job->extents[i].row_bytes);
        else
            piece->extents[i].bytes = 0;
    }
}
