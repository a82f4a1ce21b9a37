/* What a library of peers gives bench_cuda_kernels, which loads it with --peer. */
#ifndef RK_BENCH_PEER_H
#define RK_BENCH_PEER_H

#include <cuda_runtime_api.h>
#include <rankd_types.h>

#ifdef __cplusplus
extern "C" {
#endif

/* An ascending sort, or the k largest, of each row. Every array is on the GPU. */
typedef struct peer_job {
    rankd_dtype dtype;
    int rows, longest, count; /* `count` is of all the keys */
    const int64_t *offsets;   /* rows + 1 of them */
    bool ragged;              /* or else every row has the longest's length */
    const int32_t *lengths;   /* attention: of the keys that count, at the start of each row */
    bool padded;              /* attention: whether any of those is less than `longest` */
    int k, width;             /* an output has `width` items a row */
    const void *keys;
    const int32_t *places; /* sort: each key's place in its row, or NULL for keys alone */
    void *out_keys;        /* NULL for indices alone */
    int32_t *out_places;
} peer_job;

typedef enum peer_task {
    PEER_SORT,
    PEER_SORTED_TOPK,
    PEER_UNSORTED_TOPK,
    PEER_INDICES,         /* attention: unsorted indices alone, padded with -1 */
    PEER_SORTED_ATTENTION /* the same rows, with keys and indices in order */
} peer_task;

/* The width of the outputs for a way that `rounds_width`. */
enum { PEER_WIDTH_MULTIPLE = 8 };

/* As in CUB, a call with NULL for `scratch` only sets `bytes`. The scratch starts zeroed. Returns
 * cudaErrorNotSupported for a job that it cannot serve. */
typedef cudaError_t peer_call(const peer_job *job, void *scratch, size_t *bytes,
                              cudaStream_t stream);

/* One way of one library to do a task. The fastest way with a right answer stands for `subject`. */
typedef struct peer_way {
    const char *subject, *route;
    peer_task task;
    peer_call *call;
    bool waits;        /* for its stream, so that it is timed without a graph */
    bool rounds_width; /* it needs each row of the outputs to be aligned */
} peer_way;

/* Ends with a zeroed entry. */
__attribute__((visibility("default"))) const peer_way *peer_ways(void);

#ifdef __cplusplus
}
#endif
#endif
