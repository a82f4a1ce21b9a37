/* Queueing a top-k. The routes for a small k are here, and the others in their own files. */
#include "kernels/cuda/queue.h"
#include "kernels/cuda/topk/block.cuh"
#include "kernels/cuda/topk/warp.cuh"

using namespace rk;

template <class Key>
static auto cluster_kernel(bool deep) {
    return deep ? topk_cluster<Key, RK_SELECT_DEEP_VECTORS> : topk_cluster<Key, RK_SELECT_VECTORS>;
}

template <class Key>
static void queue_selection(Queue &queue, const rk_cuda_topk_plan &plan, const rk_topk_job &job) {
    const rk_selection &how = plan.selection;
    unsigned rows = blocks_for(job.io.rows.count, 1);
    Queue::Grid grid = {{rows, plan.blocks}, RK_SELECT_THREADS};
    switch (plan.route) {
    case RK_CUDA_TOPK_WARP:
        return queue.launch(topk_warp<Key>, {blocks_for(job.io.rows.count, RK_WARPS)}, job);
    case RK_CUDA_TOPK_STREAM:
        return queue.launch(topk_stream<Key>, grid, job, how);
    case RK_CUDA_TOPK_CLUSTER:
        grid.manner = Queue::CLUSTER_TO_A_ROW;
        return queue.launch(cluster_kernel<Key>(plan.deep), grid, job, how);
    default:
        EntryOf<Key> *shortlists = queue.at<EntryOf<Key>>(0);
        queue.launch(topk_split<Key>, grid, job, how, shortlists);
        queue.launch(topk_merge<Key>,
                     {rows, RK_SELECT_THREADS, 0, Queue::early_if(plan.starts_early)}, job, how,
                     shortlists, plan.blocks);
    }
}

rk_topk_job rk_cuda_topk_job(const rk_cuda_topk_plan *plan, const rankd_topk_args *args) {
    return {
        job_of(*args, args->smallest),
        plan->most,
        args->width,
        (const long long *)args->row_k,
        (long long *)args->out_counts,
        args->starts,
        args->lengths,
        RK_PAGING_OF(args),
        args->tie_break == RANKD_TIE_BREAK_PREFER_LARGER_INDEX,
        args->shape.offsets || args->row_k || args->starts || args->lengths,
    };
}

cudaError_t rk_cuda_launch_topk(const rk_cuda_topk_plan *plan, const rankd_topk_args *args,
                                char *scratch, cudaStream_t stream) {
    if (!args->shape.rows)
        return cudaSuccess;
    rk_topk_job job = rk_cuda_topk_job(plan, args);
    Queue queue = {stream, scratch};
    if (plan->route >= RK_CUDA_TOPK_SIFT)
        queue_radix_topk(queue, *plan, *args, job);
    else if (plan->route >= RK_CUDA_TOPK_BLOCK)
        queue_cut_topk(queue, *plan, args->dtype, job);
    else
        with_key(job.io.key_bytes,
                 [&](auto key) { queue_selection<decltype(key)>(queue, *plan, job); });
    return queue.error;
}

cudaError_t rk_cuda_launch_topks(const rk_cuda_topk_plan *plan, uint32_t key_bytes,
                                 const rk_job_table *table, uint32_t rows, cudaStream_t stream) {
    Queue queue = {stream};
    Queue::Grid grid = {{rows, plan->blocks},
                        RK_SELECT_THREADS,
                        0,
                        plan->blocks > 1 ? Queue::CLUSTER_TO_A_ROW : Queue::PLAIN};
    with_key(key_bytes, [&](auto key) {
        using Key = decltype(key);
        queue.launch(plan->blocks > 1 ? topk_cluster_jobs<Key> : topk_stream_jobs<Key>, grid,
                     *table, plan->selection);
    });
    return queue.error;
}

template <class Key>
static void load(Queue &queue, rankd_gpu *gpu) {
    cudaFuncAttributes loaded = {};
    for (const void *kernel : {(const void *)topk_warp<Key>, (const void *)topk_stream<Key>,
                               (const void *)topk_stream_jobs<Key>, (const void *)topk_split<Key>,
                               (const void *)topk_merge<Key>})
        queue.run([&] { return cudaFuncGetAttributes(&loaded, kernel); });
    gpu->architecture = loaded.ptxVersion;
    if (gpu->architecture < RK_CUDA_FIRST_WITH_CLUSTERS) {
        gpu->wide_clusters = false;
        return;
    }
    for (const void *kernel :
         {(const void *)cluster_kernel<Key>(false), (const void *)cluster_kernel<Key>(true),
          (const void *)topk_cluster_jobs<Key>})
        gpu->wide_clusters &= queue.allow_wide_clusters(kernel, RK_SELECT_THREADS, 0);
}

cudaError_t rk_cuda_load_topk(rankd_gpu *gpu) {
    Queue queue = {};
    gpu->wide_clusters = true;
    for (uint32_t key_bytes : {1, 2, 4, 8})
        with_key(key_bytes, [&](auto key) { load<decltype(key)>(queue, gpu); });
    return queue.error;
}
