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
cudaError_t rk_cuda_load_topk(rankd_gpu *gpu);
/* Then loads the sampler, which may clear `wide_clusters`. */
cudaError_t rk_cuda_load_sample(rankd_gpu *gpu);

cudaError_t rk_cuda_launch_sort(const rk_cuda_sort_plan *plan, const rankd_sort_args *args,
                                char *scratch, cudaStream_t stream);
cudaError_t rk_cuda_launch_topk(const rk_cuda_topk_plan *plan, const rankd_topk_args *args,
                                char *scratch, cudaStream_t stream);
cudaError_t rk_cuda_launch_sample(const rk_cuda_sample_plan *plan, const rk_sample_job *job,
                                  uint64_t rows, cudaStream_t stream);
cudaError_t rk_cuda_launch_samples(const rk_cuda_sample_plan *plan, const rk_job_table *table,
                                   uint32_t rows, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
#endif
