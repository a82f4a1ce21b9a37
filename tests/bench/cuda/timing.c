/* Timing work on the GPU: the median replay of a CUDA graph, each after flushing L2. */
#include "tests/bench/cuda/timing.h"

#include "proto/size.h"
#include "tests/bench/cuda/baselines.h"
#include "tests/support/bench.h"

#include <stdio.h>
#include <stdlib.h>

/* peers.py uses the same numbers. */
enum { FLUSH_BYTES = 256 << 20, FEWEST_SETS = 4, MOST_SETS = 32, WARM_UPS = 2, REPLAYS = 15 };

void require(bool ok, const char *what, const rankd_error *error) {
    if (ok)
        return;
    (void)fprintf(stderr, "%s: %s\n", what, error ? error->message : "failed");
    exit(EXIT_FAILURE);
}

void require_cuda(cudaError_t result, const char *what) {
    if (result == cudaSuccess)
        return;
    (void)fprintf(stderr, "%s: %s\n", what, cudaGetErrorString(result));
    exit(EXIT_FAILURE);
}

void *device_alloc(size_t bytes) {
    void *memory = NULL;
    require_cuda(cudaMalloc(&memory, bytes), "allocating device memory");
    return memory;
}

void *host_alloc(size_t bytes) {
    void *memory = malloc(bytes);
    require(memory, "allocating host memory", NULL);
    return memory;
}

void copy(void *to, const void *from, size_t bytes) {
    require_cuda(cudaMemcpy(to, from, bytes, cudaMemcpyDefault), "copying");
}

size_t timing_sets(size_t input_bytes) {
    return rk_min(rk_max(FLUSH_BYTES / input_bytes, FEWEST_SETS), MOST_SETS);
}

static cudaGraphExec_t capture(timed_work *work, const void *context, size_t sets,
                               cudaStream_t stream) {
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    require_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), "capturing");
    for (size_t set = 0; set < sets; set++)
        work(context, set, stream);
    require_cuda(cudaStreamEndCapture(stream, &graph), "capturing");
    require_cuda(cudaGraphInstantiate(&replay, graph, 0), "instantiating the graph");
    cudaGraphDestroy(graph);
    return replay;
}

double time_us(timed_work *work, const void *context, size_t sets) {
    static void *flush;
    static cudaStream_t stream;
    static cudaEvent_t start, stop;
    if (!flush) {
        flush = device_alloc(FLUSH_BYTES);
        require_cuda(cudaMemset(flush, 1, FLUSH_BYTES), "filling the flush buffer");
        require_cuda(cudaStreamCreate(&stream), "creating a stream");
        require_cuda(cudaEventCreate(&start), "creating an event");
        require_cuda(cudaEventCreate(&stop), "creating an event");
    }
    cudaGraphExec_t replay = capture(work, context, sets, stream);
    double samples[WARM_UPS + REPLAYS];
    for (size_t i = 0; i < RK_COUNT(samples); i++) {
        /* Flushing by reading leaves no dirty lines for the timed work to write back. */
        require_cuda(read_once(flush, FLUSH_BYTES, stream), "flushing L2");
        require_cuda(cudaEventRecord(start, stream), "recording an event");
        require_cuda(cudaGraphLaunch(replay, stream), "replaying the graph");
        require_cuda(cudaEventRecord(stop, stream), "recording an event");
        require_cuda(cudaEventSynchronize(stop), "running the graph");
        float elapsed_ms = 0;
        require_cuda(cudaEventElapsedTime(&elapsed_ms, start, stop), "reading the events");
        samples[i] = elapsed_ms * 1e3 / (double)sets;
    }
    cudaGraphExecDestroy(replay);
    return bench_quantile(samples + WARM_UPS, REPLAYS, 0.5);
}
