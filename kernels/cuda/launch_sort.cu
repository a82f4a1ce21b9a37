/* Queueing a sort. */
#include "kernels/cuda/cub_sort.h"
#include "kernels/cuda/device/sort_block.cuh"
#include "kernels/cuda/device/sort_keys.cuh"
#include "kernels/cuda/device/sort_pairs.cuh"
#include "proto/shape.h"

#include <type_traits>

using namespace rk;

template <class T>
static Buffers<T> buffers_at(const Queue &queue, const uint64_t (&offsets)[2]) {
    return {queue.at<T>(offsets[0]), queue.at<T>(offsets[1])};
}

template <class Key>
static void queue_block(Queue &queue, const rk_job &job) {
    auto threads = rk_round_up(rk_ceil_div(job.rows.longest, RK_BLOCK_SORT_ITEMS), RK_WARP);
    Queue::Grid grid = {blocks_for(job.rows.count, 1), (unsigned)threads,
                        job.rows.longest * sizeof(EntryOf<Key>)};
    queue.launch(sort_block<Key>, grid, job);
}

template <class Key>
static void queue_keys(Queue &queue, const rk_cuda_sort_plan &plan, const rk_job &job) {
    constexpr int BITS = 8 * sizeof(Key);
    Buffers<Key> ranks = buffers_at<Key>(queue, plan.labels_at);
    auto *tallies = queue.at<rk_tally>(plan.tallies_at);
    Queue::Grid grid = {{1, plan.blocks}};

    queue.launch(sort_rank_keys<Key>, grid, job, ranks.current, tallies);
    bool ranks_are_keys = !job.order.infinity && !job.order.flip;
    if (ranks_are_keys && plan.count >= rk_cuda_tuned.direct_sort_keys) {
        if (BITS > RK_DIGIT_BITS)
            cub_sort(queue, plan, ranks, BITS - RK_DIGIT_BITS);
        return cub_sort_top_digit(queue, plan, ranks.current, (Key *)job.out_keys);
    }
    cub_sort(queue, plan, ranks, BITS);
    /* The sort has overwritten all of the spare buffer, so nothing stale is left in it. */
    if (job.order.infinity)
        queue.launch(sort_place_originals<Key>, grid, job, ranks.current, tallies, ranks.spare);
    queue.launch(sort_write_keys<Key>, grid, job, ranks.current, ranks.spare);
}

/* Returns where `input` can be read while `output` is written. */
static const void *preserve(Queue &queue, const void *input, const void *output, uint64_t copy_at,
                            uint64_t bytes) {
    if (!output || output != input)
        return input;
    void *copy = queue.at<void>(copy_at);
    queue.run([&] { return cudaMemcpyAsync(copy, input, bytes, cudaMemcpyDefault, queue.stream); });
    return copy;
}

template <class Key, class Item>
static void queue_pairs(Queue &queue, const rk_cuda_sort_plan &plan, rk_job job, uint64_t span) {
    using Label = std::conditional_t<(sizeof(Key) > sizeof(Item)), Key, Item>;
    constexpr int ITEMS_PER_THREAD = 4;
    Buffers<Label> labels = buffers_at<Label>(queue, plan.labels_at);
    Buffers<Item> items = buffers_at<Item>(queue, plan.items_at);
    Queue::Grid grid = {blocks_for(plan.count, RK_THREADS * ITEMS_PER_THREAD)};

    job.keys = preserve(queue, job.keys, job.out_keys, plan.keys_at, span * sizeof(Key));
    job.values =
        preserve(queue, job.values, job.out_values, plan.values_at, span * job.value_bytes);
    queue.launch(sort_label_by_rank<Key, Label, Item>, grid, job, plan.count, labels.current,
                 items.current);
    cub_sort(queue, plan, labels, items, 8 * sizeof(Key));
    if (plan.row_bits) {
        queue.launch(sort_label_by_row<Label, Item>, grid, job.rows, plan.count, labels.current,
                     items.current);
        cub_sort(queue, plan, labels, items, plan.row_bits);
    }
    queue.launch(plan.row_bits ? sort_write_rows<Key, Label, Item>
                               : sort_write_array<Key, Label, Item>,
                 grid, job, plan.count, labels.current, items.current);
}

cudaError_t rk_cuda_launch_sort(const rk_cuda_sort_plan *plan, const rankd_sort_args *args,
                                char *scratch, cudaStream_t stream) {
    if (!plan->count)
        return cudaSuccess;
    rk_job job = job_of(*args, args->descending);
    Queue queue = {stream, scratch};
    with_key(job.key_bytes, [&](auto key) {
        using Key = decltype(key);
        switch (plan->route) {
        case RK_CUDA_SORT_BLOCK:
            return queue_block<Key>(queue, job);
        case RK_CUDA_SORT_KEYS:
            return queue_keys<Key>(queue, *plan, job);
        case RK_CUDA_SORT_PAIRS:
            return queue_pairs<Key, rk_u32>(queue, *plan, job, rk_shape_span(&args->shape));
        default:
            return queue_pairs<Key, rk_u64>(queue, *plan, job, rk_shape_span(&args->shape));
        }
    });
    return queue.error;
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
