/* Timing work on the GPU: the median replay of a CUDA graph, each after flushing L2. */
#ifndef RK_BENCH_TIMING_H
#define RK_BENCH_TIMING_H

#include <cuda_runtime_api.h>
#include <rankd_types.h>

/* Ends the program, naming `what`, on a failure. */
void require_cuda(cudaError_t result, const char *what);

/* How many inputs of this size one graph rotates over, so that no launch finds its own in L2. */
size_t timing_sets(size_t input_bytes);

typedef struct timed_work {
    void (*call)(const void *context, size_t set, cudaStream_t stream);
    const void *context;
    size_t sets;
    bool waits; /* it waits for its stream, so a graph cannot capture it */
    bool apart; /* a call may not start before the one before it has ended, even if it asks to */
} timed_work;

/* Makes every later time the median of at most this many replays. Returns false if that is 0 or
 * more than the default. */
bool timing_limit_replays(size_t replays);

/* Makes every later time ignore `apart`. */
void timing_allow_overlap(void);

/* Microseconds for one call, in a graph that makes one for each set. */
double time_us(const timed_work *work);

/* The same from a single replay, to choose what is worth timing. */
double rough_time_us(const timed_work *work);

#endif
