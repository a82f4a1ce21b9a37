/* Ranks that a block holds in registers to give each a place, and the ways of counting them. */
#ifndef RK_CUDA_ITEMS_CUH
#define RK_CUDA_ITEMS_CUH

#include "kernels/cuda/device/team.cuh"

namespace rk {

template <class Rank>
RK_DEVICE rk_u32 digit_of(Rank rank, rk_u32 shift) {
    return (rk_u32)(rank >> shift) % RK_DIGITS;
}

/* An atomic addition in shared memory with no branch around it. Returns what was there, or else
 * `otherwise`. */
RK_DEVICE rk_u32 add_if(bool wanted, rk_u32 *word, rk_u32 amount, rk_u32 otherwise = 0) {
    asm volatile("{ .reg .pred wanted; setp.ne.u32 wanted, %1, 0;"
                 "@wanted atom.shared.add.u32 %0, [%2], %3; }"
                 : "+r"(otherwise)
                 : "r"((rk_u32)wanted), "r"(shared_address(word)), "r"(amount)
                 : "memory");
    return otherwise;
}

/* Counts the warp's digits in lane order. Returns how many of this lane's came before it. */
RK_DEVICE rk_u32 count_in_order(rk_u16 *counts, rk_u32 digit) {
    rk_u32 peers = ALL_LANES;
#pragma unroll
    for (rk_u32 bit = 1; bit < RK_DIGITS; bit *= 2)
        peers &= lanes_agreeing(digit & bit);
    rk_u32 before = counts[digit], earlier = __popc(peers & lanes_before());
    __syncwarp(); /* all have read the counts */
    if (!earlier)
        counts[digit] = (rk_u16)(before + __popc(peers));
    __syncwarp(); /* for the next call */
    return before + earlier;
}

/* Turns each warp's count of this thread's digit into the place of its first. Returns the end. */
template <rk_u32 WARPS>
RK_DEVICE rk_u32 place_warps(rk_u16 (&counts)[WARPS][RK_DIGITS], rk_u32 place) {
#pragma unroll
    for (rk_u32 warp = 0; warp < WARPS; warp++) {
        rk_u32 count = counts[warp][threadIdx.x];
        counts[warp][threadIdx.x] = (rk_u16)place;
        place += count;
    }
    return place;
}

/* Each warp has a run of the keys, dealt to its lanes in turn. A test for every key would cost more
 * than most steps do. So warps past the keys sit a step out, and the last run is filled up with
 * spare items, which the steps keep out of the way. */
template <class RankType, rk_u32 BLOCK_THREADS, rk_u32 MOST>
struct Items {
    using Rank = RankType;
    static constexpr rk_u32 THREADS = BLOCK_THREADS, CAPACITY = MOST;
    static constexpr rk_u32 ITEMS = CAPACITY / THREADS, RUN = ITEMS * RK_WARP;

    const rk_u32 count;
    rk_u32 start = warp() * RUN + lane();
    Rank ranks[ITEMS] = {};
    rk_u32 places[ITEMS] = {};

    RK_DEVICE explicit Items(rk_u32 count) : count(count) {}

    RK_DEVICE rk_u32 position(rk_u32 item) const {
        return start + item * RK_WARP;
    }

    RK_DEVICE bool has_run() const {
        return warp() * RUN < count;
    }

    RK_DEVICE bool has_whole_run() const {
        return (warp() + 1) * RUN <= count;
    }

    RK_DEVICE rk_u32 spares() const {
        return (CAPACITY - count) % RUN;
    }

    /* In the one warp that has spares. */
    RK_DEVICE rk_u32 own_spares() const {
        return (spares() + lane()) / RK_WARP;
    }

    template <class Use>
    RK_DEVICE void each(Use use) {
        forget(start);
        if (has_run()) {
#pragma unroll
            for (rk_u32 item = 0; item < ITEMS; item++) {
                forget(ranks[item]);
                use(item);
            }
        }
    }

    template <class T>
    RK_DEVICE void set_spares(T (&items)[ITEMS], T value) {
        if (!has_whole_run()) {
            const int left = keys_left();
            each([&](rk_u32 i) { items[i] = (int)(i * RK_WARP) < left ? items[i] : value; });
        }
    }

    /* From this thread's first on. */
    RK_DEVICE int keys_left() const {
        int left = (int)(count - start);
        forget(left);
        return left;
    }
};

} // namespace rk
#endif
