/* Queueing a sort, and the kernels of its routes other than passes. */
#include "kernels/cuda/queue.h"
#include "kernels/cuda/sort/block.cuh"
#include "kernels/cuda/sort/dense.cuh"
#include "kernels/cuda/sort/split.cuh"
#include "kernels/cuda/sort/table.cuh"

#include <cooperative_groups.h>

using namespace rk;

/* A barrier for the whole grid, which must be one cluster or a cooperative launch. */
struct Meet {
    bool as_cluster;

    __device__ void operator()() const {
#if __CUDA_ARCH__ >= 900
        if (as_cluster)
            return cooperative_groups::this_cluster().sync();
#endif
        cooperative_groups::this_grid().sync();
    }
};

template <class Key>
static void queue_sort(Queue &queue, const rk_cuda_sort_plan &plan, const rk_sort_job &job) {
    if (plan.warp_blocks)
        queue.launch(sort_by_warp<Key>, {plan.warp_blocks, RK_WARP}, job);
    if (job.lengths && job.rows.offsets) {
        queue.run(
            [&] { return cudaMemsetAsync(job.lengths, 0, sizeof *job.lengths, queue.stream); });
        queue.launch(sort_list_segments, {blocks_for(job.rows.count, RK_THREADS)}, job,
                     (rk_u64)(Key)~0ULL);
    }
    Queue::Manner early = Queue::early_if(plan.starts_early && job.lengths);
    if constexpr (sizeof(Key) >= 4)
        if (job.table)
            queue.launch(sort_table<Key>, {1, TABLE_THREADS, 0, early}, job);
    const Queue::Grid grid = {plan.split_blocks, RK_SPLIT_THREADS, 0, early};
    for (rk_u32 level = 0; level < rk_min(plan.separate_levels, job.levels); level++) {
        queue.launch(sort_count<Key>, grid, job, level);
        queue.launch(sort_scan, {RK_DIGITS / 4, RK_SPLIT_THREADS, 0, early}, job, level);
        queue.launch(sort_scatter<Key>, grid, job, level);
    }
    if (job.levels > plan.separate_levels) {
        const bool as_cluster = plan.route == RK_CUDA_SORT_CLUSTER;
        const Queue::Manner manner = as_cluster ? Queue::ONE_CLUSTER : Queue::COOPERATIVE;
        queue.launch(sort_levels<Key, Meet>, {plan.joint_blocks, RK_SPLIT_THREADS, 0, manner}, job,
                     plan.separate_levels, Meet{as_cluster});
    }
    if constexpr (sizeof(Key) * 8 > RK_DENSE_BITS)
        if (job.dense_keys)
            queue.launch(sort_dense<Key>,
                         {plan.dense_blocks, RK_DENSE_THREADS, RK_DENSE_BYTES, early}, job);
    if (plan.block_blocks)
        queue.launch(sort_by_block<Key>, {plan.block_blocks, RK_BLOCK_SORT_THREADS, 0, early}, job);
}

cudaError_t rk_cuda_launch_sort(const rk_cuda_sort_plan *plan, const rankd_sort_args *args,
                                char *scratch, cudaStream_t stream) {
    Queue queue = {stream, scratch};
    if (plan->route >= RK_CUDA_SORT_PASSES) {
        queue_passes(queue, *plan, *args);
        return queue.error;
    }
    rk_sort_job job = rk_cuda_sort_job(plan, args, scratch);
    with_key(rankd_dtype_bytes(args->dtype),
             [&](auto key) { queue_sort<decltype(key)>(queue, *plan, job); });
    return queue.error;
}

cudaError_t rk_cuda_load_sort(rankd_gpu *gpu) {
    Queue queue = {};
    load_passes(queue, gpu);
    if (rk_cuda_sorts_densely(gpu))
        for (const void *kernel :
             {(const void *)sort_dense<rk_u32>, (const void *)sort_dense<rk_u64>})
            queue.set(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, RK_DENSE_BYTES);
    for (uint32_t key_bytes = 1; key_bytes <= 8 && gpu->wide_clusters; key_bytes *= 2)
        with_key(key_bytes, [&](auto key) {
            gpu->wide_clusters = queue.allow_wide_clusters(
                (const void *)sort_levels<decltype(key), Meet>, RK_SPLIT_THREADS, 0);
        });
    return queue.error;
}

/* Turns indices within a piece of a row into indices within the whole row. */
template <class Index>
static __global__ void shift_indices(Index *indices, rk_u64 count, Index amount) {
    for (rk_u64 i = grid_thread(); i < count; i += grid_threads())
        indices[i] += amount;
}

int rk_cuda_shift_indices(void *indices, uint32_t index_bytes, uint64_t count, uint64_t amount,
                          cudaStream_t stream) {
    Queue queue = {stream};
    Queue::Grid grid = {blocks_for(count, RK_THREADS)};
    if (index_bytes == sizeof(rk_u32))
        queue.launch(shift_indices<rk_u32>, grid, (rk_u32 *)indices, count, (rk_u32)amount);
    else
        queue.launch(shift_indices<rk_u64>, grid, (rk_u64 *)indices, count, amount);
    return queue.error;
}
