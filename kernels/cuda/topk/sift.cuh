/* The sift route, which saves the radix route from reading a long row again and again.
 *
 * A sample gives a bar, and one pass lists each chunk's entries that reach it. The radix kernels
 * then read a chunk's list instead of its keys, unless that list overflowed or the row's lists hold
 * fewer than k entries. */
#ifndef RK_CUDA_TOPK_SIFT_CUH
#define RK_CUDA_TOPK_SIFT_CUH

#include "kernels/cuda/topk/chunks.cuh"
#include "kernels/cuda/topk/guess.cuh"

namespace rk {

/* A row that is too short to sample keeps the bar 0, which every entry reaches. */
template <class Key>
__global__ void __launch_bounds__(RK_GUESS_THREADS)
    topk_guess(RK_PARAMETER rk_topk_job job, RK_PARAMETER rk_radix_job radix) {
    __shared__ uint4 sample[RK_GUESS_VECTORS];
    const Room room;
    const TopkRow<Key> row(job, blockIdx.x, room.window());
    const auto keys = Keys<Key>::row(row.keys(), (rk_u32)row.span.length);
    const rk_u32 samples = radix.sampled_vectors * keys.KEYS;
    const rk_u32 wanted = rk_samples_wanted((rk_u32)row.k, keys.count, samples);
    if (radix.sampled_vectors > keys.vectors() || wanted > samples)
        return;
    Guesser<Key> guess(room, keys, {job.io.order, keys.first}, job.prefer_larger,
                       radix.sampled_vectors, (Key *)sample);
    guess.count(wanted);
    const Bar<Key> bar = guess.exact_bar();
    if (threadIdx.x == 0)
        *(EntryOf<Key> *)radix.states[blockIdx.x].bar = bar.entry;
}

template <class Key>
__global__ void topk_sift(RK_PARAMETER rk_topk_job job, RK_PARAMETER rk_radix_job radix) {
    wait_for_earlier_kernels();
    TopkRow<Key> row(job, blockIdx.x);
    rk_radix_state &state = radix.states[blockIdx.x];
    const rk_u32 flip = tag_flip(job.prefer_larger);
    const EntryOf<Key> bar = *(const EntryOf<Key> *)state.bar;
    const Chunk chunk(row.span.length);
    auto *list = (EntryOf<Key> *)radix.lists + chunk.global_index(blockIdx.x) * radix.list_room;
    rk_u32 length = 0;
    chunk.for_each<64 / sizeof(WideRank<Key>)>(row.keys(), [&](rk_u64 index, Key key, bool inside) {
        EntryOf<Key> entry = make_entry(rank_of(job.io.order, key), (rk_u32)index ^ flip);
        bool passes = inside && entry >= bar;
        if (!__any_sync(ALL_LANES, passes))
            return;
        rk_u32 slot = count_before(length, passes);
        if (passes && slot < radix.list_room)
            list[slot] = entry;
    });
    if (lane() == 0) {
        radix.list_lengths[chunk.global_index(blockIdx.x)] = length;
        atomicAdd(&state.listed, length);
    }
}

/* Calls visit(index, rank, inside) as Chunk::for_each() does: on the chunk's list if that can be
 * trusted to hold its winners, and otherwise on all its keys. */
template <class Key, class Visit>
RK_DEVICE void for_each_candidate(const TopkRow<Key> &row, const rk_radix_job &radix, Visit visit) {
    Chunk chunk(row.span.length);
    rk_u32 length = radix.lists ? radix.list_lengths[chunk.global_index(row.row)] : ~0u;
    if (length > radix.list_room || radix.states[row.row].listed < row.k)
        return chunk.for_each(row.keys(), [&](rk_u64 index, Key key, bool inside) {
            visit(index, rank_of(row.job.io.order, key), inside);
        });
    chunk.begin = 0, chunk.end = length;
    chunk.for_each<4>(
        (const EntryOf<Key> *)radix.lists + chunk.global_index(row.row) * radix.list_room,
        [&](rk_u64, EntryOf<Key> entry, bool inside) {
            visit((rk_u32)entry ^ tag_flip(row.job.prefer_larger), entry_rank<Key>(entry), inside);
        });
}

} // namespace rk
#endif
