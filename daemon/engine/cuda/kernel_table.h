/* The CUDA engine's table of kernels. */
#ifndef RK_CUDA_KERNEL_TABLE_H
#define RK_CUDA_KERNEL_TABLE_H

#include "kernels/cuda/columns/sort.h"
#include "kernels/cuda/cuda_kernels.h"

/* A planned job, with all that a kernel may need to queue it. */
typedef struct rk_cuda_work {
    const rankd_plan *plan;
    rk_opcode code;
    const rk_args *args;
    char *scratch;
    struct CUstream_st *stream;
    rk_outcome *outcome;           /* pinned; a kernel that counts or can find a fault writes it */
    rk_array_set on_host;          /* as in rk_cuda_sharer */
    rk_cuda_checkpoint checkpoint; /* for a kernel that may block */
} rk_cuda_work;

/* How the engine runs one operation. Both functions need the GPU to be current. */
typedef struct rk_cuda_kernel {
    rankd_status (*plan)(const rankd_gpu *gpu, rk_opcode code, const rk_args *args,
                         rankd_plan *plan, rankd_error *error);
    rankd_status (*launch)(const rk_cuda_work *work, rankd_error *error);
    /* As rk_cuda_share_key(). NULL if jobs never share a launch. */
    uint64_t (*share_key)(const rankd_plan *plan, rk_opcode code, const rk_args *args);
    /* Whether long_row.c can do a row that is too long for a GPU's memory. NULL if it never can. */
    bool (*cuts_rows)(const rk_args *args);
    bool may_block;     /* the launch waits for the stream, and may compile a kernel */
    bool overlaps_pcie; /* it is slow enough to gain from running while another piece is copied */
} rk_cuda_kernel;

/* NULL if this build has no GPU kernel for the operation. */
const rk_cuda_kernel *rk_cuda_kernel_of(rk_opcode code);

#endif
