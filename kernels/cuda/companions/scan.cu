/* Scan: running results, and differences. */
#include "kernels/cuda/companions/folding.cuh"

#include <cub/device/device_adjacent_difference.cuh>
#include <cub/device/device_scan.cuh>

namespace rk {

template <class Fold, class Keys>
static void restart_at_runs(Steps &steps, Fold fold, Keys keys, rk_u32 length) {
    steps.each(length, [=] __device__(rk_u32 i) {
        if (i && keys[i] != keys[i - 1])
            fold.put(i, fold.values[i]);
    });
}

template <class Fold>
static void restart_at_rows(Steps &steps, Fold fold, TreeRows rows) {
    steps.each(rows.most, [=] __device__(rk_u32 i) {
        LongRow row = rows[i];
        if (row.length && (!rows.count || *rows.count))
            fold.put(row.first, fold.values[row.first]);
    });
}

static void queue_differences(Steps &steps, const rankd_scan_args &args, const Folding &folding,
                              const TreeRows &rows) {
    auto subtract = [&](auto fold) {
        RK_CUB(steps, DeviceAdjacentDifference::SubtractLeftCopy, fold.values, output_of(fold),
               (int)folding.length, cuda::std::minus<>{});
        if (args.keys)
            with_plain_keys(steps, args.keys, args.key_dtype, folding.length,
                            [&](auto keys) { restart_at_runs(steps, fold, keys, folding.length); });
        else if (rows.most > 1)
            restart_at_rows(steps, fold, rows);
    };
    if (folding.adds_floats())
        return folding.with_sum_of_floats(steps, subtract);
    with_word(args.dtype, [&](auto word) {
        using Word = decltype(word);
        subtract(Sum<Word>{(const Word *)as_words(steps, args.values, args.dtype, folding.length),
                           (Word *)folding.results});
    });
}

template <class Fold>
static void scan_whole(Steps &steps, const Fold &fold, bool exclusive, int length) {
    if (exclusive)
        RK_CUB(steps, DeviceScan::ExclusiveScan, input_of(fold), output_of(fold), operator_of(fold),
               typename Fold::Value{}, length);
    else
        RK_CUB(steps, DeviceScan::InclusiveScan, input_of(fold), output_of(fold), operator_of(fold),
               length);
}

template <class Fold, class Keys>
static void scan_by_key(Steps &steps, const Fold &fold, Keys keys, bool exclusive, int length) {
    const cuda::std::equal_to<> equal;
    if (exclusive)
        RK_CUB(steps, DeviceScan::ExclusiveScanByKey, keys, input_of(fold), output_of(fold),
               operator_of(fold), typename Fold::Value{}, length, equal);
    else
        RK_CUB(steps, DeviceScan::InclusiveScanByKey, keys, input_of(fold), output_of(fold),
               operator_of(fold), length, equal);
}

void queue_scan(Steps &steps, const rankd_scan_args &args) {
    const rk_u32 length = rk_shape_span(&args.shape);
    const Folding folding = folding_of(steps, args, args.dtype, length);
    const TreeRows rows = rows_of(steps, args.shape);
    if (!length)
        return;
    if (args.reduction == RANKD_REDUCTION_DIFFERENCE)
        return queue_differences(steps, args, folding, rows);
    if (folding.adds_floats() || rows.most > 1) /* CUB has no scan of rows */
        return queue_tree(steps, folding, args.exclusive ? EXCLUSIVE : INCLUSIVE,
                          args.keys ? runs_of(steps, args.keys, args.key_dtype, length, nullptr)
                                    : rows);
    folding.with_fold_of_words(steps, [&](auto fold) {
        if (!args.keys)
            return scan_whole(steps, fold, args.exclusive, length);
        with_plain_keys(steps, args.keys, args.key_dtype, length,
                        [&](auto keys) { scan_by_key(steps, fold, keys, args.exclusive, length); });
    });
}

} // namespace rk
