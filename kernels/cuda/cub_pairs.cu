/* CUB's radix sort of labels with their items. */
#include "kernels/cuda/cub_sort.h"

#include <cub/device/device_radix_sort.cuh>

namespace rk {

template <class Label, class Item>
void cub_sort(Queue &queue, const rk_cuda_sort_plan &plan, Buffers<Label> &labels,
              Buffers<Item> &items, int bits) {
    cub::DoubleBuffer<Label> keys(labels.current, labels.spare);
    cub::DoubleBuffer<Item> values(items.current, items.spare);
    size_t bytes = plan.cub_bytes;
    queue.run([&] {
        return cub::DeviceRadixSort::SortPairs(queue.at<void>(plan.cub_at), bytes, keys, values,
                                               plan.count, 0, bits, queue.stream);
    });
    labels = {keys.Current(), keys.Alternate()};
    items = {values.Current(), values.Alternate()};
}

#define INSTANTIATE(Label, Item)                                                                  \
    template void cub_sort(Queue &, const rk_cuda_sort_plan &, Buffers<Label> &, Buffers<Item> &, \
                           int)
INSTANTIATE(rk_u32, rk_u32);
INSTANTIATE(rk_u64, rk_u32);
INSTANTIATE(rk_u64, rk_u64);

} // namespace rk
