/* Combining a column's values in each group of rows.
 *
 * Counts, extremes and exact sums are the same in any order, so threads add theirs by atomics.
 * Floats are gathered, and then summed by the fixed tree. */
#include "kernels/cuda/columns/columns.cuh"
#include "kernels/cuda/companions/folding.cuh"

namespace rk {

constexpr rk_u32 INDICES_EACH = 16, LIMBS = 4, LIMB_BITS = 32;

/* An exact sum has a word for each 32 bits of its values, so nothing is carried until the end. */
struct GroupTotals {
    rk_u64 limbs[LIMBS]; /* the last is signed */
    rk_u64 count, greatest, not_least;
};

struct Reduction {
    rankd_reduce_column_args args;
    TreeRows groups;
    rk_key_order order;
    rk_u64 sign; /* the top bit of a signed integer, or 0 */
    bool adds_integers, compares;
    double *floats; /* for each index, with 0 for a null; or NULL */
    GroupTotals *totals;
    rk_u64 *fault;

    RK_DEVICE double float_of(rk_u64 bits) const {
        const rankd_dtype dtype = args.column.dtype;
        return dtype == RANKD_F64   ? __longlong_as_double(bits)
               : dtype == RANKD_F32 ? __uint_as_float(bits)
               : dtype == RANKD_F16 ? __half2float(__ushort_as_half(bits))
                                    : __uint_as_float(bits << 16);
    }

    RK_DEVICE void take(rk_u32 at, GroupTotals &own) const {
        const rankd_column &column = args.column;
        const rk_u64 row = rk_index_at(args.indices, args.index_type, at);
        if (row >= args.other_length)
            note_fault(fault, at);
        const bool is_valid = row < args.other_length && rk_column_is_valid(&column, row);
        const bool is_decimal = column.type == RANKD_COLUMN_TYPE_DECIMAL;
        const rk_u64 bits = is_valid && (args.out_sums || compares)
                                ? number_at(column.values, column.item_bytes, row << is_decimal)
                                : 0;
        if (floats)
            floats[at] = float_of(bits);
        if (!is_valid)
            return;
        own.count++;
        if (adds_integers) {
            const rk_u64 low = (bits ^ sign) - sign;
            const rk_u64 high = is_decimal ? number_at(column.values, 8, 2 * row + 1)
                                           : -(rk_u64)((bits & sign) != 0);
            own.limbs[0] += (rk_u32)low;
            own.limbs[1] += low >> LIMB_BITS;
            own.limbs[2] += (rk_u32)high;
            own.limbs[3] += (int64_t)high >> LIMB_BITS;
        }
        if (compares) {
            const rk_u64 rank = rank_of_number(order, column.item_bytes, bits);
            own.greatest = greater(own.greatest, rank);
            own.not_least = greater(own.not_least, ~rank);
        }
    }

    RK_DEVICE void add_stretch(rk_u32 number) const {
        const rk_u32 end = (number + 1) * INDICES_EACH;
        rk_u32 at = greater(number * INDICES_EACH, groups.edges[0]);
        for (rk_u32 group = last_begun(groups.edges, 0, groups.most - 1, at);
             at < end && group < groups.most; group++) {
            GroupTotals own = {}, &shared = totals[group];
            for (const rk_u32 stop = lesser(end, groups.edges[group + 1]); at < stop; at++)
                take(at, own);
            each_of<LIMBS>(LIMBS, [&](rk_u32 i) {
                if (own.limbs[i])
                    atomicAdd(&shared.limbs[i], own.limbs[i]);
            });
            atomicAdd(&shared.count, own.count);
            if (compares) {
                raise(&shared.greatest, own.greatest);
                raise(&shared.not_least, own.not_least);
            }
        }
    }

    RK_DEVICE void put_extreme(void *out, rk_u32 group, rk_u64 rank, bool exists) const {
        with_item({out, out ? args.column.item_bytes : 0}, [&](auto key) {
            if constexpr (sizeof key <= sizeof rank) {
                using Key = decltype(key);
                ((Key *)out)[group] = exists ? Rank<Key>{order}.plain_key(rank) : 0;
            }
        });
    }

    RK_DEVICE void put(rk_u32 group) const {
        const GroupTotals sum = totals[group];
        Optional<int64_t>{args.out_counts}(group, sum.count);
        put_extreme(args.out_mins, group, ~sum.not_least, sum.count);
        put_extreme(args.out_maxes, group, sum.greatest, sum.count);
        if (!adds_integers)
            return;
        const __int128 low = sum.limbs[0] + ((__int128)sum.limbs[1] << LIMB_BITS);
        const __int128 high =
            (low >> 64) + sum.limbs[2] + (__int128)(int64_t)sum.limbs[3] * (1LL << LIMB_BITS);
        if (high != (int64_t)high)
            note_fault(fault, RK_FAULT_RESULT * RK_FAULT_KIND + group);
        ((rk_u64 *)args.out_sums)[2 * (rk_u64)group] = (rk_u64)low;
        ((rk_u64 *)args.out_sums)[2 * (rk_u64)group + 1] = (rk_u64)high;
    }
};

void queue_reduce_column(Steps &steps, const rankd_reduce_column_args &args) {
    const rankd_column &column = args.column;
    const rk_u32 length = args.shape.length, groups = args.shape.rows;
    const bool is_number = column.type == RANKD_COLUMN_TYPE_NUMBER;
    const bool adds_floats = args.out_sums && rk_column_has_floats(&column);
    steps.clear(steps.outcome(), sizeof(rk_outcome));
    /* The offsets are the daemon's own copy, which it has checked. */
    rk_u32 *edges = steps.take<rk_u32>(groups + 1);
    steps.each(groups + 1,
               [=, offsets = args.shape.offsets] __device__(rk_u32 i) { edges[i] = offsets[i]; });
    const Reduction job = {
        args,
        {edges, nullptr, (rk_u32)args.shape.longest, groups},
        is_number ? rk_key_order_of(column.dtype, false) : rk_key_order{},
        is_number && rk_is_signed(column.dtype) ? 1ULL << (8 * column.item_bytes - 1) : 0,
        args.out_sums && !adds_floats,
        args.out_mins || args.out_maxes,
        adds_floats ? steps.take<double>(length) : nullptr,
        steps.take<GroupTotals>(groups),
        steps.fault()};
    steps.clear(job.totals, groups * sizeof *job.totals);
    steps.each((rk_u32)(groups ? rk_ceil_div(length, INDICES_EACH) : 0),
               [=] __device__(rk_u32 number) { job.add_stretch(number); });
    steps.each(groups, [=] __device__(rk_u32 group) { job.put(group); });
    if (adds_floats)
        queue_tree(steps,
                   {job.floats, {RANKD_REDUCTION_SUM, RANKD_F64, RANKD_F64}, length, args.out_sums},
                   LAST, job.groups);
    steps.report();
}

} // namespace rk
