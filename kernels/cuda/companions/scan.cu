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
        if (row.length)
            fold.put(row.first, fold.values[row.first]);
    });
}

static void queue_differences(Steps &steps, const rankd_scan_args &args, const Folding &folding,
                              const TreeRows &rows) {
    auto subtract = [&](auto fold) {
        RK_CUB(steps, DeviceAdjacentDifference::SubtractLeftCopy, fold.values, output_of(fold),
               (int)folding.length, cuda::std::minus<typename decltype(fold)::Value>{});
        if (args.keys)
            with_plain_keys(args.keys, args.key_dtype,
                            [&](auto keys) { restart_at_runs(steps, fold, keys, folding.length); });
        else if (rows.most > 1)
            restart_at_rows(steps, fold, rows);
    };
    if (folding.adds_floats())
        folding.with_sum_of_floats(subtract);
    else
        with_key_of(args.dtype, [&](auto key) { subtract(folding.sum<decltype(key)>()); });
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

void queue_scan(Steps &steps, const rankd_scan_args &args) {
    const Folding folding = folding_of(args, args.dtype);
    const rk_u32 length = folding.length;
    const TreeRows rows = rows_of(steps, args.shape);
    if (!length)
        return;
    if (args.reduction == RANKD_REDUCTION_DIFFERENCE)
        queue_differences(steps, args, folding, rows);
    else if (folding.adds_floats())
        queue_tree(steps, folding, args.exclusive ? EXCLUSIVE : INCLUSIVE,
                   args.keys ? runs_of(steps, args.keys, args.key_dtype, length, nullptr) : rows);
    else if (args.keys)
        scan_runs(steps, folding, args.exclusive, args.keys, args.key_dtype);
    else if (rows.most > 1)
        scan_rows(steps, folding, args.exclusive, rows);
    else
        folding.with_exact_fold(
            [&](auto fold) { scan_whole(steps, fold, args.exclusive, length); });
}

} // namespace rk
