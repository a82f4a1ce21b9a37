/* Queueing a plan's kernels: the C face of the CUDA C++ files. */
#ifndef RK_CUDA_LAUNCH_H
#define RK_CUDA_LAUNCH_H

#include "kernels/cuda/plan.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Loads the kernels of small top-k requests onto the current device, and fills in `architecture`
 * and `wide_clusters`. */
cudaError_t rk_cuda_load(rankd_gpu *gpu);

cudaError_t rk_cuda_launch_sort(const rk_cuda_sort_plan *plan, const rankd_sort_args *args,
                                char *scratch, cudaStream_t stream);
cudaError_t rk_cuda_launch_topk(const rk_cuda_topk_plan *plan, const rankd_topk_args *args,
                                char *scratch, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
#endif
