/* Exact scans that start again: with each run of equal keys, or with each row. */
#include "kernels/cuda/companions/folding.cuh"

#include <cub/device/device_scan.cuh>

namespace rk {

template <class Keys, class GoesOn>
static void scan_by(Steps &steps, const Folding &folding, bool exclusive, Keys keys,
                    GoesOn goes_on) {
    const int length = folding.length;
    folding.with_exact_fold([&](auto fold) {
        const typename decltype(fold)::Value zero = 0;
        if (exclusive)
            RK_CUB(steps, DeviceScan::ExclusiveScanByKey, keys, input_of(fold), output_of(fold),
                   operator_of(fold), zero, length, goes_on);
        else
            RK_CUB(steps, DeviceScan::InclusiveScanByKey, keys, input_of(fold), output_of(fold),
                   operator_of(fold), length, goes_on);
    });
}

void scan_runs(Steps &steps, const Folding &folding, bool exclusive, const void *keys,
               rankd_dtype dtype) {
    with_plain_keys(keys, dtype, [&](auto plain) {
        scan_by(steps, folding, exclusive, plain, cuda::std::equal_to<>{});
    });
}

struct IsHead {
    const rk_u32 *marks;

    RK_DEVICE rk_u8 operator()(rk_u32 at) const {
        return __ldg(marks + at / 32) >> at % 32 & 1;
    }
};

struct SecondIsNoHead {
    RK_DEVICE bool operator()(rk_u8, rk_u8 is_head) const {
        return !is_head;
    }
};

/* CUB has no scan of rows, so a value's key is a bit that says whether a row begins with it. */
void scan_rows(Steps &steps, const Folding &folding, bool exclusive, const TreeRows &rows) {
    const rk_u32 words = folding.length / 32 + 1;
    rk_u32 *marks = steps.take<rk_u32>(words);
    steps.clear(marks, words * sizeof *marks);
    steps.each(rows.most, [=] __device__(rk_u32 i) {
        LongRow row = rows[i];
        if (row.length)
            atomicOr(marks + row.first / 32, 1U << row.first % 32);
    });
    scan_by(steps, folding, exclusive, read_by(IsHead{marks}), SecondIsNoHead{});
}

} // namespace rk
