/* Reductions and scans over a warp, a block and a team. A team is the blocks that work on one row:
 * a cluster from sm_90 on, or a single block.
 *
 * A team's blocks communicate by exchanges. Each block writes its own shared memory, all meet at a
 * barrier, and each then reads every block's. So all blocks learn the same values, and take the
 * same branches even if the input changes. Exchanges alternate between two buffers, which is why
 * one barrier is enough. */
#ifndef RK_CUDA_TEAM_CUH
#define RK_CUDA_TEAM_CUH

#include "kernels/cuda/device/rows.cuh"

namespace rk {

/* These give their result in every lane. */
RK_DEVICE rk_u32 warp_sum(rk_u32 value) {
    return __reduce_add_sync(ALL_LANES, value);
}

RK_DEVICE rk_u32 warp_max(rk_u32 value) {
    return __reduce_max_sync(ALL_LANES, value);
}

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

/* An inclusive prefix sum over the lanes that are a multiple of `stride` apart. The stride is a
 * power of two. */
template <class T>
RK_DEVICE T warp_running_sum(T value, rk_u32 stride = 1) {
#pragma unroll
    for (rk_u32 step = stride; step < RK_WARP; step *= 2) {
        T earlier = __shfl_up_sync(ALL_LANES, value, step);
        value += lane() >= step ? earlier : 0;
    }
    return value;
}

/* The mask of the lanes that agree with this one on whether `bit` is zero. */
RK_DEVICE rk_u32 lanes_agreeing(rk_u32 bit) {
    rk_u32 lanes;
    asm volatile("{ .reg .pred set; setp.ne.u32 set, %1, 0;"
                 "vote.sync.ballot.b32 %0, set, -1;"
                 "@!set not.b32 %0, %0; }"
                 : "=r"(lanes)
                 : "r"(bit));
    return lanes;
}

/* These two are exclusive prefix sums over the block. Every thread calls them, and they contain a
 * barrier. The first takes each warp's `total` from its last lane. */
template <class T, rk_u32 WARPS>
RK_DEVICE T sum_of_earlier_warps(T (&totals)[WARPS], T total) {
    if constexpr (WARPS == 1)
        return 0;
    if (lane() == RK_WARP - 1)
        totals[warp()] = total;
    __syncthreads();
    return warp_sum(lane() < warp() ? totals[lane()] : 0);
}

template <class T, rk_u32 WARPS>
RK_DEVICE T sum_of_earlier_threads(T (&totals)[WARPS], T value) {
    T running = warp_running_sum(value);
    return sum_of_earlier_warps(totals, running) + running - value;
}

struct Nothing {
    RK_DEVICE void operator()() const {}
};

template <class Step>
constexpr bool IS_NOTHING = false;
template <>
constexpr bool IS_NOTHING<Nothing> = true;

struct Prefix {
    rk_u64 before, total;
};

/* Every thread of every block makes the same calls. A block has RK_THREADS threads. */
template <bool CLUSTER>
class TeamOf {
  public:
    static constexpr rk_u32 LARGEST = CLUSTER ? 16 : 1;

    /* In shared memory: a word from each warp in each buffer, and then room to copy a cluster's. */
    using Words = rk_u64[(CLUSTER ? 2 + LARGEST : 2) * RK_WARPS];

    rk_u32 turn = 0; /* the buffer to write before the next exchange */

    RK_DEVICE explicit TeamOf(Words &words) : words(words) {}

    static RK_DEVICE rk_u32 size() {
        return CLUSTER ? gridDim.y : 1;
    }

    static RK_DEVICE rk_u32 rank() {
        return CLUSTER ? blockIdx.y : 0;
    }

    /* After this, every block can read what the others have written to their shared memory. */
    RK_DEVICE void exchange() {
        turn ^= 1;
        meet();
    }

    static RK_DEVICE void meet() {
        /* The default fence of a cluster barrier covers global memory too, and takes half a
         * microsecond. This one covers shared memory alone. */
        if constexpr (CLUSTER)
            asm volatile("bar.warp.sync -1;"
                         "fence.release.sync_restrict::shared::cta.cluster;"
                         "barrier.cluster.arrive.relaxed.aligned;"
                         "barrier.cluster.wait.aligned;" ::
                             : "memory");
        else
            __syncthreads();
    }

    /* The two halves of a barrier, arriving and waiting. It orders no writes. */
    static RK_DEVICE void announce() {
        if constexpr (CLUSTER)
            asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
    }

    static RK_DEVICE void await_all() {
        if constexpr (CLUSTER)
            asm volatile("barrier.cluster.wait;" ::: "memory");
    }

    /* Call this before the kernel returns, since other blocks may still be reading this one's
     * shared memory. A fence would wait for the outputs to be written. */
    static RK_DEVICE void leave() {
        announce();
        await_all();
    }

    /* Reads block `block`'s copy of the shared variable `ours`, which has 4 or 8 bytes. The team
     * must have that block. */
    template <class T>
    static RK_DEVICE T in_block(rk_u32 block, const T &ours) {
        T theirs;
        if constexpr (CLUSTER) {
            rk_u32 at;
            asm volatile("mapa.shared::cluster.u32 %0, %1, %2;"
                         : "=r"(at)
                         : "r"(shared_address(&ours)), "r"(block));
            if constexpr (sizeof(T) == 4)
                asm volatile("ld.shared::cluster.u32 %0, [%1];"
                             : "=r"(theirs)
                             : "r"(at)
                             : "memory");
            else
                asm volatile("ld.shared::cluster.u64 %0, [%1];"
                             : "=l"(theirs)
                             : "r"(at)
                             : "memory");
        } else {
            theirs = ours;
        }
        return theirs;
    }

    /* The same, but 0 if the team has no such block. */
    template <class T>
    static RK_DEVICE T of(rk_u32 block, const T &ours) {
        const T theirs = in_block(block < size() ? block : rank(), ours);
        return block < size() ? theirs : 0;
    }

    /* The maximum of all blocks' copies of `ours`. Each block starts with the next one's, so that
     * they do not all read the same block at once. */
    static RK_DEVICE rk_u32 greatest_copy(const rk_u32 &ours) {
        constexpr rk_u32 LOADS = CLUSTER ? LARGEST / 2 : 1;
        rk_u32 most = ours;
#pragma unroll 1
        for (rk_u32 first = 1; first < size(); first += LOADS) {
            rk_u32 copies[LOADS] = {};
#pragma unroll
            for (rk_u32 i = 0; i < LOADS; i++) {
                const rk_u32 block = rank() + first + i;
                if (first + i < size())
                    copies[i] = in_block(lesser(block, block - size()), ours);
            }
#pragma unroll
            for (rk_u32 copy : copies)
                most = greater(most, copy);
        }
        return most;
    }

    /* Lane b gets block b's copy of `ours`, or 0. It must directly follow an exchange. */
    RK_DEVICE rk_u32 copy_in_lane(const rk_u32 &ours) {
        if (is_small())
            return of(lane(), ours);
        rk_u64 *copies = words + 2 * RK_WARPS;
        if (threadIdx.x < RK_WARP)
            copies[lane()] = of(lane(), ours);
        __syncthreads(); /* the copies are written before they are read */
        return (rk_u32)copies[lane()];
    }

    /* A word from each warp of the team, spread over the lanes, and zeros. */
    struct WarpWords {
        rk_u64 words[CLUSTER ? LARGEST * RK_WARPS / RK_WARP : 1];
    };

    /* Each warp gives the `word` of its last lane, and gets those of all. */
    template <class Read>
    RK_DEVICE WarpWords from_every_warp(rk_u64 word, Read also_read) {
        WarpWords all = {};
        rk_u32 count = 0;
        share(
            word, [&](rk_u32, rk_u64 theirs) { all.words[count++] = theirs; }, also_read);
        return all;
    }

    RK_DEVICE rk_u64 sum(rk_u64 mine) {
        rk_u64 total = 0;
        share(warp_sum(mine), [&](rk_u32, rk_u64 word) { total += word; });
        return warp_sum(total);
    }

    /* The maximum over the team. It calls also_read() after the exchange, so that the caller can
     * read more from the other blocks. In a cluster, a barrier follows that call. */
    template <class Read = Nothing>
    RK_DEVICE rk_u64 max(rk_u64 mine, Read also_read = {}) {
        rk_u64 most = 0;
        share(
            warp_max(mine), [&](rk_u32, rk_u64 word) { most = greater(most, word); }, also_read);
        return warp_max(most);
    }

    RK_DEVICE rk_u64 min(rk_u64 mine) {
        return ~max(~mine);
    }

    /* An exclusive prefix sum over the team, in the order of blocks and then of threads. */
    RK_DEVICE Prefix prefix(rk_u64 mine) {
        rk_u64 running = warp_running_sum(mine), before = 0, total = 0;
        share(running, [&](rk_u32 warp, rk_u64 word) {
            before += warp < rank() * RK_WARPS + threadIdx.x / RK_WARP ? word : 0;
            total += word;
        });
        return {warp_sum(before) + running - mine, warp_sum(total)};
    }

  private:
    Words &words;

    /* Whether the team has no more warps than a warp has lanes. */
    static RK_DEVICE bool is_small() {
        return size() * RK_WARPS <= RK_WARP;
    }

    /* The thread's number. Hiding it keeps the addresses of one exchange from taking registers
     * until the next. */
    static RK_DEVICE rk_u32 own_number() {
        rk_u32 thread = threadIdx.x;
        forget(thread);
        return thread;
    }

    /* Each warp publishes the `word` of its last lane. Then each warp calls use(warp, word) once
     * for every warp of the team, with the calls spread over its lanes. */
    template <class Use, class Read = Nothing>
    RK_DEVICE void share(rk_u64 word, Use use, Read also_read = {}) {
        const rk_u32 thread = own_number(), lane = thread % RK_WARP;
        rk_u64 *ours = words + turn * RK_WARPS;
        if (lane == RK_WARP - 1)
            ours[thread / RK_WARP] = word;
        exchange();
        also_read();
        if (is_small()) {
            use(lane, of(lane / RK_WARPS, ours[lane % RK_WARPS]));
            if (!IS_NOTHING<Read> && size() > 1)
                __syncthreads(); /* what also_read() copied, before it is used */
            return;
        }
        /* Remote reads are slow, so in a larger team each word is fetched only once. */
        rk_u64 *copies = words + 2 * RK_WARPS;
        if (thread < LARGEST * RK_WARPS)
            copies[thread] = of(thread / RK_WARPS, ours[thread % RK_WARPS]);
        __syncthreads(); /* the copies are written before they are read */
#pragma unroll
        for (rk_u32 first = 0; first < LARGEST * RK_WARPS; first += RK_WARP)
            use(first + lane, copies[first + lane]);
    }
};

using Block = TeamOf<false>;
#if __CUDA_ARCH__ >= 900
using Team = TeamOf<true>; /* in a launch without clusters, each cluster is one block */
#else
using Team = Block;
#endif

} // namespace rk
#endif
