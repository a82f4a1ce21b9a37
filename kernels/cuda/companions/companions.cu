/* Planning and launching a companion. */
#include "kernels/cuda/companions/companions.h"
#include "kernels/cuda/companions/steps.cuh"
#include "proto/base/error.h"

using namespace rk;

static __global__ void report_outcome(const rk_outcome *found, Tallies tallies,
                                      rk_outcome *reported) {
    wait_for_earlier_kernels();
    rk_outcome outcome = *found;
    outcome.counts[2] = tallies.total - outcome.counts[0] - outcome.counts[1];
    *reported = outcome;
    each_of<RK_PARTS>(RK_PARTS,
                      [&](rk_u32 i) { Optional<int64_t>{tallies.out[i]}(0, outcome.counts[i]); });
}

void Steps::report(const Tallies &tallies) {
    launch(report_outcome, early(1, 1), outcome(), tallies, reported);
}

Steps Steps::of(const rankd_plan &plan, char *scratch, rk_outcome *outcome, cudaStream_t stream) {
    cudaGetLastError(); /* CUB would take an earlier call's for its own */
    return {(const rankd_gpu *)plan.reserved[0], {stream, scratch}, outcome, plan.scratch_bytes};
}

rankd_status Steps::status(rankd_error *error) const {
    if (!queue.error)
        return RANKD_OK;
    return rk_fail(
        error, queue.error == cudaErrorMemoryAllocation ? RANKD_OUT_OF_MEMORY : RANKD_DEVICE_FAULT,
        "queueing the kernels failed: %s", cudaGetErrorString(queue.error));
}

static rankd_status take_steps(Steps &steps, rk_opcode code, const rk_args &args,
                               rankd_error *error) {
    steps.take<rk_outcome>(1);
    switch (code) {
#define CASE(CODE, name)                \
    case RK_OP_##CODE:                  \
        queue_##name(steps, args.name); \
        break;
        RK_CUDA_COMPANION_TABLE(CASE)
#undef CASE
    default:
        abort();
    }
    return steps.status(error);
}

rankd_status rk_cuda_companion_plan(const rankd_gpu *gpu, rk_opcode code, const rk_args *args,
                                    rankd_plan *plan, rankd_error *error) {
    *plan = {0, "plain", false, {(uintptr_t)gpu}};
    Steps steps = {gpu};
    rankd_status status = take_steps(steps, code, *args, error);
    plan->scratch_bytes = steps.scratch_bytes;
    return status;
}

rankd_status rk_cuda_companion_launch(const rankd_plan *plan, rk_opcode code, const rk_args *args,
                                      void *scratch, rk_outcome *outcome, cudaStream_t stream,
                                      rankd_error *error) {
    Steps steps = Steps::of(*plan, (char *)scratch, outcome, stream);
    return take_steps(steps, code, *args, error);
}
