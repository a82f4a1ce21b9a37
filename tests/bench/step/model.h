/* A stand-in for a model's step: a kernel that keeps every multiprocessor busy for a while. */
#ifndef RK_BENCH_MODEL_H
#define RK_BENCH_MODEL_H

#include <cuda_runtime_api.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* By the GPU's own clock, so that a hand-off's whole cost shows between one step and the next. */
typedef struct step_trace {
    uint64_t start_ns, end_ns;
    int64_t token; /* that the step was given */
} step_trace;

/* Takes the token, and leaves -1 in its place. */
cudaError_t model_step(int64_t *token, step_trace *trace, unsigned duration_us,
                       cudaStream_t stream);

#ifdef __cplusplus
}
#endif
#endif
