/* Select: dealing keys to parts. */
#include "kernels/cuda/companions/steps.cuh"

#include <cub/device/device_partition.cuh>
#include <cub/device/device_select.cuh>

namespace rk {

/* A comparison with a bound.
 *
 * With a negative float's magnitude reversed, keys lie on a circle in the key order: the zeros are
 * neighbours, and so are the NaNs of both signs. Each comparison is then an arc, or all but one. */
template <class Word>
struct Passes {
    Word reversed, low, span;
    bool inside;

    __host__ __device__ Word place_of(Word key) const {
        return key ^ (key & SIGN<Word> ? reversed : 0);
    }

    RK_DEVICE bool operator()(Word key) const {
        return (place_of(key) - low <= span) == inside;
    }

    /* With no comparison, nothing passes. */
    Passes(const rankd_test &test, rankd_dtype dtype) {
        const rk_key_order order = word_order(dtype);
        const size_t bytes = rankd_dtype_bytes(dtype);
        const Word infinity = order.infinity, lowest = infinity ? ~infinity : order.flip;
        const Word bound =
            test.bound ? rk_rank_at({}, bytes, test.bound, 0) << 8 * (sizeof(Word) - bytes) : 0;
        reversed = infinity ? ~SIGN<Word> : 0;
        Word first = place_of(bound), last = first; /* of the keys that equal the bound */
        if (infinity && !(bound & reversed))
            first = ~Word{0}, last = 0;
        else if ((bound & reversed) > infinity)
            first = infinity + 1, last = lowest - 1;
        inside = test.comparison & RANKD_COMPARISON_EQUAL;
        const int arc = inside ? test.comparison : ~test.comparison;
        low = arc & RANKD_COMPARISON_LESS ? lowest : first;
        span = (arc & RANKD_COMPARISON_GREATER ? lowest - 1 : last) - low;
    }
};

template <class Word>
struct PassesAt {
    const uint8_t *flags;
    const Word *keys;
    Passes<Word> passes;

    RK_DEVICE uint8_t operator()(rk_u32 at) const {
        return flags ? __ldg(flags + at) != 0 : passes(__ldg(keys + at));
    }
};

/* Puts a part's outputs, given where each of its keys came from. */
template <class Word>
struct PutPart {
    const Word *keys;
    const void *values;
    Optional<Word> out_keys;
    Column out_indices, out_values;

    RK_DEVICE void operator()(rk_u32 at, rk_u32 from) const {
        if (out_keys.words)
            out_keys(at, __ldg(keys + from));
        out_indices(at, from);
        with_item(out_values, [&](auto item) {
            ((decltype(item) *)out_values.data)[at] = ((const decltype(item) *)values)[from];
        });
    }
};

template <class Word>
static void select_words(Steps &steps, const rankd_select_args &args) {
    const int length = args.shape.length;
    const Word *keys = (const Word *)as_words(steps, args.keys, args.dtype, length);
    rk_u64 *counts = steps.counts();
    auto part_of = [&](const rankd_part &part, const rk_u64 *count) {
        return PutPart<Word>{keys,
                             args.values,
                             {(Word *)words_for(steps, part.out_keys, args.dtype, length, count)},
                             column_of(part.out_indices, rankd_dtype_bytes(args.index_type)),
                             column_of(part.out_values, args.value_bytes)};
    };
    const PassesAt<Word> first_test = {args.first_test.flags, keys, {args.first_test, args.dtype}};
    const PassesAt<Word> second_test = {
        args.second_test.flags, keys, {args.second_test, args.dtype}};
    const PutPart<Word> first = part_of(args.first, counts),
                        second = part_of(args.second, counts + 1),
                        rest = part_of(args.rest, counts + 2);
    const bool keys_alone = !args.values && !args.first.out_indices && !args.second.out_indices &&
                            !args.rest.out_indices;
    const bool first_alone = !rk_part_is_wanted(&args.second) && !rk_part_is_wanted(&args.rest);
    const thrust::counting_iterator<rk_u32> positions(0);
    /* CUB's kernels are faster with plain pointers, so unwanted keys go to the scratch. */
    auto keys_of = [&](const PutPart<Word> &put, const rankd_part &part, bool may_have_any = true) {
        return part.out_keys ? put.out_keys.words : steps.take<Word>(may_have_any ? length : 0);
    };

    if (keys_alone && first_alone) {
        Word *out = keys_of(first, args.first);
        if (first_test.flags)
            RK_CUB(steps, DeviceSelect::Flagged, keys, first_test.flags, out, counts, length);
        else
            RK_CUB(steps, DeviceSelect::If, keys, out, counts, length, first_test.passes);
    } else if (keys_alone && !first_test.flags && !second_test.flags) {
        Word *outs[] = {keys_of(first, args.first),
                        keys_of(second, args.second, args.second_test.comparison),
                        keys_of(rest, args.rest)};
        RK_CUB(steps, DevicePartition::If, keys, outs[0], outs[1], outs[2], counts, length,
               first_test.passes, second_test.passes);
    } else if (first_alone) {
        RK_CUB(steps, DeviceSelect::Flagged, positions,
               thrust::make_transform_iterator(positions, first_test), write_by(first), counts,
               length);
    } else {
        RK_CUB(steps, DevicePartition::If, positions, write_by(first), write_by(second),
               write_by(rest), counts, length, first_test, second_test);
    }
}

void queue_select(Steps &steps, const rankd_select_args &args) {
    const rk_u64 length = args.shape.length;
    if (length)
        with_word(args.dtype, [&](auto word) { select_words<decltype(word)>(steps, args); });
    else
        steps.clear(steps.outcome(), sizeof(rk_outcome));
    rk_u64 *counts = steps.counts();
    const Column first = column_of(args.first.out_count, 8),
                 second = column_of(args.second.out_count, 8),
                 rest = column_of(args.rest.out_count, 8);
    steps.each(1, [=] __device__(int) {
        first(0, counts[0]);
        second(0, counts[1]);
        rest(0, counts[2] = length - counts[0] - counts[1]);
    });
}

} // namespace rk
