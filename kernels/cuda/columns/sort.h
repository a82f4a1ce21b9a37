/* Sorting a table's rows on a GPU. */
#ifndef RK_CUDA_COLUMNS_SORT_H
#define RK_CUDA_COLUMNS_SORT_H

#include "kernels/cuda/cuda_kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Lets a launch of many rounds show its progress, and be stopped between two of them. */
typedef struct rk_cuda_checkpoint {
    bool (*may_go_on)(void *context);
    void *context;
} rk_cuda_checkpoint;

/* As rk_cuda_companion_plan() and rk_cuda_companion_launch(). The launch waits for the stream after
 * each round. If the checkpoint stops it, it returns RANKD_CANCELLED and leaves `error` alone. */
rankd_status rk_cuda_sort_columns_plan(const rankd_gpu *gpu, rk_opcode code, const rk_args *args,
                                       rankd_plan *plan, rankd_error *error);
rankd_status rk_cuda_sort_columns_launch(const rankd_plan *plan, const rk_args *args, char *scratch,
                                         rk_outcome *outcome, struct CUstream_st *stream,
                                         rk_cuda_checkpoint checkpoint, rankd_error *error);

#ifdef __cplusplus
}
#endif
#endif
