/* Narrowing down where the n-th best of some keys lies, by counting them into bins.
 *
 * The bin that holds the n-th best is the crossing. For ordinary keys one count by score, from
 * registers, leaves few keys in it. If it is crowded, the range becomes that of its keys, and they
 * are counted again from memory, by the bits of their scores. Once scores no longer tell those keys
 * apart, they are counted by index if they are equal, and otherwise by entry. */
#ifndef RK_CUDA_NARROW_CUH
#define RK_CUDA_NARROW_CUH

#include "kernels/cuda/device/team.cuh"
#include "kernels/cuda/topk/bins.cuh"

namespace rk {

RK_DEVICE unsigned __int128 warp_max(unsigned __int128 value) {
    const rk_u64 high = warp_max((rk_u64)(value >> 64));
    return (unsigned __int128)high << 64 | warp_max(value >> 64 == high ? (rk_u64)value : 0);
}

/* The dynamic shared memory. It begins with a few words for the block's steps, the row's window and
 * the bins. */
class Room {
  public:
    static constexpr rk_u32 WINDOW_AT = RK_CUT_BINS_AT - sizeof(rk_window);

    RK_DEVICE Room() {
        extern __shared__ uint4 topk_room[];
        base = (char *)&in_register(*topk_room);
    }

    template <class T>
    RK_DEVICE T *at(rk_u32 bytes) const {
        return (T *)(base + bytes);
    }

    RK_DEVICE rk_window *window() const {
        return at<rk_window>(WINDOW_AT);
    }

    RK_DEVICE rk_u32 *bins() const {
        return at<rk_u32>(RK_CUT_BINS_AT);
    }

    /* A barrier must follow. */
    RK_DEVICE void empty_bins() const {
        ((uint4 *)bins())[threadIdx.x] = {};
    }

  private:
    char *base;
};

struct Crossing {
    rk_u32 bin, before, through; /* the keys in better bins, without and with its own */
};

/* Every thread of a block makes the same calls. The block's size is a power of two. `wanted` is
 * from 1 to the number of keys. After a count, each bin holds the number of keys before it. */
template <class Key>
class Narrower {
  public:
    using Entry = EntryOf<Key>;

    struct Shared {
        Entry least[RK_WARP], greatest[RK_WARP];
        rk_u32 sums[RK_WARP];
        Crossing crossing;
    };

    const Keys<Key> keys;
    const Scorer<Key> scorer;
    Crossing crossing;
    bool is_crowded; /* whether a bin up to the crossing may have more than most_ties() keys */

    RK_DEVICE Narrower(Room room, const Keys<Key> &keys, const Scorer<Key> &scorer,
                       bool prefer_larger)
        : keys(keys), scorer(scorer), room(room), shared(*room.at<Shared>(0)),
          prefer_larger(prefer_larger) {}

    static RK_DEVICE rk_u32 most_ties() {
        return lesser<rk_u32>(blockDim.x, RK_CUT_TIES);
    }

    RK_DEVICE Entry entry_at(rk_u32 at) const {
        return make_entry(rank_of(scorer.order, keys.first[at]),
                          keys.index(at) ^ tag_flip(prefer_larger));
    }

    /* Returns bins for the range of the finite scores, and empties them. If few keys are wanted,
     * the range ends at the worst of the threads' best scores, which gives narrower bins. */
    template <class Held>
    RK_DEVICE ScoreBins likely_bins(const Held &held, rk_u32 wanted) const {
        Limits<float> mine = held.finite_range(scorer);
        if (wanted <= 2 * lesser(blockDim.x, keys.vectors()) && 4 * wanted <= keys.count &&
            mine.least <= mine.greatest)
            mine.least = mine.greatest = scorer.rises() ? mine.greatest : mine.least;
        const auto all =
            range_of_block(Limits<rk_u32>{ordered(mine.least), ordered(mine.greatest)});
        return {{unordered(all.least), unordered(all.greatest)}, scorer.rises()};
    }

    /* Counts the keys of `source` into the empty bins, and finds the crossing. */
    template <class Source, class Bins>
    RK_DEVICE void count(const Source &source, const Bins &by, rk_u32 wanted) {
        for_each_bin(source, by, [&](const auto &bins, rk_u32) {
#pragma unroll
            for (rk_u32 bin : bins) /* the hardware merges a warp's increments of one bin */
                atomicAdd(&room.bins()[bin], 1);
        });
        __syncthreads(); /* the keys are counted */
        find_crossing(wanted);
    }

    /* Goes on from a count with `by_score` until is_narrow(crossing), and calls finish(bins). */
    template <class IsNarrow, class Finish>
    RK_DEVICE void narrow(const ScoreBins &by_score, rk_u32 wanted, rk_u32 row_length,
                          IsNarrow is_narrow, Finish finish) {
        /* 1. By merit. */
        Limits<rk_u32> merits = crossing_merits(by_score);
#pragma unroll 1
        for (rk_u32 round = 0; round < MERIT_ROUNDS && merits.least != merits.greatest; round++) {
            const MeritBins by_merit = merit_bins(merits);
            count(keys, by_merit, wanted);
            if (is_narrow(crossing))
                return finish(by_merit);
            merits = crossing_merits(by_merit);
        }

        /* 2. By index. */
        if (scorer.is_exact()) {
            const TieBins<Key> by_index(merits.greatest, scorer.rises(), keys, row_length,
                                        prefer_larger);
            count(keys, by_index, wanted);
            if (is_narrow(crossing))
                return finish(by_index);
        }

        /* 3. By entry. */
        __syncthreads(); /* the warps' merits are read before their entries replace them */
        Limits<Entry> entries = entries_in(merit_bins(merits), 1);
#pragma unroll 1
        for (rk_u32 round = 1;; round++) {
            const IntegerBins<Entry> by_entry(entries);
            count(keys, by_entry, wanted);
            if (is_narrow(crossing) || round == ENTRY_ROUNDS)
                return finish(by_entry);
            entries = entries_in(by_entry, crossing.bin);
        }
    }

    /* The block calls use(bins, at) until it has seen every key, as in Keys::for_each_score(). */
    template <class Source, class Bins, class Use>
    RK_DEVICE void for_each_bin(const Source &source, const Bins &by, Use use) const {
        source.for_each_score(scorer, [&](const auto &scores, rk_u32 at) {
            constexpr rk_u32 COUNT = sizeof scores / sizeof *scores;
            rk_u32 bins[COUNT];
            each_of<COUNT>(COUNT, [&](rk_u32 i) { bins[i] = by.of(scores[i], at + i); });
            use(bins, at);
        });
    }

    template <class Use>
    RK_DEVICE void for_each_bin(const Keys<Key> &, const IntegerBins<Entry> &by, Use use) const {
#pragma unroll 1
        for (rk_u32 at = threadIdx.x; at < keys.count; at += blockDim.x) {
            const rk_u32 bins[] = {bin_at(by, at)};
            use(bins, at);
        }
    }

    /* The range of the entries in one bin. It empties the bins. */
    template <class Bins>
    RK_DEVICE Limits<Entry> entries_in(const Bins &by, rk_u32 bin) const {
        Limits<Entry> mine = {~(Entry)0, 0};
#pragma unroll 1
        for (rk_u32 at = threadIdx.x; at < keys.count; at += blockDim.x)
            if (bin_at(by, at) == bin)
                mine = {lesser(mine.least, entry_at(at)), greater(mine.greatest, entry_at(at))};
        return range_of_block(mine);
    }

    /* Joins the threads' ranges, and empties the bins. */
    template <class T>
    RK_DEVICE Limits<T> range_of_block(Limits<T> mine) const {
        T *const least = (T *)shared.least, *const greatest = (T *)shared.greatest;
        mine = {~warp_max(~mine.least), warp_max(mine.greatest)};
        if (lane() == 0)
            least[warp()] = mine.least, greatest[warp()] = mine.greatest;
        room.empty_bins();
        __syncthreads(); /* the warps' ranges are written, and the bins are empty */
        const rk_u32 source = lane() & (blockDim.x / RK_WARP - 1);
        return {~warp_max(~least[source]), warp_max(greatest[source])};
    }

    /* An exclusive prefix sum over the block. It contains a barrier. */
    RK_DEVICE Prefix prefix(rk_u32 mine) const {
        const rk_u32 before = sum_of_earlier_threads(shared.sums, mine);
        return {before, warp_sum(lane() < blockDim.x / RK_WARP ? shared.sums[lane()] : 0)};
    }

  private:
    /* A round gains at least 6 of the 32 or 96 bits, unless the keys keep changing. */
    static constexpr rk_u32 MERIT_ROUNDS = 6, ENTRY_ROUNDS = 16;

    const Room room;
    Shared &shared;
    const bool prefer_larger;

    template <class Bins>
    RK_DEVICE rk_u32 bin_at(const Bins &by, rk_u32 at) const {
        return by.of(scorer.score(keys.first[at]), at);
    }

    RK_DEVICE rk_u32 bin_at(const IntegerBins<Entry> &by, rk_u32 at) const {
        return by.of(entry_at(at));
    }

    RK_DEVICE MeritBins merit_bins(Limits<rk_u32> merits) const {
        return {IntegerBins<rk_u32>(merits), scorer.rises()};
    }

    /* It empties the bins. */
    template <class Bins>
    RK_DEVICE Limits<rk_u32> crossing_merits(const Bins &by) const {
        Limits<rk_u32> mine = {~0u, 0};
        keys.for_each_score(scorer, [&](const auto &scores, rk_u32) {
#pragma unroll
            for (float score : scores) {
                const rk_u32 merit = merit_of(score, scorer.rises());
                if (by.of(score) == crossing.bin)
                    mine = {lesser(mine.least, merit), greater(mine.greatest, merit)};
            }
        });
        return range_of_block(mine);
    }

    /* Each thread sums its bins, and learns how many keys come before them. The spare bins come
     * after all the keys. */
    RK_DEVICE void find_crossing(rk_u32 wanted) {
        uint4 *const mine = (uint4 *)room.bins() + threadIdx.x;
        const uint4 counts = *mine;
        const rk_u32 sum = counts.x + counts.y + counts.z + counts.w;
        uint4 starts = {sum_of_earlier_threads(shared.sums, sum)};
        starts.y = starts.x + counts.x, starts.z = starts.y + counts.y;
        *mine = {starts.x, starts.y, starts.z, starts.w = starts.z + counts.z};
        if (threadIdx.x < RK_WARP)
            room.bins()[last_bin() + 1 + threadIdx.x] = keys.count;
        if (starts.x < wanted && wanted <= starts.x + sum) {
            Crossing found = {RK_CUT_BINS_EACH * threadIdx.x, starts.x, starts.y};
            found = starts.y < wanted ? Crossing{found.bin + 1, starts.y, starts.z} : found;
            found = starts.z < wanted ? Crossing{found.bin + 1, starts.z, starts.w} : found;
            found = starts.w < wanted ? Crossing{found.bin + 1, starts.w, starts.x + sum} : found;
            shared.crossing = found;
        }
        const rk_u32 most = greater(greater(counts.x, counts.y), greater(counts.z, counts.w));
        /* The starts and the crossing are written before they are read. */
        is_crowded = __syncthreads_or(starts.x < wanted && most > most_ties());
        crossing = shared.crossing;
    }
};

} // namespace rk
#endif
