/* Queueing the sampler. */
#include "kernels/cuda/device/sample.cuh"
#include "kernels/cuda/queue.h"

using namespace rk;

static Queue::Grid grid_of(const rk_cuda_sample_plan &plan, uint64_t rows) {
    return {{blocks_for(rows, 1), plan.blocks},
            RK_THREADS,
            plan.tiling.quads * sizeof(float4),
            plan.blocks > 1};
}

cudaError_t rk_cuda_launch_sample(const rk_cuda_sample_plan *plan, const rk_sample_job *job,
                                  uint64_t rows, cudaStream_t stream) {
    Queue queue = {stream};
    for (rk_u64 first = 0; first < rows; first += blocks_for(rows - first, 1))
        queue.launch(plan->tiling.stages > 1 ? sample_rows<true> : sample_rows<false>,
                     grid_of(*plan, rows - first), plan->tiling, first, *job);
    return queue.error;
}

cudaError_t rk_cuda_launch_samples(const rk_cuda_sample_plan *plan, const rk_job_table *table,
                                   uint32_t rows, cudaStream_t stream) {
    Queue queue = {stream};
    queue.launch(plan->tiling.stages > 1 ? sample_jobs<true> : sample_jobs<false>,
                 grid_of(*plan, rows), plan->tiling, *table);
    return queue.error;
}

cudaError_t rk_cuda_load_sample(rankd_gpu *gpu) {
    Queue queue = {};
    size_t tile_bytes =
        rk_min(gpu->shared_bytes - RK_SAMPLE_FIXED_BYTES, RK_TILE_QUADS * sizeof(float4));
    for (const void *kernel : {(const void *)sample_rows<false>, (const void *)sample_rows<true>,
                               (const void *)sample_jobs<false>, (const void *)sample_jobs<true>}) {
        queue.set(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)tile_bytes);
        if (gpu->wide_clusters)
            gpu->wide_clusters = queue.allow_wide_clusters(kernel, RK_THREADS, tile_bytes);
    }
    return queue.error;
}
