/* Putting ranks in order within one block, at a cost that hardly depends on the keys' width.
 *
 * The range of the ranks is cut into about twice as many bins as there are keys. Counting gives
 * each bin its stretch of the output, and a key then need only compare itself with the few others
 * in its bin. Crowded bins are cut again, in proportion to their counts. What is still crowded
 * after that gets a radix sort. */
#ifndef RK_CUDA_BLOCK_ORDER_CUH
#define RK_CUDA_BLOCK_ORDER_CUH

#include "kernels/cuda/device/items.cuh"

namespace rk {

/* A Tile is Items, or derives from them. */
template <class Tile>
class BlockOrder : public Tile {
    using Tile::CAPACITY, Tile::THREADS;
    using typename Tile::Rank;

    static constexpr rk_u32 WARPS = THREADS / RK_WARP, RANK_BITS = 8 * sizeof(Rank);
    static constexpr rk_u32 BIN_BITS = THREADS == RK_WARP ? 9 : 13, BINS = 1 << BIN_BITS;
    static constexpr rk_u32 BIN_VECTORS = BINS * sizeof(rk_u16) / sizeof(uint4) / THREADS;
    static constexpr rk_u32 USUAL = 4, CROWD = 12; /* keys in a bin: seldom more, and at most */
    static constexpr rk_u32 NO_BIN = BINS; /* for spares: it is empty, and starts after the keys */
    static_assert(CAPACITY <= BINS, "a position takes no more bits than a bin");

  public:
    struct Shared {
        union {
            Rank staged[CAPACITY];
            rk_u16 starts[BINS + 2]; /* of the bins, and at first their counts */
            uint4 vectors[BIN_VECTORS * THREADS];
            struct {
                rk_u16 counts[WARPS][RK_DIGITS], moved_to[CAPACITY];
                rk_u8 digits[CAPACITY];
            } radix;
        };
        Rank least[WARPS], greatest[WARPS];
        rk_u32 sums[WARPS];
    };

    using Tile::count, Tile::each, Tile::places, Tile::position, Tile::ranks, Tile::Tile;

    Rank least; /* place() takes this from every rank */

    /* Gives each item its place: by rank, and then by position if ties must be kept in order, or
     * any thread is `lossy`. Returns whether one is. A barrier must precede the next use of
     * `shared`. */
    RK_DEVICE bool place(Shared &shared, bool keep_ties, bool lossy = false) {
        lossy = find_range(shared, lossy);
        bool is_few = THREADS == RK_WARP && count <= RK_WARP;
        if (!range || is_few || !place_by_bins(shared, keep_ties || lossy)) {
            each([&](rk_u32 i) { places[i] = position(i); });
            if constexpr (THREADS == RK_WARP)
                place_by_comparing(shared);
            else
                place_by_digits(shared);
        }
        return lossy;
    }

  private:
    Rank range;

    /* Makes the ranks count from the least, and empties the bins. Returns whether any thread's keys
     * are lossy. */
    RK_DEVICE bool find_range(Shared &shared, bool lossy) {
        Rank low = ~(Rank)0, high = 0;
        this->set_spares(ranks, __shfl_sync(ALL_LANES, ranks[0], 0));
        each([&](rk_u32 i) { low = lesser(low, ranks[i]), high = greater(high, ranks[i]); });
        low = ~warp_max((Rank)~low), high = warp_max(high);
        if (lane() == 0)
            shared.least[warp()] = low, shared.greatest[warp()] = high;
        empty_bins(shared);
        lossy = __syncthreads_or(lossy);
        least = ~warp_max((Rank)~shared.least[lane() % WARPS]);
        range = warp_max(shared.greatest[lane() % WARPS]) - least;
#pragma unroll
        for (Rank &rank : ranks)
            rank -= least;
        return lossy;
    }

    static RK_DEVICE void empty_bins(Shared &shared) {
#pragma unroll
        for (rk_u32 i = 0; i < BIN_VECTORS; i++)
            shared.vectors[i * THREADS + threadIdx.x] = {};
    }

    /* Adds above each bin in `places` the key's turn in it. Returns whether one is crowded. */
    RK_DEVICE bool fill_bins(Shared &shared) {
        rk_u32 latest = 0;
        each([&](rk_u32 i) {
            rk_u32 half = places[i] % 2 * 16;
            rk_u32 pair =
                add_if(places[i] != NO_BIN, (rk_u32 *)shared.vectors + places[i] / 2, 1u << half);
            places[i] |= pair >> half << 16;
            latest = greater(latest, places[i]);
        });
        return __syncthreads_or(latest >> 16 >= CROWD);
    }

    /* A warp reads a run of vectors at a time, which spares it bank conflicts. Sums are below 2^16,
     * so two share a word. */
    RK_DEVICE void scan_bins(Shared &shared) const {
        constexpr rk_u32 BOTH = 0x10001;
        uint4 *mine = shared.vectors + warp() * BIN_VECTORS * RK_WARP + lane();
        rk_u32 before[BIN_VECTORS], total = 0;
#pragma unroll
        for (rk_u32 i = 0; i < BIN_VECTORS; i++) {
            uint4 pairs = mine[i * RK_WARP];
            before[i] = (pairs.x + pairs.y + pairs.z + pairs.w) * BOTH >> 16;
        }
#pragma unroll
        for (rk_u32 i = 0; i < BIN_VECTORS; i += 2) {
            rk_u32 sums = before[i] | before[i + 1] << 16, running = warp_running_sum(sums);
            rk_u32 totals = __shfl_sync(ALL_LANES, running, RK_WARP - 1);
            before[i] = total + (rk_u16)(running - sums);
            total += (rk_u16)totals;
            before[i + 1] = total + ((running - sums) >> 16);
            total += totals >> 16;
        }
        rk_u32 earlier = sum_of_earlier_warps(shared.sums, total);
#pragma unroll
        for (rk_u32 i = 0; i < BIN_VECTORS; i++) {
            rk_u32 next = earlier + before[i];
            auto starts_of = [&](rk_u32 pair) {
                rk_u32 starts = next * BOTH + (pair << 16);
                next = (starts + pair) >> 16;
                return starts;
            };
            uint4 pairs = mine[i * RK_WARP];
            mine[i * RK_WARP] = {starts_of(pairs.x), starts_of(pairs.y), starts_of(pairs.z),
                                 starts_of(pairs.w)};
        }
        if (threadIdx.x == 0)
            shared.starts[NO_BIN] = shared.starts[NO_BIN + 1] = (rk_u16)count;
        __syncthreads();
    }

    /* Orders the keys of a bin: the bits of the rank that the bin leaves open, then the position.
     */
    RK_DEVICE Rank entry(rk_u32 item, rk_u32 shift, bool ties_differ = true) const {
        return (ranks[item] << BIN_BITS | (ties_differ ? position(item) : 0))
               << (RANK_BITS - BIN_BITS - shift);
    }

    RK_DEVICE bool place_by_bins(Shared &shared, bool ties_differ) {
        rk_u32 shift = greater(bit_width(range), BIN_BITS) - BIN_BITS;
        each([&](rk_u32 i) { places[i] = (rk_u32)(ranks[i] >> shift); });
        bool crowded;
#pragma unroll 1
        for (bool again = false;; again = true) {
            this->set_spares(places, NO_BIN);
            crowded = fill_bins(shared);
            if (crowded && again && ties_differ)
                return false;
            scan_bins(shared);
            if (!crowded || again)
                break;
            rk_u32 spread = BINS / count;
            each([&](rk_u32 i) {
                rk_u32 bin = (rk_u16)places[i], start = shared.starts[bin];
                rk_u32 fraction = (rk_u32)(entry(i, shift, ties_differ) >> (RANK_BITS - 32));
                places[i] =
                    start * spread + __umulhi(fraction, (shared.starts[bin + 1] - start) * spread);
            });
            __syncthreads(); /* the starts are read */
            empty_bins(shared);
            __syncthreads();
        }
        if (crowded && !place_duplicates(shared))
            return false;
        if (!crowded) {
            each([&](rk_u32 i) { /* to start, turn and size */
                                 rk_u32 bin = (rk_u16)places[i], start = shared.starts[bin];
                                 places[i] +=
                                     start - bin + ((shared.starts[bin + 1] - start) << 24);
            });
            __syncthreads(); /* the starts are read */
        }
        place_within_bins(shared, shift);
        return true;
    }

    RK_DEVICE void place_within_bins(Shared &shared, rk_u32 shift) {
        each([&](rk_u32 i) {
            if (places[i] >> 24 > 1)
                shared.staged[(rk_u16)places[i] + (rk_u8)(places[i] >> 16)] = entry(i, shift);
        });
        __syncthreads();
        each([&](rk_u32 i) { /* the turn gives way to how many of the bin's first few are less */
                             rk_u32 size = places[i] >> 24;
                             const Rank *bin = shared.staged + (rk_u16)places[i],
                                        mine = entry(i, shift);
                             places[i] &= 0xff00ffff;
#pragma unroll
                             for (rk_u32 other = 0; other < USUAL; other++)
                                 if ((size > greater(other, 1u) ? bin[other] : mine) < mine)
                                     places[i] += 1 << 16;
        });
        each([&](rk_u32 i) {
            rk_u32 size = places[i] >> 24, start = (rk_u16)places[i];
            places[i] = start + (rk_u8)(places[i] >> 16);
#pragma unroll 1
            for (rk_u32 other = USUAL; other < size; other++)
                places[i] += shared.staged[start + other] < entry(i, shift);
        });
    }

    /* Keys that nothing tells apart may take their bin's places in any order. Those of a crowded
     * bin do, and go on with a size of 0. Returns whether each such bin held only one rank. */
    RK_DEVICE bool place_duplicates(Shared &shared) {
        constexpr rk_u32 FOLLOWS = 1 << 16;
        each([&](rk_u32 i) {
            rk_u32 bin = (rk_u16)places[i], turn = places[i] >> 16, start = shared.starts[bin];
            rk_u32 size = shared.starts[bin + 1] - start;
            places[i] = size > CROWD ? start + turn + (turn ? FOLLOWS : 0)
                                     : start + (turn << 16) + (size << 24);
        });
        __syncthreads(); /* the starts are read */
        each([&](rk_u32 i) {
            if (places[i] >> 24 == 0 && (rk_u16)places[i] < count)
                shared.staged[(rk_u16)places[i]] = ranks[i];
        });
        __syncthreads();
        bool mixed = false;
        each([&](rk_u32 i) {
            if (places[i] >> 16 == 1) {
                places[i] -= FOLLOWS;
                mixed |= shared.staged[places[i] - 1] != ranks[i];
            }
        });
        return !__syncthreads_or(mixed);
    }

    /* Quadratic, for few keys. */
    RK_DEVICE void place_by_comparing(Shared &shared) {
        each([&](rk_u32 i) { shared.staged[position(i)] = ranks[i]; });
        __syncthreads();
        each([&](rk_u32 i) {
            if (!range || position(i) >= count)
                return;
            places[i] = 0;
#pragma unroll 2
            for (rk_u32 other = 0; other < count; other++)
                places[i] += other < position(i) ? shared.staged[other] <= ranks[i]
                                                 : shared.staged[other] < ranks[i];
        });
    }

    /* From the lowest digit up. The keys stay where they are: each sends its digit to its place so
     * far, and learns where that place has moved to. */
    RK_DEVICE void place_by_digits(Shared &shared) {
        auto &[counts, moved_to, digits] = shared.radix;
        const rk_u32 items = this->has_run() ? Tile::ITEMS : 0;
        this->set_spares(ranks, ~(Rank)0);
#pragma unroll 1
        for (rk_u32 shift = 0; shift < bit_width(range); shift += RK_DIGIT_BITS) {
            ((uint4 *)counts[warp()])[lane()] = {};
            each([&](rk_u32 i) { shared.radix.digits[places[i]] = (rk_u8)(ranks[i] >> shift); });
            __syncthreads();
#pragma unroll 3
            for (rk_u32 i = 0; i < items; i++)
                moved_to[position(i)] = (rk_u16)count_in_order(counts[warp()], digits[position(i)]);
            __syncthreads();
            rk_u32 total = 0;
            for (rk_u32 other = 0; other < WARPS && threadIdx.x < RK_DIGITS; other++)
                total += counts[other][threadIdx.x];
            rk_u32 start = sum_of_earlier_threads(shared.sums, total);
            if (threadIdx.x < RK_DIGITS)
                place_warps(counts, start);
            __syncthreads();
#pragma unroll 3
            for (rk_u32 i = 0; i < items; i++)
                moved_to[position(i)] += counts[warp()][digits[position(i)]];
            __syncthreads();
            each([&](rk_u32 i) { places[i] = shared.radix.moved_to[places[i]]; });
        }
    }
};

} // namespace rk
#endif
