/* Simulated launches: the GPU's plan decides the memory, and the CPU's kernels do the work. */
#include "kernels/cpu/cpu_kernels.h"
#include "kernels/cuda/columns/sort.h"
#include "kernels/cuda/companions/companions.h"
#include "kernels/cuda/companions/records.h"
#include "kernels/cuda/deliver.h"
#include "kernels/cuda/ferry.h"
#include "kernels/cuda/host_values.h"
#include "proto/base/error.h"
#include "proto/base/size.h"
#include "proto/ipc/standing.h"
#include "proto/wire/codec.h"
#include "tests/simulator/failure.h"
#include "tests/simulator/simulator.h"

#include <stdlib.h>
#include <string.h>

typedef struct launch {
    const rk_operation *operation;
    rk_args args;
    char *scratch;
    uint64_t scratch_bytes;
    rk_outcome *outcome;
} launch;

static char *reach_from_kernel(const void *address, uint64_t bytes) {
    reached found = simulator_reach(address, 0);
    /* Unlike a copy, a kernel may go on from one pinned range into the next. */
    bool is_pinned =
        found.is_pinned && simulator_reach((const char *)address + bytes - !!bytes, 0).is_pinned;
    if (!is_pinned)
        found = simulator_reach(address, bytes);
    simulator_require(is_pinned || found.device == simulator_device(),
                      "a kernel cannot reach an array");
    return found.host;
}

static void run_launch(void *step) {
    launch *asked = step;
    if (asked->scratch_bytes) /* which spoils any array that overlaps it */
        memset(asked->scratch, 0xa5, asked->scratch_bytes);
    uint64_t promised = asked->args.any.shape.longest;
    rk_cpu_plan plan;
    rankd_error error;
    rk_opcode code = asked->operation->code;
    simulator_require(!rk_args_inspect(asked->operation, &asked->args, &error) &&
                          !rk_cpu_plan_make((rk_cpu){rk_isa_detect(), 1}, code, &asked->args, NULL,
                                            &plan, &error),
                      error.message);
    simulator_require(asked->args.any.shape.longest <= promised, "a row is longer than promised");
    void *scratch = aligned_alloc(64, (plan.scratch_bytes / 64 + 1) * 64);
    simulator_require(scratch, "no memory");
    rk_cpu_run(&plan, code, &asked->args, scratch, NULL, NULL);
    if (asked->outcome)
        memcpy(asked->outcome, scratch, sizeof(rk_outcome));
    free(scratch);
}

static rankd_status queue_launch(const rankd_plan *plan, rk_opcode code, const rk_args *args,
                                 void *scratch, rk_outcome *outcome, cudaStream_t stream,
                                 rankd_error *error) {
    if (code == RK_OP_SORT && args->sort.shape.length == SIMULATED_FAILING_KEYS)
        return rk_fail(error, RANKD_DEVICE_FAULT, "a simulated launch failed");
    launch asked = {rk_codecs[code].operation, *args, NULL, plan->scratch_bytes, outcome};
    if (plan->scratch_bytes) {
        simulator_require((uintptr_t)scratch % 256 == 0, "the scratch is misaligned");
        asked.scratch = reach_from_kernel(scratch, plan->scratch_bytes);
    }
    rk_extent extents[RK_MAX_ARRAYS];
    asked.operation->measure(args, extents);
    for (size_t i = 0; i < asked.operation->array_count; i++) {
        const void *array = rk_args_get(asked.operation, args, i);
        if (array && extents[i].bytes && !asked.operation->arrays[i].stays_on_host)
            rk_args_set(asked.operation, &asked.args, i,
                        reach_from_kernel(array, extents[i].bytes));
    }
    simulator_require(!rk_args_check_memory(asked.operation, &asked.args, error), error->message);
    *(launch *)simulator_queue(stream, run_launch, sizeof asked) = asked;
    return RANKD_OK;
}

SIMULATED(rankd_status, rk_cuda_launch)
(const rankd_plan *plan, rk_opcode code, const rk_args *args, void *scratch, cudaStream_t stream,
 rankd_error *error) {
    return queue_launch(plan, code, args, scratch, NULL, stream, error);
}

SIMULATED(rankd_status, rk_cuda_launch_with_values)
(const rankd_plan *plan, rk_opcode code, const rk_args *args, rk_array_set on_host, void *scratch,
 cudaStream_t stream, rankd_error *error) {
    (void)on_host;
    return queue_launch(plan, code, args, scratch, NULL, stream, error);
}

/* CUB cannot size its scratch without a GPU. */
SIMULATED(rankd_status, rk_cuda_companion_plan)
(const rankd_gpu *gpu, rk_opcode code, const rk_args *args, rankd_plan *plan, rankd_error *error) {
    (void)gpu, (void)code, (void)args, (void)error;
    *plan = (rankd_plan){.scratch_bytes = RK_KIB(4), .route = "simulated"};
    return RANKD_OK;
}

SIMULATED(rankd_status, rk_cuda_companion_launch)
(const rankd_plan *plan, rk_opcode code, const rk_args *args, void *scratch, rk_outcome *outcome,
 cudaStream_t stream, rankd_error *error) {
    outcome = (rk_outcome *)reach_from_kernel(outcome, sizeof *outcome);
    return queue_launch(plan, code, args, scratch, outcome, stream, error);
}

SIMULATED(rankd_status, rk_cuda_sort_columns_plan)
(const rankd_gpu *gpu, rk_opcode code, const rk_args *args, rankd_plan *plan, rankd_error *error) {
    return __wrap_rk_cuda_companion_plan(gpu, code, args, plan, error);
}

SIMULATED(rankd_status, rk_cuda_sort_columns_launch)
(const rankd_plan *plan, const rk_args *args, char *scratch, rk_outcome *outcome,
 cudaStream_t stream, rk_cuda_checkpoint checkpoint, rankd_error *error) {
    if (!checkpoint.may_go_on(checkpoint.context))
        return RANKD_CANCELLED;
    return __wrap_rk_cuda_companion_launch(plan, RK_OP_SORT_COLUMNS, args, scratch, outcome, stream,
                                           error);
}

SIMULATED(rankd_status, rk_cuda_records_launch)
(const rankd_plan *plan, rk_opcode code, const rk_args *args, char *scratch, cudaStream_t stream,
 rankd_error *error) {
    return queue_launch(plan, code, args, scratch, NULL, stream, error);
}

/* A shared launch finds its jobs through a table that only the GPU's kernels can read. */
SIMULATED(uint64_t, rk_cuda_share_key)
(const rankd_plan *plan, rk_opcode code, const rk_args *args) {
    (void)plan, (void)code, (void)args;
    return 0;
}

typedef struct shift {
    char *indices;
    uint32_t index_bytes;
    uint64_t count, amount;
} shift;

static void run_shift(void *step) {
    const shift *asked = step;
    for (uint64_t i = 0; i < asked->count; i++) {
        if (asked->index_bytes == sizeof(uint32_t))
            ((uint32_t *)asked->indices)[i] += (uint32_t)asked->amount;
        else
            ((uint64_t *)asked->indices)[i] += asked->amount;
    }
}

SIMULATED(int, rk_cuda_shift_indices)
(void *indices, uint32_t index_bytes, uint64_t count, uint64_t amount, cudaStream_t stream) {
    if (!count)
        return cudaErrorInvalidConfiguration;
    *(shift *)simulator_queue(stream, run_shift, sizeof(shift)) =
        (shift){reach_from_kernel(indices, count * index_bytes), index_bytes, count, amount};
    return cudaSuccess;
}

static void run_delivery(void *step) {
    const rk_delivery *asked = step;
    if (rk_word_load(asked->wanted) != asked->ticket)
        return;
    for (const rk_parcel *parcel = asked->parcels; parcel < asked->parcels + asked->count; parcel++)
        memcpy(parcel->to, parcel->from, parcel->bytes);
    if (asked->step)
        rk_word_store(asked->step, RANKD_STEP_DONE);
    rk_word_store(asked->delivered, asked->ticket);
}

SIMULATED(cudaError_t, rk_cuda_deliver)(const rk_delivery *delivery, cudaStream_t stream) {
    rk_delivery asked = *delivery;
    for (rk_parcel *parcel = asked.parcels; parcel < asked.parcels + asked.count; parcel++)
        *parcel = (rk_parcel){reach_from_kernel(parcel->to, parcel->bytes),
                              reach_from_kernel(parcel->from, parcel->bytes), parcel->bytes};
    if (asked.step)
        reach_from_kernel(asked.step, sizeof *asked.step);
    *(rk_delivery *)simulator_queue(stream, run_delivery, sizeof asked) = asked;
    return cudaSuccess;
}

static void run_ferry(void *step) {
    const rk_ferry *asked = step;
    for (const rk_crate *crate = asked->crates; crate < asked->crates + asked->count; crate++) {
        if (asked->to_host)
            memcpy(crate->host, crate->device, crate->bytes);
        else if (crate->host)
            memcpy(crate->device, crate->host, crate->bytes);
        else
            memset(crate->device, 0, crate->bytes);
    }
}

SIMULATED(cudaError_t, rk_cuda_ferry)(const rk_ferry *ferry, cudaStream_t stream) {
    rk_ferry asked = *ferry;
    for (rk_crate *crate = asked.crates; crate < asked.crates + asked.count; crate++) {
        simulator_require((uintptr_t)crate->device % 16 == 0, "a crate is not aligned");
        *crate = (rk_crate){reach_from_kernel(crate->device, crate->bytes),
                            crate->host ? reach_from_kernel(crate->host, crate->bytes) : NULL,
                            crate->bytes};
    }
    *(rk_ferry *)simulator_queue(stream, run_ferry, sizeof asked) = asked;
    return cudaSuccess;
}
