/* What the GPU's kernels for columns share. */
#ifndef RK_CUDA_COLUMNS_CUH
#define RK_CUDA_COLUMNS_CUH

#include "kernels/columns/column.h"
#include "kernels/cuda/companions/steps.cuh"

namespace rk {

/* Element `at` of an array of numbers whose width is known only at run time. */
RK_DEVICE rk_u64 number_at(const void *values, rk_u32 bytes, rk_u64 at) {
    return bytes >= 8   ? ((const rk_u64 *)values)[at]
           : bytes == 4 ? ((const rk_u32 *)values)[at]
           : bytes == 2 ? ((const rk_u16 *)values)[at]
                        : ((const rk_u8 *)values)[at];
}

RK_DEVICE rk_u64 rank_of_number(rk_key_order order, rk_u32 bytes, rk_u64 number) {
    return bytes >= 8   ? rk_rank64(order, number)
           : bytes == 4 ? rk_rank32(order, (rk_u32)number)
           : bytes == 2 ? rk_rank16(order, (rk_u16)number)
                        : number ^ order.flip;
}

/* The last i from `low` to `high` for which starts[i] <= position. That holds for `low`. */
template <class Start>
RK_DEVICE rk_u32 last_begun(const Start *starts, rk_u32 low, rk_u32 high, rk_u64 position) {
    while (low < high) {
        const rk_u32 middle = low + (high - low + 1) / 2;
        if ((rk_u64)starts[middle] <= position)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

/* Raises a maximum that the whole grid shares, and that most values do not raise. */
template <class T>
RK_DEVICE void raise(T *maximum, T value) {
    if (*(volatile T *)maximum < value)
        atomicMax(maximum, value);
}

} // namespace rk
#endif
