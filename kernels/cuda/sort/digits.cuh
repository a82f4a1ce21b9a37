/* How a part's ranks become digits, and choosing that from a few of its keys.
 *
 * Any rising function of the rank gives the right order, so the choice changes only the speed. The
 * plain one takes the top 8 bits of the part's range. Real columns fill that range unevenly, so a
 * guess may narrow it, take it on a logarithmic scale, or follow a table of the keys' distribution.
 * A frequent key, the pivot, gets a digit to itself, which needs no further sorting. */
#ifndef RK_CUDA_SORT_DIGITS_CUH
#define RK_CUDA_SORT_DIGITS_CUH

#include "kernels/cuda/device/items.cuh"
#include "kernels/cuda/sort/job.h"

namespace rk {

constexpr rk_u32 CELL_BITS = 16; /* of a position within a cell of the table */

template <class Rank>
struct Digits {
    enum Form : rk_u8 { BITS, LINEAR, LOG_FROM_LEAST, LOG_FROM_GREATEST };

    Rank origin, span; /* a rank outside this range counts as its nearer end */
    Rank pivot;
    rk_u32 scale;
    rk_u8 shift; /* down to the digit for BITS, and otherwise the span's top bit up to a rank's */
    Form form;
    bool has_table;
    rk_u8 pivot_digit; /* 0 if there is no pivot */

    /* Takes the top 8 bits of a range, if those spread it over nearly all digits or one each. */
    static RK_DEVICE Digits plain(Rank least, Rank greatest) {
        const Rank span = greatest - least;
        const rk_u32 shift = bit_width((Rank)(span >> RK_DIGIT_BITS));
        if (shift && span >> shift < RK_DIGITS * 15 / 16)
            return over(least, greatest, LINEAR, RK_DIGITS);
        return {least, span, 0, 0, (rk_u8)shift, BITS};
    }

    /* Spreads the ranks from `least` to `greatest`, which are more than the digits, over
     * `count` positions. */
    static RK_DEVICE Digits over(Rank least, Rank greatest, Form form, rk_u32 count) {
        const Rank span = greatest - least;
        const rk_u32 shift = 8 * sizeof(Rank) - bit_width(span);
        Digits made = {
            form == LOG_FROM_GREATEST ? greatest : least, span, 0, count, (rk_u8)shift, form};
        const rk_u32 end = form == LINEAR ? made.linear(span) : logarithm(span);
        /* Rounded so that the last rank stays below `count`. */
        const float scale = __fdiv_rd(count * 0x1p32f, __fadd_ru(__uint2float_ru(end), 1));
        made.scale = greater((rk_u32)scale, count);
        return made;
    }

    /* Sets digits[i] for each i that each(use) gives. */
    template <class Each>
    RK_DEVICE void find(Each each, const Rank *ranks, rk_u32 *digits, const rk_u16 *table) const {
        if (form == BITS)
            return each([&](rk_u32 i) { digits[i] = digit_of((Rank)(ranks[i] - origin), shift); });
        find_positions(each, ranks, digits);
        if (has_table)
            each([&](rk_u32 i) {
                const rk_u16 *cell = table + (digits[i] >> CELL_BITS);
                const rk_u32 within = (cell[1] - cell[0]) * (digits[i] % (1 << CELL_BITS));
                digits[i] = (cell[0] + (within >> CELL_BITS)) / RK_DIGITS;
            });
        if (pivot_digit)
            each([&](rk_u32 i) { digits[i] += (ranks[i] >= pivot) + (ranks[i] > pivot); });
    }

    RK_DEVICE rk_u32 of(Rank rank, const rk_u16 *table = nullptr) const {
        rk_u32 digit;
        find([](auto use) { use(0); }, &rank, &digit, table);
        return digit;
    }

    /* Two digits must have been left free for it. */
    RK_DEVICE void set_pivot(Rank rank, const rk_u16 *table = nullptr) {
        pivot_digit = (rk_u8)(of(rank, table) + 1);
        pivot = rank;
    }

    /* Narrows a range to the ranks that have `digit`. */
    RK_DEVICE void narrow(Rank &least, Rank &greatest, rk_u32 digit, const rk_u16 *table) const {
        if (form == BITS) {
            const Rank offset = lesser((Rank)((Rank)digit << shift), span);
            least = origin + offset;
            greatest = least + lesser((Rank)(((Rank)1 << shift) - 1), (Rank)(span - offset));
            return;
        }
        /* Searches the span from both ends at once, for how many ranks have another digit. */
        const Rank low = form == LOG_FROM_GREATEST ? origin - span : origin, high = low + span;
        Rank below = 0, above = 0;
#pragma unroll 1
        for (Rank step = (Rank)1 << (bit_width(span) - 1); step; step /= 2) {
            const Rank ends[] = {low + below + step - 1, high - above - step + 1};
            rk_u32 found[2];
            find([](auto use) { use(0), use(1); }, ends, found, table);
            below += step <= span - below && found[0] < digit ? step : 0;
            above += step <= span - above && found[1] > digit ? step : 0;
        }
        least = below ? greater(least, (Rank)(low + below)) : least;
        greatest = greater(least, above ? lesser(greatest, (Rank)(high - above)) : greatest);
    }

  private:
    RK_DEVICE rk_u32 linear(Rank offset) const {
        return (rk_u32)(lesser(offset, span) << shift >> (8 * sizeof(Rank) - 32));
    }

    /* The bits of a float rise as its logarithm does. */
    static RK_DEVICE rk_u32 logarithm(Rank offset) {
        const float rounded = sizeof offset > 4 ? __ull2float_rz(offset) : __uint2float_rz(offset);
        return (__float_as_uint(__fadd_rz(rounded, 1)) - __float_as_uint(1)) * 4;
    }

    template <class Each>
    RK_DEVICE void find_positions(Each each, const Rank *ranks, rk_u32 *positions) const {
        if (form == LINEAR) {
            each([&](rk_u32 i) {
                positions[i] = __umulhi(linear(greater(ranks[i], origin) - origin), scale);
            });
            return;
        }
        const Rank mirror = form == LOG_FROM_GREATEST ? ~(Rank)0 : 0, start = origin ^ mirror;
        const rk_u32 end = logarithm(span);
        each([&](rk_u32 i) {
            const rk_u32 far =
                logarithm(lesser(greater((Rank)(ranks[i] ^ mirror), start) - start, span));
            positions[i] = __umulhi(mirror ? end - far : far, scale);
        });
    }
};

/* What a warp makes of a part from one key in each lane. All its lanes make the same calls. */
template <class Rank>
class Guess {
    using Form = typename Digits<Rank>::Form;

    /* Of the 32 keys, so many equal ones make a pivot, and so many leave too few to judge by. */
    static constexpr rk_u32 FREQUENT = 6, DOMINANT = 24;
    /* A crowding of 32 is the least, and evenly spread keys pass 50 about once in 5,000 parts. */
    static constexpr rk_u32 EVEN = 50, CROWDED = 96;
    /* Plain digits are cheaper, by 9 us on 2^16 normal floats, so a guess must gain this factor. */
    static constexpr rk_u32 WORTH_NARROWING = 8;

  public:
    Rank least, greatest, pivot = 0;
    Form form = Digits<Rank>::LINEAR;
    bool has_pivot = false, is_plain = true;

    /* Where lane `index` of `count` should read. The scatter keeps periodic keys from looking
     * equal.
     */
    static RK_DEVICE rk_u64 place(rk_u64 length, rk_u32 index, rk_u32 count) {
        const rk_u64 stride = length / count;
        const rk_u32 mixed = (index + 1) * 0x9e3779b9U;
        return index * stride +
               __umulhi((mixed ^ mixed >> 15) * 0x85ebca6bU, (rk_u32)lesser<rk_u64>(stride, ~0U));
    }

    /* `is_for_table` says that a table will even out the guessed range, so any narrowing helps. The
     * ranks of floats are logarithms already. */
    RK_DEVICE Guess(Rank rank, Rank part_least, Rank part_greatest, bool are_floats,
                    bool is_for_table)
        : least(part_least), greatest(part_greatest), rank(rank) {
        if (crowding(Digits<Rank>::plain(least, greatest)) <= EVEN)
            return;
        const rk_u32 mode = warp_max(__popc(__match_any_sync(ALL_LANES, rank)) * RK_WARP + lane());
        pivot = __shfl_sync(ALL_LANES, rank, mode % RK_WARP);
        has_pivot = mode / RK_WARP >= FREQUENT;
        const Rank low = ~warp_max((Rank)~rank), high = warp_max(rank);
        is_plain = are_floats && !is_for_table && !has_pivot &&
                   high - low > (greatest - least) / WORTH_NARROWING;
        if (is_plain || mode / RK_WARP >= DOMINANT)
            return;

        /* 32 keys span about 94% of an even range, and less of one with tails. */
        const Rank margin = ((high - low) >> (is_for_table ? 3 : 2)) + 1;
        least = low - lesser(margin, (Rank)(low - lesser(low, part_least)));
        greatest = high + lesser(margin, (Rank)(greater(high, part_greatest) - high));
        if (are_floats)
            return;
        if (rk_u32 best = crowding(spread(least, greatest, form, RK_DIGITS)); best > CROWDED) {
            consider(low, greater(high, part_greatest), Digits<Rank>::LOG_FROM_LEAST, best);
            consider(lesser(low, part_least), high, Digits<Rank>::LOG_FROM_GREATEST, best);
        }
    }

    RK_DEVICE rk_u32 free_digits() const {
        return RK_DIGITS - 2 * has_pivot;
    }

    /* The digits for those ranks. A narrow range is widened, to leave digits for the pivot. */
    RK_DEVICE Digits<Rank> digits(rk_u32 positions) const {
        return is_plain ? Digits<Rank>::plain(least, greatest)
                        : spread(least, greatest, form, positions);
    }

  private:
    const Rank rank;

    static RK_DEVICE Digits<Rank> spread(Rank low, Rank high, Form shape, rk_u32 positions) {
        if (high - low < RK_DIGITS) {
            low = lesser(low, (Rank)(~(Rank)0 - RK_DIGITS));
            high = low + RK_DIGITS;
        }
        return Digits<Rank>::over(low, high, shape, positions);
    }

    /* The sum, over the keys, of how many share their digit. The pivot's count as being alone. */
    RK_DEVICE rk_u32 crowding(const Digits<Rank> &tried) const {
        const rk_u32 digit = has_pivot && rank == pivot ? RK_DIGITS + lane() : tried.of(rank);
        return warp_sum((rk_u32)__popc(__match_any_sync(ALL_LANES, digit)));
    }

    RK_DEVICE void consider(Rank low, Rank high, Form shape, rk_u32 &best) {
        if (const rk_u32 found = crowding(spread(low, high, shape, RK_DIGITS)); 2 * found < best)
            least = low, greatest = high, form = shape, best = found;
    }
};

} // namespace rk
#endif
