/* The companions' GPU kernels, as the daemon calls them. */
#ifndef RK_CUDA_COMPANIONS_H
#define RK_CUDA_COMPANIONS_H

#include "kernels/cuda/cuda_kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

/* X(CODE, name) for each operation that is served here, by a function queue_##name(). The CUDA
 * engine's table of kernels takes its rows from this. Those that wait for their stream are in
 * records.h and columns/sort.h. */
#define RK_CUDA_COMPANION_TABLE(X)  \
    X(COPY, copy)                   \
    X(MERGE, merge)                 \
    X(SEARCH, search)               \
    X(GROUP, group)                 \
    X(SELECT, select)               \
    X(REDUCE, reduce)               \
    X(SCAN, scan)                   \
    X(HISTOGRAM, histogram)         \
    X(GATHER, gather)               \
    X(GATHER_COLUMN, gather_column) \
    X(REDUCE_COLUMN, reduce_column)

/* As rk_cuda_plan() and rk_cuda_launch(), both while the GPU is current. Kernels that count, or can
 * find a fault, write the `outcome`, which is pinned. */
rankd_status rk_cuda_companion_plan(const rankd_gpu *gpu, rk_opcode code, const rk_args *args,
                                    rankd_plan *plan, rankd_error *error);
rankd_status rk_cuda_companion_launch(const rankd_plan *plan, rk_opcode code, const rk_args *args,
                                      void *scratch, rk_outcome *outcome,
                                      struct CUstream_st *stream, rankd_error *error);

#ifdef __cplusplus
}
#endif
#endif
