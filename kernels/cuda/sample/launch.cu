/* Queueing the sampler. */
#include "kernels/cuda/queue.h"
#include "kernels/cuda/sample/plan.h"
#include "kernels/cuda/sample/sample.cuh"

#include <sys/mman.h>

using namespace rk;

static Queue::Grid grid_of(uint64_t teams, uint32_t blocks, size_t shared_bytes) {
    return {{blocks_for(teams, 1), blocks},
            RK_THREADS,
            shared_bytes,
            blocks > 1 ? Queue::CLUSTER_TO_A_ROW : Queue::PLAIN};
}

static Queue::Grid tiles_grid(const rk_cuda_sample_plan &plan, uint64_t teams) {
    return grid_of(teams, plan.blocks, rk_cuda_tile_bytes(plan.tiling.quads));
}

static Queue::Grid accepting_grid(const rk_cuda_sample_plan &plan, uint64_t rows) {
    return {blocks_for(rows, 1), RK_THREADS, 0, Queue::early_if(plan.starts_early)};
}

template <bool PLAIN>
static auto streaming_kernel(rk_u8 type) {
    return type == RK_LOGITS_F32   ? stream_rows<RK_LOGITS_F32, PLAIN>
           : type == RK_LOGITS_F16 ? stream_rows<RK_LOGITS_F16, PLAIN>
                                   : stream_rows<RK_LOGITS_BF16, PLAIN>;
}

static void queue_rows(Queue &queue, const rk_cuda_sample_plan &plan, rk_cuda_sample_steps steps,
                       const rk_sample_job &job, uint64_t rows) {
    const bool staged = plan.tiling.stages > 1, plain = rk_is_plain(&job);
    if (!steps.streams) {
        for (rk_u64 first = 0; first < rows; first += blocks_for(rows - first, 1))
            queue.launch(staged  ? sample_rows<true>
                         : plain ? sample_rows<false, true>
                                 : sample_rows<false>,
                         tiles_grid(plan, rows - first), plan.tiling, first, job);
        return;
    }
    const LeftOver left_over = {queue.at<rk_u32>(plan.stream.left_over_at), (rk_u32)rows};
    const rk_slicing slicing = rk_cuda_slicing(&plan, &job);
    queue.launch(plain ? streaming_kernel<true>(job.type) : streaming_kernel<false>(job.type),
                 grid_of(rows, plan.stream.blocks, rk_cuda_slice_bytes(slicing.chunks)), slicing,
                 left_over, job);
    if (steps.tiles) {
        Queue::Grid grid = tiles_grid(plan, plan.stream.teams);
        grid.starts_early = plan.starts_early;
        queue.launch(staged ? sample_left_over<true> : sample_left_over<false>, grid, plan.tiling,
                     left_over, job);
    }
}

static void queue_long_lists(Queue &queue, const rk_cuda_sample_plan &plan,
                             const rankd_sample_args &args, const rk_sample_job &job) {
    const rk_u64 rows = rk_cuda_sampled_rows(&args);
    int *ids = queue.at<int>(plan.ids_at);
    rankd_topk_args listing = rk_cuda_listing(&args, job.all_ranks, ids);
    queue.run(
        [&] { return rk_cuda_launch_topk(&plan.listing, &listing, queue.scratch, queue.stream); });
    queue.launch(sample_long_lists, {blocks_for(rows * job.top_n, RK_THREADS)}, job, rows, ids);
}

cudaError_t rk_cuda_launch_sample(const rk_cuda_sample_plan *plan, const rankd_sample_args *args,
                                  rk_array_set on_host, char *scratch, cudaStream_t stream) {
    Queue queue = {stream, scratch};
    const rk_u64 rows = rk_cuda_sampled_rows(args);
    rk_sample_job job = rk_cuda_sample_job(args, on_host);
    if (plan->ids_at) {
        job.all_ranks = queue.at<rk_u32>(plan->ranks_at);
        job.all_logprobs = queue.at<float>(plan->logprobs_at);
    }
    const rk_cuda_sample_steps steps =
        scratch ? rk_cuda_forecast(plan, args, on_host, &job) : rk_cuda_sample_steps{false, true};
    queue_rows(queue, *plan, steps, job, rows);
    for (rk_u64 first = 0; plan->verifies && first < rows; first += blocks_for(rows - first, 1))
        queue.launch(accept_rows, accepting_grid(*plan, rows - first), first, job);
    if (plan->ids_at)
        queue_long_lists(queue, *plan, *args, job);
    return queue.error;
}

cudaError_t rk_cuda_launch_samples(const rk_cuda_sample_plan *plan, const rk_job_table *table,
                                   uint32_t rows, cudaStream_t stream) {
    Queue queue = {stream};
    queue.launch(plan->tiling.stages > 1 ? sample_jobs<true> : sample_jobs<false>,
                 tiles_grid(*plan, rows), plan->tiling, *table);
    if (plan->verifies)
        queue.launch(accept_jobs, accepting_grid(*plan, rows), *table);
    return queue.error;
}

/* The current device's memory for marks, or NULL. A CUDA graph may write to it at any time, so it
 * is never freed. It is pinned anew if the device was reset. */
static uint8_t *pin_marks() {
    constexpr int MOST_DEVICES = 64;
    static void *const all = mmap(nullptr, MOST_DEVICES * RK_CUDA_MARK_BYTES,
                                  PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int device = 0;
    if (all == MAP_FAILED || cudaGetDevice(&device) || device >= MOST_DEVICES)
        return nullptr;
    uint8_t *marks = (uint8_t *)all + device * RK_CUDA_MARK_BYTES;
    auto is_pinned = [&] {
        cudaPointerAttributes found;
        return !cudaPointerGetAttributes(&found, marks) && found.devicePointer == marks &&
               found.type == cudaMemoryTypeHost;
    };
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed; /* the caller may be capturing */
    cudaThreadExchangeStreamCaptureMode(&mode);
    if (!is_pinned() && cudaHostRegister(marks, RK_CUDA_MARK_BYTES,
                                         cudaHostRegisterPortable | cudaHostRegisterMapped))
        cudaGetLastError(); /* clear it, or the caller's next check would report it */
    cudaThreadExchangeStreamCaptureMode(&mode);
    return is_pinned() ? marks : nullptr;
}

static void prepare(Queue &queue, const rankd_gpu *gpu, const void *kernel, size_t shared_bytes) {
    queue.set(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, (int)shared_bytes);
    /* By default a cluster's blocks are kept apart, which leaves some multiprocessors with more
     * than their share (f32 64 x 50257). */
    if (gpu->architecture >= RK_CUDA_FIRST_WITH_CLUSTERS)
        queue.set(kernel, cudaFuncAttributeClusterSchedulingPolicyPreference,
                  cudaClusterSchedulingPolicyLoadBalancing);
}

cudaError_t rk_cuda_load_sample(rankd_gpu *gpu) {
    Queue queue = {};
    gpu->marks = pin_marks();
    for (rk_logit_type type : {RK_LOGITS_F32, RK_LOGITS_F16, RK_LOGITS_BF16})
        for (auto kernel : {streaming_kernel<false>(type), streaming_kernel<true>(type)})
            prepare(queue, gpu, (const void *)kernel, rk_cuda_slice_bytes(RK_STREAM_CHUNKS));
    const size_t tile_bytes = rk_cuda_tile_bytes(rk_cuda_tile_room(gpu, 1));
    for (const void *kernel :
         {(const void *)sample_rows<false>, (const void *)sample_rows<false, true>,
          (const void *)sample_rows<true>, (const void *)sample_jobs<false>,
          (const void *)sample_jobs<true>, (const void *)sample_left_over<false>,
          (const void *)sample_left_over<true>}) {
        prepare(queue, gpu, kernel, tile_bytes);
        if (gpu->wide_clusters)
            gpu->wide_clusters = queue.allow_wide_clusters(kernel, RK_THREADS, tile_bytes);
    }
    return queue.error;
}
