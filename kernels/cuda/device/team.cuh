/* The blocks that work on one row: a cluster from sm_90 on, or a single block.
 *
 * They talk by exchanges. Each block writes its own shared memory, all meet at a barrier, and each
 * reads everyone's. So all learn the same, and take the same branches whatever happens to the
 * input. Exchanges alternate between two buffers, which makes that one barrier enough. */
#ifndef RK_CUDA_TEAM_CUH
#define RK_CUDA_TEAM_CUH

#include "kernels/cuda/device/rows.cuh"

namespace rk {

/* These two give their result in every lane. */
RK_DEVICE rk_u64 warp_sum(rk_u64 value) {
    rk_u64 sum = 0;
#pragma unroll
    for (rk_u32 shift = 0; shift < 64; shift += 24)
        sum += (rk_u64)__reduce_add_sync(ALL_LANES, (rk_u32)(value >> shift) & 0xffffff) << shift;
    return sum;
}

RK_DEVICE rk_u64 warp_max(rk_u64 value) {
    rk_u32 high = __reduce_max_sync(ALL_LANES, (rk_u32)(value >> 32));
    return (rk_u64)high << 32 |
           __reduce_max_sync(ALL_LANES, value >> 32 == high ? (rk_u32)value : 0);
}

/* The sum over this lane and those before it. */
template <class T>
RK_DEVICE T warp_running_sum(T value) {
#pragma unroll
    for (rk_u32 step = 1; step < RK_WARP; step *= 2) {
        T earlier = __shfl_up_sync(ALL_LANES, value, step);
        value += lane() >= step ? earlier : 0;
    }
    return value;
}

struct Prefix {
    rk_u64 before, total;
};

/* Every thread of every block makes the same calls. A block has RK_THREADS. */
class Team {
  public:
    static constexpr rk_u32 LARGEST = 16;

    /* In shared memory: a word from each warp. */
    struct Words {
        rk_u64 of[2][RK_WARPS];
    };

    const rk_u32 size, rank;
    rk_u32 turn = 0; /* the buffer to write before the next exchange */

    RK_DEVICE Team(Words &words, rk_u32 size, rk_u32 rank) : size(size), rank(rank), words(words) {}

    /* What each block has written to its shared memory, all can now read. */
    RK_DEVICE void exchange() {
        turn ^= 1;
        if (size == 1)
            return __syncthreads();
#if __CUDA_ARCH__ >= 900
        /* The barrier's own fence covers global memory too, and takes half a microsecond. */
        asm volatile("fence.release.sync_restrict::shared::cta.cluster;"
                     "barrier.cluster.arrive.relaxed;"
                     "barrier.cluster.wait;" ::
                         : "memory");
#endif
    }

    /* A block's shared memory must outlast the others' reads of it. */
    RK_DEVICE void leave() {
        if (size > 1)
            exchange();
    }

    /* Block `block`'s copy of something in shared memory. */
    template <class T>
    RK_DEVICE const T &of(rk_u32 block, const T &ours) const {
#if __CUDA_ARCH__ >= 900
        if (size > 1)
            return *(const T *)__cluster_map_shared_rank(&ours, block);
#endif
        return ours;
    }

    /* Calls use(copy) with every block's copy, loading several at a time. */
    template <class T, class Use>
    RK_DEVICE void for_each_copy(const T &ours, Use use) const {
        constexpr rk_u32 LOADS = 8;
#pragma unroll 1
        for (rk_u32 first = 0; first < size; first += LOADS) {
            T copies[LOADS];
#pragma unroll
            for (rk_u32 i = 0; i < LOADS; i++)
                copies[i] = first + i < size ? of(first + i, ours) : T{};
#pragma unroll
            for (rk_u32 i = 0; i < LOADS; i++)
                use(copies[i]); /* zero past the last block */
        }
    }

    RK_DEVICE rk_u64 sum(rk_u64 mine) {
        rk_u64 total = 0;
        share(warp_sum(mine), [&](rk_u32, rk_u64 word) { total += word; });
        return warp_sum(total);
    }

    RK_DEVICE rk_u64 max(rk_u64 mine) {
        rk_u64 most = 0;
        share(warp_max(mine), [&](rk_u32, rk_u64 word) { most = greater(most, word); });
        return warp_max(most);
    }

    RK_DEVICE rk_u64 min(rk_u64 mine) {
        return ~max(~mine);
    }

    /* In the order of blocks, and then of threads. */
    RK_DEVICE Prefix prefix(rk_u64 mine) {
        rk_u64 running = warp_running_sum(mine), before = 0, total = 0;
        share(running, [&](rk_u32 warp, rk_u64 word) {
            before += warp < rank * RK_WARPS + threadIdx.x / RK_WARP ? word : 0;
            total += word;
        });
        return {warp_sum(before) + running - mine, warp_sum(total)};
    }

  private:
    Words &words;

    /* Publishes the last lane's word. Then the lanes between them use(warp, word) for every warp.
     */
    template <class Use>
    RK_DEVICE void share(rk_u64 word, Use use) {
        rk_u64 *ours = words.of[turn];
        if (lane() == RK_WARP - 1)
            ours[threadIdx.x / RK_WARP] = word;
        exchange();
#pragma unroll
        for (rk_u32 first = 0; first < LARGEST * RK_WARPS; first += RK_WARP) {
            rk_u32 warp = first + lane();
            if (first < size * RK_WARPS)
                use(warp, warp < size * RK_WARPS ? of(warp / RK_WARPS, ours[warp % RK_WARPS]) : 0);
        }
    }
};

} // namespace rk
#endif
