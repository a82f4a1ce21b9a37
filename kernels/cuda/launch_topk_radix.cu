/* Queueing the top-k route that serves any k and any length. */
#include "kernels/cuda/device/topk_radix.cuh"
#include "kernels/cuda/queue.h"

namespace rk {

template <class Key>
static void queue_steps(Queue &queue, const rk_cuda_topk_plan &plan, const rankd_topk_args &args,
                        const rk_topk_job &job) {
    auto *states = queue.at<rk_radix_state>(0);
    auto *tallies = queue.at<rk_tally>(plan.tallies_at);
    auto *ranks = queue.at<Key>(plan.ranks_at);
    auto *ordinals = queue.at<rk_u64>(plan.ordinals_at);
    Queue::Grid grid = {{blocks_for(job.io.rows.count, 1), plan.blocks}};

    queue.run([&] { return cudaMemsetAsync(queue.scratch, 0, plan.tallies_at, queue.stream); });
    for (int shift = 8 * sizeof(Key) - RK_DIGIT_BITS; shift >= 0; shift -= RK_DIGIT_BITS)
        queue.launch(topk_count_digit<Key>, grid, job, states, shift);
    queue.launch(topk_tally<Key>, grid, job, states, tallies);
    queue.launch(topk_collect<Key>, grid, job, states, tallies, ranks, ordinals);
    rankd_sort_args sort = rk_cuda_winners_sort(&args, plan.most, ranks, ordinals);
    queue.run([&] { return rk_cuda_launch_sort(&plan.sort, &sort, queue.scratch, queue.stream); });
    queue.launch(topk_write<Key>, grid, job, ordinals);
}

void queue_topk_radix(Queue &queue, const rk_cuda_topk_plan &plan, const rankd_topk_args &args,
                      const rk_topk_job &job) {
    with_key(job.io.key_bytes,
             [&](auto key) { queue_steps<decltype(key)>(queue, plan, args, job); });
}

} // namespace rk
