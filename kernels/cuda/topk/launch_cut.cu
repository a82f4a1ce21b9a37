/* Queueing the top-k routes block and sieve. */
#include "kernels/cuda/queue.h"
#include "kernels/cuda/topk/sieve.cuh"

using namespace rk;

namespace {

struct Kernels {
    void (*block)(rk_topk_job, rk_cutting), (*sieve)(rk_topk_job, rk_cutting);
    unsigned most_threads;
};

template <class Key, rk_u64 KNOWN>
constexpr Kernels KERNELS = {topk_block<Key, KNOWN>, topk_sieve<Key, KNOWN>, MOST_CUT_THREADS<Key>};

/* Attention's two types have kernels of their own. */
Kernels kernels_for(rankd_dtype dtype) {
    if (dtype == RANKD_F32)
        return KERNELS<rk_u32, F32_INFINITY>;
    if (dtype == RANKD_BF16)
        return KERNELS<rk_u16, BF16_INFINITY>;
    switch (rankd_dtype_bytes(dtype)) {
    case 1:
        return KERNELS<rk_u8, 0>;
    case 2:
        return KERNELS<rk_u16, ANY_TYPE>;
    case 4:
        return KERNELS<rk_u32, 0>;
    default:
        return KERNELS<rk_u64, ANY_TYPE>;
    }
}

} // namespace

void rk::queue_cut_topk(Queue &queue, const rk_cuda_topk_plan &plan, rankd_dtype dtype,
                        const rk_topk_job &job) {
    const Kernels kernels = kernels_for(dtype);
    const unsigned rows = blocks_for(job.io.rows.count, 1);
    const unsigned layers =
        plan.route == RK_CUDA_TOPK_BLOCK ? blocks_for(job.io.rows.count, rows) : plan.blocks;
    const Queue::Grid grid = {{rows, layers},
                              plan.threads,
                              plan.cutting.shared_bytes,
                              plan.blocks > 1 ? Queue::CLUSTER_TO_A_ROW : Queue::PLAIN,
                              plan.starts_early};
    queue.launch(plan.route == RK_CUDA_TOPK_BLOCK ? kernels.block : kernels.sieve, grid, job,
                 plan.cutting);
}

cudaError_t rk_cuda_load_sieve(rankd_gpu *gpu) {
    Queue queue = {};
    for (rankd_dtype dtype : {RANKD_F32, RANKD_BF16, RANKD_U8, RANKD_U16, RANKD_U32, RANKD_U64}) {
        const Kernels kernels = kernels_for(dtype);
        for (auto kernel : {kernels.block, kernels.sieve})
            queue.set((const void *)kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                      gpu->shared_bytes);
        if (gpu->wide_clusters)
            gpu->wide_clusters = queue.allow_wide_clusters((const void *)kernels.sieve,
                                                           kernels.most_threads, gpu->shared_bytes);
    }
    return queue.error;
}
