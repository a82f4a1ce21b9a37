/* Queueing the top-k routes sift and radix. */
#include "kernels/cuda/queue.h"
#include "kernels/cuda/topk/radix.cuh"

using namespace rk;

template <class Key>
static void queue_radix(Queue &queue, const rk_cuda_topk_plan &plan, const rankd_topk_args &args,
                        const rk_topk_job &job) {
    const bool sifts = plan.route == RK_CUDA_TOPK_SIFT;
    const rk_radix_job radix = {
        queue.at<rk_radix_state>(0),
        queue.at<rk_tally>(plan.radix.tallies_at),
        queue.at<void>(plan.radix.ranks_at),
        queue.at<rk_u64>(plan.radix.ordinals_at),
        sifts ? queue.at<void>(plan.radix.lists_at) : nullptr,
        queue.at<rk_u32>(plan.radix.list_lengths_at),
        plan.radix.list_room,
        plan.radix.sampled_vectors,
    };
    const unsigned rows = blocks_for(job.io.rows.count, 1);
    const Queue::Grid grid = {
        {rows, plan.blocks}, RK_THREADS, 0, Queue::early_if(plan.starts_early)};

    queue.run(
        [&] { return cudaMemsetAsync(queue.scratch, 0, plan.radix.tallies_at, queue.stream); });
    if (sifts) {
        queue.launch(topk_guess<Key>, {rows, RK_GUESS_THREADS, rk_cut_bins_end(RK_GUESS_THREADS)},
                     job, radix);
        queue.launch(topk_sift<Key>, grid, job, radix);
    }
    for (int shift = 8 * sizeof(Key) - RK_DIGIT_BITS; shift >= 0; shift -= RK_DIGIT_BITS)
        queue.launch(topk_count_digit<Key>, grid, job, radix, shift);
    queue.launch(topk_tally<Key>, grid, job, radix);
    queue.launch(topk_collect<Key>, grid, job, radix);
    rankd_sort_args sort = rk_cuda_winners_sort(&args, plan.most, radix.ranks, radix.ordinals);
    queue.run(
        [&] { return rk_cuda_launch_sort(&plan.radix.sort, &sort, queue.scratch, queue.stream); });
    queue.launch(topk_write<Key>, grid, job, radix);
}

void rk::queue_radix_topk(Queue &queue, const rk_cuda_topk_plan &plan, const rankd_topk_args &args,
                          const rk_topk_job &job) {
    with_key(job.io.key_bytes,
             [&](auto key) { queue_radix<decltype(key)>(queue, plan, args, job); });
}
