/* The warp route: one warp takes each short row. Each lane sorts its few keys into a queue, and in
 * each of k rounds the best head of a queue wins. */
#ifndef RK_CUDA_TOPK_WARP_CUH
#define RK_CUDA_TOPK_WARP_CUH

#include "kernels/cuda/device/team.cuh"
#include "kernels/cuda/topk/row.cuh"

namespace rk {

template <class Key>
struct WarpTopk {
    using Entry = EntryOf<Key>;
    static constexpr rk_u32 LOADS = rk_u32{RK_WARP_LONGEST} / RK_WARP;

    Entry queues[LOADS][RK_WARP]; /* without their heads, and each ends with a 0 */
    Entry winners[RK_WARP];

    RK_DEVICE void run(const TopkRow<Key> &row) {
        if (row.k)
            select((rk_u32)row.k, fill_queue(row));
        __syncwarp(); /* the winners are written before they are read */
        row.write({winners, RK_WARP}, 0, lane(), RK_WARP);
        __syncwarp(); /* they are read before the next row's replace them */
    }

    /* Returns the head. */
    RK_DEVICE Entry fill_queue(const TopkRow<Key> &row) {
        const rk_u32 length = (rk_u32)row.span.length, loads = (length + RK_WARP - 1) / RK_WARP;
        const rk_u32 flip = tag_flip(row.job.prefer_larger);
        Key keys[LOADS] = {};
        each_of<LOADS, 2>(loads, [&](rk_u32 i) {
            if (i * RK_WARP + lane() < length)
                keys[i] = row.keys()[i * RK_WARP + lane()];
        });
        Entry sorted[LOADS + 1] = {};
        each_of<LOADS>(loads, [&](rk_u32 i) {
            const rk_u32 index = i * RK_WARP + lane();
            const Entry entry = make_entry(rank_of(row.job.io.order, keys[i]), index ^ flip);
            sorted[i] = index < length ? entry : 0;
            each_of<LOADS>(i, [&](rk_u32 earlier) {
                const Entry worse = lesser(sorted[earlier], sorted[i]);
                sorted[earlier] = greater(sorted[earlier], sorted[i]), sorted[i] = worse;
            });
        });
        each_of<LOADS, 2>(loads, [&](rk_u32 i) { queues[i][lane()] = sorted[i + 1]; });
        return sorted[0];
    }

    RK_DEVICE void select(rk_u32 k, Entry head) {
        const Entry *next = &queues[0][lane()];
#pragma unroll 2
        for (rk_u32 place = 0; place < k; place++) {
            const WideRank<Key> rank = (WideRank<Key>)(head >> 32);
            if (warp_max(warp_max(rank) == rank ? (rk_u32)head : 0) == (rk_u32)head) {
                winners[place] = head;
                head = *next;
                next += RK_WARP;
            }
        }
    }
};

template <class Key>
__global__ void topk_warp(RK_PARAMETER rk_topk_job job) {
    __shared__ WarpTopk<Key> warps[RK_WARPS];
    for (rk_u64 r = grid_thread() / RK_WARP; r < job.io.rows.count; r += grid_threads() / RK_WARP)
        warps[threadIdx.x / RK_WARP].run({job, r});
}

} // namespace rk
#endif
