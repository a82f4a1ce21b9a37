/* A stand-in for a model's step. */
#include "tests/bench/step/model.h"

constexpr unsigned BLOCKS = 132, THREADS = 512;

static __device__ uint64_t now_ns() {
    uint64_t ns;
    asm volatile("mov.u64 %0, %globaltimer;" : "=l"(ns));
    return ns;
}

static __global__ void run_step(volatile int64_t *token, step_trace *trace, uint64_t duration_ns) {
    uint64_t start_ns = now_ns();
    bool first = blockIdx.x == 0 && threadIdx.x == 0;
    if (first) {
        trace->start_ns = start_ns;
        trace->token = *token;
        *token = -1;
    }
    while (now_ns() - start_ns < duration_ns)
        continue;
    if (first)
        trace->end_ns = now_ns();
}

cudaError_t model_step(int64_t *token, step_trace *trace, unsigned duration_us,
                       cudaStream_t stream) {
    run_step<<<BLOCKS, THREADS, 0, stream>>>(token, trace, duration_us * 1000ULL);
    return cudaGetLastError();
}
