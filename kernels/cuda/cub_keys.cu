/* CUB's radix sort of labels alone. */
#include "kernels/cuda/cub_sort.h"

#include <cub/device/device_radix_sort.cuh>

namespace rk {

template <class Label>
void cub_sort(Queue &queue, const rk_cuda_sort_plan &plan, Buffers<Label> &labels, int bits) {
    cub::DoubleBuffer<Label> keys(labels.current, labels.spare);
    size_t bytes = plan.cub_bytes;
    queue.run([&] {
        return cub::DeviceRadixSort::SortKeys(queue.at<void>(plan.cub_at), bytes, keys, plan.count,
                                              0, bits, queue.stream);
    });
    labels = {keys.Current(), keys.Alternate()};
}

template <class Label>
void cub_sort_top_digit(Queue &queue, const rk_cuda_sort_plan &plan, const Label *from, Label *to) {
    constexpr int BITS = 8 * sizeof(Label);
    size_t bytes = plan.cub_bytes;
    queue.run([&] {
        return cub::DeviceRadixSort::SortKeys(queue.at<void>(plan.cub_at), bytes, from, to,
                                              plan.count, BITS - RK_DIGIT_BITS, BITS, queue.stream);
    });
}

#define INSTANTIATE(Label)                                                             \
    template void cub_sort(Queue &, const rk_cuda_sort_plan &, Buffers<Label> &, int); \
    template void cub_sort_top_digit(Queue &, const rk_cuda_sort_plan &, const Label *, Label *)
INSTANTIATE(rk_u8);
INSTANTIATE(rk_u16);
INSTANTIATE(rk_u32);
INSTANTIATE(rk_u64);

} // namespace rk
