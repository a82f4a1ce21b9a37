/* The GPU kernels as the daemon and the tests call them: sort, top-k and sampling, by any route. */
#ifndef RK_CUDA_KERNELS_H
#define RK_CUDA_KERNELS_H

#include "proto/ops/operation.h"

#include <rankd_kernels.h>

#ifdef __cplusplus
extern "C" {
#endif

/* All that planning knows of a GPU, so that a test can describe one that is not there. */
struct rankd_gpu {
    int architecture; /* what the loaded kernels were compiled for: 80, 90, ... */
    int multiprocessors;
    int shared_bytes;   /* the most shared memory that a block can have */
    bool wide_clusters; /* whether a cluster may have 16 blocks, twice the portable size */
    /* RK_CUDA_MARK_BYTES of pinned memory for the sampler's forecasts, or NULL. It outlives this.
     */
    uint8_t *marks;
};

/* The names of an operation's routes, forced fallbacks among them. Ends with NULL. */
const char *const *rk_cuda_routes(rk_opcode code);

/* Plans bounded arguments by the best route, or by `route` if that is not NULL. Returns
 * RANKD_UNSUPPORTED if the named route cannot serve them on this GPU. */
rankd_status rk_cuda_plan(const rankd_gpu *gpu, rk_opcode code, const rk_args *args,
                          const char *route, rankd_plan *plan, rankd_error *error);

/* Queues the work on `stream`. Inputs that change meanwhile may spoil the answer, but no access
 * goes out of bounds, and nothing that was in the scratch beforehand reaches an output. */
rankd_status rk_cuda_launch(const rankd_plan *plan, rk_opcode code, const rk_args *args,
                            void *scratch, struct CUstream_st *stream, rankd_error *error);

/* Adds `amount` to each of `count` indices of 4 or 8 bytes. Returns a cudaError_t. */
int rk_cuda_shift_indices(void *indices, uint32_t index_bytes, uint64_t count, uint64_t amount,
                          struct CUstream_st *stream);

/* Several small jobs in one launch. */

enum { RK_CUDA_MOST_SHARERS = 64, RK_CUDA_SHARING_TABLE_BYTES = 65536 };

typedef struct rk_cuda_sharer {
    const rankd_plan *plan;
    const rk_args *args;
    /* Bit i is set if the host can read array i now. Its values may then be passed in the launch
     * itself, which saves the kernel a read over PCIe. */
    rk_array_set on_host;
} rk_cuda_sharer;

/* Jobs may share a launch if this gives them the same key. It gives 0 for a job that cannot share,
 * such as one that needs scratch. */
uint64_t rk_cuda_share_key(const rankd_plan *plan, rk_opcode code, const rk_args *args);

/* As rk_cuda_launch(), for one or more such jobs. `table` is pinned host memory with any contents,
 * and is in use until the stream has passed the launch. */
rankd_status rk_cuda_launch_shared(const rankd_gpu *gpu, rk_opcode code,
                                   const rk_cuda_sharer *sharers, size_t count, void *table,
                                   struct CUstream_st *stream, rankd_error *error);

#ifdef __cplusplus
}
#endif
#endif
