/* Timing work on the GPU: the median replay of a CUDA graph, each after flushing L2. */
#include "tests/bench/cuda/timing.h"

#include "proto/base/size.h"
#include "tests/bench/cuda/passes.h"
#include "tests/support/bench.h"

#include <stdio.h>
#include <stdlib.h>

/* torch_peer.py uses the same numbers. A slow call gets a graph to itself, since the graph's launch
 * is negligible beside it. Replays stop early once they have used their time budget. */
enum {
    FLUSH_BYTES = 256 << 20,
    FEWEST_SETS = 4,
    MOST_SETS = 32,
    SLOW_US = 2000,
    FEWEST_REPLAYS = 3,
    MOST_REPLAYS = 15,
    BUDGET_US = 20000,
};

static size_t replay_limit = MOST_REPLAYS;
static bool allows_overlap;
static void *flush;
static cudaStream_t stream;
static cudaEvent_t start, stop;

void require_cuda(cudaError_t result, const char *what) {
    if (result == cudaSuccess)
        return;
    (void)fprintf(stderr, "%s: %s\n", what, cudaGetErrorString(result));
    exit(EXIT_FAILURE);
}

size_t timing_sets(size_t input_bytes) {
    return rk_min(rk_max(FLUSH_BYTES / input_bytes, FEWEST_SETS), MOST_SETS);
}

static void prepare(void) {
    if (flush)
        return;
    require_cuda(cudaMalloc(&flush, FLUSH_BYTES), "allocating the flush buffer");
    require_cuda(cudaMemset(flush, 1, FLUSH_BYTES), "filling the flush buffer");
    require_cuda(cudaStreamCreate(&stream), "creating a stream");
    require_cuda(cudaEventCreate(&start), "creating an event");
    require_cuda(cudaEventCreate(&stop), "creating an event");
}

static void call_each(const timed_work *work, size_t sets) {
    for (size_t set = 0; set < sets; set++)
        work->call(work->context, set, stream);
}

/* The node that the stream being captured has reached. */
static cudaGraphNode_t latest_node(void) {
    enum cudaStreamCaptureStatus status;
    const cudaGraphNode_t *nodes;
    const cudaGraphEdgeData *edges;
    size_t count;
    require_cuda(cudaStreamGetCaptureInfo(stream, &status, NULL, NULL, &nodes, &edges, &count),
                 "capturing");
    return count ? nodes[0] : NULL;
}

/* Undoes programmatic dependent launch after `node`. */
static void keep_apart(cudaGraph_t graph, cudaGraphNode_t node) {
    cudaGraphNode_t next;
    cudaGraphEdgeData edge;
    size_t count = 1;
    require_cuda(cudaGraphNodeGetDependentNodes(node, &next, &edge, &count), "reading the graph");
    if (!count || edge.type != cudaGraphDependencyTypeProgrammatic)
        return;
    require_cuda(cudaGraphRemoveDependencies(graph, &node, &next, &edge, 1), "removing an edge");
    require_cuda(cudaGraphAddDependencies(graph, &node, &next, NULL, 1), "adding an edge");
}

static cudaGraphExec_t capture(const timed_work *work, size_t sets) {
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    require_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), "capturing");
    cudaGraphNode_t ends[MOST_SETS];
    for (size_t set = 0; set < sets; set++) {
        work->call(work->context, set, stream);
        ends[set] = latest_node();
    }
    require_cuda(cudaStreamEndCapture(stream, &graph), "capturing");
    for (size_t set = 0; work->apart && !allows_overlap && set + 1 < sets; set++)
        keep_apart(graph, ends[set]);
    require_cuda(cudaGraphInstantiate(&replay, graph, 0), "instantiating the graph");
    cudaGraphDestroy(graph);
    return replay;
}

/* Times one replay of the graph, or the calls themselves if the graph is NULL. */
static double once_us(const timed_work *work, size_t sets, cudaGraphExec_t replay) {
    /* Flushing by reading leaves no dirty lines for the timed work to write back. */
    require_cuda(read_once(flush, FLUSH_BYTES, stream), "flushing L2");
    require_cuda(cudaEventRecord(start, stream), "recording an event");
    if (replay)
        require_cuda(cudaGraphLaunch(replay, stream), "replaying the graph");
    else
        call_each(work, sets);
    require_cuda(cudaEventRecord(stop, stream), "recording an event");
    require_cuda(cudaEventSynchronize(stop), "running the timed work");
    float elapsed_ms = 0;
    require_cuda(cudaEventElapsedTime(&elapsed_ms, start, stop), "reading the events");
    return elapsed_ms * 1e3;
}

static double median_us(const timed_work *work, size_t most_replays) {
    prepare();
    double call_us = once_us(work, 1, NULL);
    if (call_us > SLOW_US) /* perhaps only because it loaded its kernels */
        call_us = once_us(work, 1, NULL);
    if (call_us > SLOW_US && most_replays == 1)
        return call_us;

    size_t sets = call_us > SLOW_US ? 1 : work->sets, count = 0;
    cudaGraphExec_t replay = work->waits ? NULL : capture(work, sets);
    double samples[MOST_REPLAYS], spent_us = once_us(work, sets, replay);
    while (count < most_replays && (count < FEWEST_REPLAYS || spent_us < BUDGET_US)) {
        samples[count] = once_us(work, sets, replay);
        spent_us += samples[count++];
    }
    if (replay)
        cudaGraphExecDestroy(replay);
    return bench_quantile(samples, count, 0.5) / (double)sets;
}

bool timing_limit_replays(size_t replays) {
    replay_limit = replays;
    return replays && replays <= MOST_REPLAYS;
}

void timing_allow_overlap(void) {
    allows_overlap = true;
}

double time_us(const timed_work *work) {
    return median_us(work, replay_limit);
}

double rough_time_us(const timed_work *work) {
    return median_us(work, 1);
}
