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

/* In shared memory: a word from each warp, in each buffer. */
struct alignas(16) TeamWords {
    rk_u64 of[2][RK_WARPS];
};

/* Every thread of every block makes the same calls. A block has RK_THREADS. */
template <bool CLUSTER>
class TeamOf {
  public:
    static constexpr rk_u32 LARGEST = 16;

    rk_u32 turn = 0; /* the buffer to write before the next exchange */

    RK_DEVICE explicit TeamOf(TeamWords &words) : words(words) {}

    static RK_DEVICE rk_u32 size() {
        return CLUSTER ? gridDim.y : 1;
    }

    static RK_DEVICE rk_u32 rank() {
        return CLUSTER ? blockIdx.y : 0;
    }

    /* What each block has written to its shared memory, all can now read. */
    RK_DEVICE void exchange() {
        turn ^= 1;
        /* A cluster barrier's own fence covers global memory too, and takes half a microsecond. */
        if constexpr (CLUSTER)
            asm volatile("bar.warp.sync -1;"
                         "fence.release.sync_restrict::shared::cta.cluster;"
                         "barrier.cluster.arrive.relaxed.aligned;"
                         "barrier.cluster.wait.aligned;" ::
                             : "memory");
        else
            __syncthreads();
    }

    /* A block's shared memory must outlast the others' reads of it. */
    RK_DEVICE void leave() {
        if constexpr (CLUSTER)
            exchange();
    }

    /* A block's copy of a word of 4 or 8 bytes in shared memory, or 0 past the last block. */
    template <class T>
    static RK_DEVICE T of(rk_u32 block, const T &ours) {
        T theirs = CLUSTER || block ? 0 : ours;
#define RK_LOAD_FROM_BLOCK(type, constraint)                           \
    asm volatile("{ .reg .pred exists; .reg .u32 at;"                  \
                 "setp.lt.u32 exists, %2, %3;"                         \
                 "mapa.shared::cluster.u32 at, %1, %2;"                \
                 "@exists ld.shared::cluster." type " %0, [at]; }"     \
                 : constraint(theirs)                                  \
                 : "r"(shared_address(&ours)), "r"(block), "r"(size()) \
                 : "memory")
        if constexpr (CLUSTER && sizeof(T) == 4)
            RK_LOAD_FROM_BLOCK("u32", "+r");
        else if constexpr (CLUSTER)
            RK_LOAD_FROM_BLOCK("u64", "+l");
#undef RK_LOAD_FROM_BLOCK
        return theirs;
    }

    /* Calls use(copy) with every block's copy, and perhaps with some zeros. */
    template <class T, class Use>
    static RK_DEVICE void for_each_copy(const T &ours, Use use) {
        constexpr rk_u32 LOADS = CLUSTER ? 8 : 1;
#pragma unroll 1
        for (rk_u32 first = 0; first < size(); first += LOADS) {
            T copies[LOADS];
#pragma unroll
            for (rk_u32 i = 0; i < LOADS; i++)
                copies[i] = of(first + i, ours);
#pragma unroll
            for (rk_u32 i = 0; i < LOADS; i++)
                use(copies[i]);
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
            before += warp < rank() * RK_WARPS + threadIdx.x / RK_WARP ? word : 0;
            total += word;
        });
        return {warp_sum(before) + running - mine, warp_sum(total)};
    }

  private:
    TeamWords &words;

    /* Publishes the last lane's word. Then the lanes between them use(warp, word) for every warp.
     */
    template <class Use>
    RK_DEVICE void share(rk_u64 word, Use use) {
        rk_u64 *ours = words.of[turn];
        if (lane() == RK_WARP - 1)
            ours[threadIdx.x / RK_WARP] = word;
        exchange();
        constexpr rk_u32 LOADS = CLUSTER ? LARGEST * RK_WARPS / RK_WARP : 1;
        rk_u64 theirs[LOADS];
#pragma unroll
        for (rk_u32 i = 0; i < LOADS; i++)
            theirs[i] = of((i * RK_WARP + lane()) / RK_WARPS, ours[lane() % RK_WARPS]);
#pragma unroll
        for (rk_u32 i = 0; i < LOADS; i++)
            use(i * RK_WARP + lane(), theirs[i]);
    }
};

using Block = TeamOf<false>;
#if __CUDA_ARCH__ >= 900
using Team = TeamOf<true>; /* a launch without clusters has them of one block */
#else
using Team = Block;
#endif

} // namespace rk
#endif
