/* Timing work on the GPU: the median replay of a CUDA graph, each after flushing L2. */
#ifndef RK_BENCH_TIMING_H
#define RK_BENCH_TIMING_H

#include <cuda_runtime_api.h>
#include <rankd_types.h>

/* Each ends the program, naming `what`, on a failure. */
void require(bool ok, const char *what, const rankd_error *error);
void require_cuda(cudaError_t result, const char *what);
void *device_alloc(size_t bytes);
void *host_alloc(size_t bytes);
void copy(void *to, const void *from, size_t bytes);

/* How many inputs of this size one graph rotates over, so that no launch finds its own in L2. */
size_t timing_sets(size_t input_bytes);

typedef void timed_work(const void *context, size_t set, cudaStream_t stream);

/* Microseconds for one call of `work`, in a graph that calls it once for each set. */
double time_us(timed_work *work, const void *context, size_t sets);

#endif
