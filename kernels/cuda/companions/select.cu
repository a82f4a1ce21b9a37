/* Select: dealing keys to parts. */
#include "kernels/cuda/companions/steps.cuh"

#include <cub/device/device_partition.cuh>
#include <cub/device/device_select.cuh>

namespace rk {

/* A comparison with a bound.
 *
 * With a negative float's magnitude reversed, keys lie on a circle in the key order: the zeros are
 * neighbours, and so are the NaNs of both signs. Each comparison is then an arc, or all but one. */
template <class Key>
struct Passes {
    Key reversed, low, span;
    bool inside;

    __host__ __device__ Key place_of(Key key) const {
        return key ^ (sizeof(Key) > 1 && key & SIGN<Key> ? reversed : 0);
    }

    RK_DEVICE bool operator()(Key key) const {
        return ((Key)(place_of(key) - low) <= span) == inside;
    }

    /* With no comparison, nothing passes. */
    Passes(const rankd_test &test, rankd_dtype dtype) {
        const rk_key_order order = rk_key_order_of(dtype, false);
        const Key infinity = order.infinity, lowest = infinity ? ~infinity : order.flip;
        const Key bound = test.bound ? rk_rank_at({}, sizeof(Key), test.bound, 0) : 0;
        reversed = infinity ? SIGN<Key> - 1 : 0;
        Key first = place_of(bound), last = first; /* of the keys that equal the bound */
        if (infinity && !(bound & reversed))
            first = ONES<Key>, last = 0;
        else if ((bound & reversed) > infinity)
            first = infinity + 1, last = lowest - 1;
        inside = test.comparison & RANKD_COMPARISON_EQUAL;
        const int arc = inside ? test.comparison : ~test.comparison;
        low = arc & RANKD_COMPARISON_LESS ? lowest : first;
        span = (arc & RANKD_COMPARISON_GREATER ? lowest - 1 : last) - low;
    }
};

template <class Key>
struct PassesAt {
    const uint8_t *flags;
    const Key *keys;
    Passes<Key> passes;

    RK_DEVICE uint8_t operator()(rk_u32 at) const {
        return flags ? __ldg(flags + at) != 0 : passes(__ldg(keys + at));
    }
};

/* Puts a part's outputs, given where each of its keys came from. */
template <class Key>
struct PutPart {
    const Key *keys;
    const void *values;
    Optional<Key> out_keys;
    Column out_indices, out_values;

    RK_DEVICE void operator()(rk_u32 at, rk_u32 from) const {
        if (out_keys.keys)
            out_keys(at, __ldg(keys + from));
        out_indices(at, from);
        with_item(out_values, [&](auto item) {
            ((decltype(item) *)out_values.data)[at] = ((const decltype(item) *)values)[from];
        });
    }
};

template <class Key>
static void select_keys(Steps &steps, const rankd_select_args &args) {
    const int length = args.shape.length;
    const Key *keys = (const Key *)args.keys;
    rk_u64 *counts = steps.counts();
    auto part_of = [&](const rankd_part &part) {
        return PutPart<Key>{keys,
                            args.values,
                            {(Key *)part.out_keys},
                            column_of(part.out_indices, rankd_dtype_bytes(args.index_type)),
                            column_of(part.out_values, args.value_bytes)};
    };
    const PassesAt<Key> first_test = {args.first_test.flags, keys, {args.first_test, args.dtype}};
    const PassesAt<Key> second_test = {
        args.second_test.flags, keys, {args.second_test, args.dtype}};
    const PutPart<Key> first = part_of(args.first), second = part_of(args.second),
                       rest = part_of(args.rest);
    const bool keys_alone = !args.values && !args.first.out_indices && !args.second.out_indices &&
                            !args.rest.out_indices;
    const bool first_alone = !rk_part_is_wanted(&args.second) && !rk_part_is_wanted(&args.rest);
    const thrust::counting_iterator<rk_u32> positions(0);
    /* CUB's kernels are faster with plain pointers, so unwanted keys go to the scratch. */
    auto keys_of = [&](const rankd_part &part, bool may_have_any = true) {
        return part.out_keys ? (Key *)part.out_keys : steps.take<Key>(may_have_any ? length : 0);
    };

    if (keys_alone && first_alone) {
        Key *out = keys_of(args.first);
        if (first_test.flags)
            RK_CUB(steps, DeviceSelect::Flagged, keys, first_test.flags, out, counts, length);
        else
            RK_CUB(steps, DeviceSelect::If, keys, out, counts, length, first_test.passes);
    } else if (keys_alone && !first_test.flags && !second_test.flags) {
        Key *outs[] = {keys_of(args.first), keys_of(args.second, args.second_test.comparison),
                       keys_of(args.rest)};
        RK_CUB(steps, DevicePartition::If, keys, outs[0], outs[1], outs[2], counts, length,
               first_test.passes, second_test.passes);
    } else if (first_alone) {
        RK_CUB(steps, DeviceSelect::Flagged, positions, read_by(first_test), write_by(first),
               counts, length);
    } else {
        RK_CUB(steps, DevicePartition::If, positions, write_by(first), write_by(second),
               write_by(rest), counts, length, first_test, second_test);
    }
}

void queue_select(Steps &steps, const rankd_select_args &args) {
    const rk_u64 length = args.shape.length;
    if (length)
        with_key_of(args.dtype, [&](auto key) { select_keys<decltype(key)>(steps, args); });
    else
        steps.clear(steps.outcome(), sizeof(rk_outcome));
    steps.report({{args.first.out_count, args.second.out_count, args.rest.out_count}, length});
}

} // namespace rk
