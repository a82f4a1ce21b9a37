/* Writing a tile that lies in shared memory in the order of its digits, as one run for each digit.
 *
 * Neighbouring threads take neighbouring places, so the cost does not depend on the runs' lengths.
 */
#ifndef RK_CUDA_SORT_RUNS_CUH
#define RK_CUDA_SORT_RUNS_CUH

#include "kernels/cuda/device/rows.cuh"
#include "kernels/cuda/sort/job.h"

namespace rk {

/* In shared memory. A barrier must separate set() from each(). */
template <rk_u32 THREADS>
class Runs {
  public:
    /* The run that is staged from `place` on goes to `position`. One may be set apart. */
    RK_DEVICE void set(rk_u32 digit, rk_u32 place, rk_u64 position, rk_u32 count, bool is_apart) {
        shifts[digit] = position - place;
        if (is_apart)
            apart = {position, place, count};
    }

    /* Calls use(place, position) for each of `count` places, except those with `apart_digit`. */
    template <class Use>
    RK_DEVICE void each(const rk_u8 *digits, rk_u32 count, rk_u32 apart_digit, Use use) const {
        constexpr rk_u32 BATCH = 4;
        rk_u32 place = threadIdx.x;
#pragma unroll 1
        for (; apart_digit >= RK_DIGITS && place + (BATCH - 1) * THREADS < count;
             place += BATCH * THREADS) {
            rk_u64 positions[BATCH];
            each_of<BATCH>(BATCH, [&](rk_u32 i) {
                positions[i] = shifts[digits[place + i * THREADS]] + place;
            });
            each_of<BATCH>(BATCH,
                           [&](rk_u32 i) { use(place + i * THREADS, positions[i] + i * THREADS); });
        }
#pragma unroll 1
        for (; place < count; place += THREADS)
            if (const rk_u32 digit = digits[place]; digit != apart_digit)
                use(place, shifts[digit] + place);
    }

    template <class Use>
    RK_DEVICE void each_apart(Use use) const {
#pragma unroll 1
        for (rk_u32 i = threadIdx.x; i < apart.count; i += THREADS)
            use(apart.place + i, apart.position + i);
    }

  private:
    rk_u64 shifts[RK_DIGITS];
    struct {
        rk_u64 position;
        rk_u32 place, count;
    } apart;
};

} // namespace rk
#endif
