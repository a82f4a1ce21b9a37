/* Group: one result for each run of equal keys. */
#include "kernels/cuda/companions/folding.cuh"
#include "kernels/cuda/device/runs.cuh"

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_run_length_encode.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

namespace rk {

TreeRows runs_of(Steps &steps, const void *keys, rankd_dtype dtype, rk_u32 length, void *out_keys) {
    const rk_u32 stretches = rk_ceil_div(length, RUN_STRETCH);
    const void *words = as_words(steps, keys, dtype, length);
    rk_u32 *marks = steps.take<rk_u32>(stretches * RK_WARP),
           *before = steps.take<rk_u32>(stretches + 1);
    rk_u32 *edges = steps.take<rk_u32>(length + 1);
    with_word(dtype, [&](auto word) {
        using Word = decltype(word);
        const RunJob<Word> job = {
            (const Word *)words, {word_order(dtype)}, length, marks, before, edges,
            {(Word *)out_keys},  steps.counts()};
        const Queue::Grid grid = {blocks_for(stretches, RK_WARPS)};
        steps.launch(mark_heads<Word>, grid, job);
        RK_CUB(steps, DeviceScan::ExclusiveSum, before, before, stretches + 1);
        steps.launch(list_heads<Word>, grid, job);
    });
    return {edges, nullptr, length, length, (const rk_u32 *)steps.counts()};
}

/* Lengths and values each take a pass over the keys. */
template <class Keys>
static void group_by(Steps &steps, const rankd_group_args &args, const Folding &folding, Keys keys,
                     void *wanted_keys) {
    using Word = typename Keys::value_type;
    const int length = folding.length;
    Word *out_keys = args.out_keys ? (Word *)wanted_keys : steps.take<Word>(length);
    rk_u64 *count = steps.counts();
    if (args.out_lengths && args.index_type == RANKD_I32)
        RK_CUB(steps, DeviceRunLengthEncode::Encode, keys, out_keys, (int32_t *)args.out_lengths,
               count, length);
    else if (args.out_lengths)
        RK_CUB(steps, DeviceRunLengthEncode::Encode, keys, out_keys, (int64_t *)args.out_lengths,
               count, length);
    else if (!args.values)
        RK_CUB(steps, DeviceSelect::Unique, keys, out_keys, count, length);
    if (args.values && args.reduction == RANKD_REDUCTION_FIRST)
        with_word(args.value_dtype, [&](auto word) {
            auto *values =
                (const decltype(word) *)as_words(steps, args.values, args.value_dtype, length);
            RK_CUB(steps, DeviceSelect::UniqueByKey, keys, values, out_keys,
                   (decltype(word) *)folding.results, count, length);
        });
    else if (args.values && !folding.adds_floats())
        folding.with_fold_of_words(steps, [&](auto fold) {
            RK_CUB(steps, DeviceReduce::ReduceByKey, keys, out_keys, input_of(fold),
                   output_of(fold), count, operator_of(fold), length);
        });
}

void queue_group(Steps &steps, const rankd_group_args &args) {
    const rk_u32 length = args.shape.length;
    const rk_u64 *count = steps.counts();
    const Folding folding = folding_of(steps, args, args.value_dtype, length, count);
    void *out_keys = words_for(steps, args.out_keys, args.dtype, length, count);
    const bool needs_tree = args.values && folding.adds_floats();
    if (!length)
        steps.clear(steps.outcome(), sizeof(rk_outcome));
    if (length && (args.out_lengths || !needs_tree))
        with_plain_keys(steps, args.keys, args.dtype, length,
                        [&](auto keys) { group_by(steps, args, folding, keys, out_keys); });
    if (length && needs_tree)
        queue_tree(steps, folding, LAST, runs_of(steps, args.keys, args.dtype, length, out_keys));
    if (int64_t *out_count = args.out_count)
        steps.each(1, [=] __device__(int) { *out_count = *count; });
}

} // namespace rk
