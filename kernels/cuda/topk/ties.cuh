/* Finding the winners of a short row whose k-th best key is one of many equal ones.
 *
 * If two keys of a crowded crossing are equal, they most likely have that value. The block marks
 * the keys that beat it and those that equal it in a bitmap. The bitmap is in the order of the
 * indices, so one prefix sum both checks the guess and breaks the ties. */
#ifndef RK_CUDA_TOPK_TIES_CUH
#define RK_CUDA_TOPK_TIES_CUH

#include "kernels/cuda/topk/narrow.cuh"

namespace rk {

/* Every thread of a block makes the same calls. */
template <class Key>
class TieBreaker {
  public:
    /* The narrower's keys are a whole row, and have been counted. */
    RK_DEVICE TieBreaker(Room room, const Narrower<Key> &narrower, bool prefer_larger)
        : narrower(narrower), bitmap(room.bins()), skew(KeyVector<Key>::KEYS - narrower.keys.head),
          prefer_larger(prefer_larger) {}

    /* Returns whether it has put the winners' indices in the k slots. The bins are lost either way,
     * and a barrier must follow. `held` has the whole row. */
    template <class Held>
    RK_DEVICE bool place(const Held &held, const ScoreBins &by_score, rk_u32 k,
                         rk_u32 *slots) const {
        const auto [tied, other] = two_of_crossing(held, by_score);
        if (tied != other || !narrower.scorer.is_exact_at(tied))
            return false;
        mark(held, tied);

        /* Both counts fit in one word, as a word of the bitmap has them. */
        const uint4 words = ((const uint4 *)bitmap)[threadIdx.x];
        const rk_u64 better_marks = halves(words, 0x7632), tied_marks = halves(words, 0x5410);
        const Prefix sums = narrower.prefix(__popcll(better_marks) << HALF | __popcll(tied_marks));
        const rk_u32 better = (rk_u32)sums.total >> HALF, ties = (rk_u16)sums.total;
        if (better > k || better + ties < k)
            return false;

        const rk_u32 losers_first = prefer_larger ? better + ties - k : 0;
        write(better_marks, (int)((rk_u32)sums.before >> HALF), slots, (int)better);
        write(tied_marks, (rk_u16)sums.before - (int)losers_first, slots + better,
              (int)(k - better));
        return true;
    }

  private:
    /* A word of the bitmap is for 16 keys. Its upper half marks those that are better, and its
     * lower half those that tie. */
    static constexpr rk_u32 HALF = 16, KEYS_EACH = RK_CUT_BINS_EACH * HALF;
    static_assert(RK_CUT_HELD_KEYS < KEYS_EACH, "the bins have room for the bitmap");
    static_assert((RK_CUT_THREADS + 1) * RK_CUT_HELD_KEYS < 1 << HALF, "a count fits in a half");

    const Narrower<Key> &narrower;
    rk_u32 *const bitmap;
    const rk_u32 skew; /* from an index to its place in the bitmap, where vectors are aligned */
    const bool prefer_larger;

    static RK_DEVICE rk_u64 halves(uint4 words, rk_u32 which) {
        return (rk_u64)__byte_perm(words.z, words.w, which) << 32 |
               __byte_perm(words.x, words.y, which);
    }

    /* From the first and the last thread that hold one. It empties the bins. */
    template <class Held>
    RK_DEVICE float2 two_of_crossing(const Held &held, const ScoreBins &by_score) const {
        constexpr rk_u32 NONE = ~0u; /* a NaN, which equals no score */
        rk_u32 found = NONE;
        held.for_each_score(narrower.scorer, [&](const auto &scores, rk_u32) {
#pragma unroll
            for (float score : scores)
                if (by_score.of(score) == narrower.crossing.bin)
                    found = __float_as_uint(score);
        });
        const rk_u64 bid = (rk_u64)(threadIdx.x + 1) << 32 | found;
        const auto bids = narrower.range_of_block(found == NONE ? Limits<rk_u64>{~0ULL, NONE}
                                                                : Limits<rk_u64>{bid, bid});
        return {__uint_as_float((rk_u32)bids.least), __uint_as_float((rk_u32)bids.greatest)};
    }

    template <class Held>
    RK_DEVICE void mark(const Held &held, float tied) const {
        held.for_each_score(narrower.scorer, [&](const auto &scores, rk_u32 at) {
            constexpr rk_u32 COUNT = sizeof scores / sizeof *scores;
            rk_u32 marks = 0;
            each_of<COUNT>(COUNT, [&](rk_u32 i) {
                if (scores[i] == tied)
                    marks |= 1u << i;
                if (narrower.scorer.rises() ? !(scores[i] <= tied) : scores[i] < tied)
                    marks |= 1u << (HALF + i);
            });
            atomicOr(&bitmap[(at + skew) / HALF], marks << (at + skew) % HALF);
        });
        __syncthreads(); /* the keys are marked */
    }

    /* This thread's marked keys go to the slots from `slot` on, as far as those are in [0, end). */
    RK_DEVICE void write(rk_u64 marks, int slot, rk_u32 *slots, int end) const {
        const rk_u32 first = threadIdx.x * KEYS_EACH - skew;
        if (slot + __popcll(marks) <= 0)
            return;
#pragma unroll 1
        for (; marks && slot < end; marks &= marks - 1, slot++)
            if (slot >= 0)
                slots[slot] = first + __ffsll((long long)marks) - 1;
    }
};

} // namespace rk
#endif
