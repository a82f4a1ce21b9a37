/* Sorting ranks within one block, at a cost that hardly depends on the keys' width.
 *
 * The range of the ranks is cut into about twice as many bins as there are keys. Counting gives
 * each bin its range of the output, and a key then need only compare itself with the few others in
 * its bin. If a bin is crowded, the bins are cut again in proportion to their counts. If one is
 * still crowded after that, the block falls back on a radix sort.
 *
 * To save registers, `places[i]` holds several things on the way. Bits 0 to 15 have the key's bin,
 * and later that bin's start. Bits 16 to 23 have the key's turn, which is the order in which it
 * arrived in the bin. Bits 24 to 31 have the bin's size. */
#ifndef RK_CUDA_BLOCK_ORDER_CUH
#define RK_CUDA_BLOCK_ORDER_CUH

#include "kernels/cuda/device/items.cuh"

namespace rk {

/* `Tile` is Items, or a class derived from it. */
template <class Tile>
class BlockOrder : public Tile {
    using Tile::CAPACITY, Tile::THREADS;
    using typename Tile::Rank;

    static constexpr rk_u32 WARPS = THREADS / RK_WARP, RANK_BITS = 8 * sizeof(Rank);
    static constexpr rk_u32 BIN_BITS = THREADS == RK_WARP ? 9 : 13, BINS = 1 << BIN_BITS;
    static constexpr rk_u32 BIN_VECTORS = BINS * sizeof(rk_u16) / sizeof(uint4) / THREADS;
    static constexpr rk_u32 USUAL = 4, CROWD = 12; /* a bin's usual and greatest number of keys */
    static constexpr rk_u32 NO_BIN = BINS; /* the spares' bin: empty, and after all the keys */
    static_assert(CAPACITY <= BINS, "a position takes no more bits than a bin");

  public:
    struct Shared {
        union {
            Rank staged[CAPACITY];
            rk_u16 starts[BINS + 2]; /* each bin's count, and after the scan its start */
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

    Rank least; /* the least rank, which place() subtracts from every rank */

    /* Sets `places` to each item's index in sorted order. Equal ranks stay in input order if
     * `keep_ties` is set, or if any thread is `lossy`, which means that it has a key that cannot be
     * rebuilt from its rank. Returns whether any thread is lossy. A barrier must precede the next
     * use of `shared`. */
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

    /* Subtracts the least rank from all ranks, and empties the bins. Returns whether any thread is
     * lossy. */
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

    /* Counts the keys in each bin, and notes each key's turn in `places`. Returns whether any bin
     * is crowded. */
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

    /* Turns the bins' counts into their starts. A warp reads consecutive vectors, which avoids bank
     * conflicts. Every sum is below 2^16, so one 32-bit addition does two of them. */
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

    /* A value that orders the keys within one bin: the bits of the rank below those that chose the
     * bin, and then the position. */
    RK_DEVICE Rank entry(rk_u32 item, rk_u32 shift, bool ties_differ = true) const {
        return (ranks[item] << BIN_BITS | (ties_differ ? position(item) : 0))
               << (RANK_BITS - BIN_BITS - shift);
    }

    /* Returns false if the bins stay too crowded to give an order. */
    RK_DEVICE bool place_by_bins(Shared &shared, bool ties_differ) {
        /* 1. Count the keys into bins of equal width. */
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

            /* A bin is crowded. Give each bin a number of new bins in proportion to its count, and
             * count once more. */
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

        /* 2. Replace each key's bin with the bin's start and size. */
        if (crowded && !place_duplicates(shared))
            return false;
        if (!crowded) {
            each([&](rk_u32 i) {
                rk_u32 bin = (rk_u16)places[i], start = shared.starts[bin];
                places[i] += start - bin + ((shared.starts[bin + 1] - start) << 24);
            });
            __syncthreads(); /* the starts are read */
        }

        /* 3. Order the keys within each bin. */
        place_within_bins(shared, shift);
        return true;
    }

    RK_DEVICE void place_within_bins(Shared &shared, rk_u32 shift) {
        each([&](rk_u32 i) {
            if (places[i] >> 24 > 1)
                shared.staged[(rk_u16)places[i] + (rk_u8)(places[i] >> 16)] = entry(i, shift);
        });
        __syncthreads();

        /* Replace the turn with the number of lesser keys among the bin's first USUAL. */
        each([&](rk_u32 i) {
            rk_u32 size = places[i] >> 24;
            const Rank *bin = shared.staged + (rk_u16)places[i], mine = entry(i, shift);
            places[i] &= 0xff00ffff;
#pragma unroll
            for (rk_u32 other = 0; other < USUAL; other++)
                if ((size > greater(other, 1u) ? bin[other] : mine) < mine)
                    places[i] += 1 << 16;
        });

        /* Add the lesser keys in the rest of the bin, which is usually empty. */
        each([&](rk_u32 i) {
            rk_u32 size = places[i] >> 24, start = (rk_u16)places[i];
            places[i] = start + (rk_u8)(places[i] >> 16);
#pragma unroll 1
            for (rk_u32 other = USUAL; other < size; other++)
                places[i] += shared.staged[start + other] < entry(i, shift);
        });
    }

    /* Handles bins that are crowded with copies of one key, when the order of ties does not matter.
     * The keys of a crowded bin take its places by their turns, and get a size of 0 so that later
     * steps leave them there. Returns false if such a bin holds two different ranks. */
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

    /* Compares every key with every other, so it suits only a few keys. */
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

    /* Bins are crowded by copies of a few keys, which often differ in their top bits. For wide keys
     * it pays to try those alone. */
    RK_DEVICE void place_by_digits(Shared &shared) {
        constexpr rk_u32 TOP_BITS = 2 * RK_DIGIT_BITS;
        this->set_spares(ranks, ~(Rank)0);
        if (RANK_BITS > 32 && bit_width(range) > 2 * TOP_BITS) {
            place_by_digits(shared, bit_width(range) - TOP_BITS);
            if (is_in_order(shared))
                return;
            each([&](rk_u32 i) { places[i] = position(i); });
        }
        place_by_digits(shared, 0);
    }

    RK_DEVICE bool is_in_order(Shared &shared) {
        __syncthreads(); /* the places are read */
        each([&](rk_u32 i) { shared.staged[places[i]] = ranks[i]; });
        __syncthreads();
        bool falls = false;
        each([&](rk_u32 i) { falls |= shared.staged[greater(places[i], 1U) - 1] > ranks[i]; });
        return !__syncthreads_or(falls);
    }

    /* A radix sort from bit `lowest` up, in which the keys stay in their registers. In each
     * pass a key writes its digit at its current place, and then reads where that place has moved
     * to. */
    RK_DEVICE void place_by_digits(Shared &shared, rk_u32 lowest) {
        auto &[counts, moved_to, digits] = shared.radix;
        const rk_u32 items = this->has_run() ? Tile::ITEMS : 0;
#pragma unroll 1
        for (rk_u32 shift = lowest; shift < bit_width(range); shift += RK_DIGIT_BITS) {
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
