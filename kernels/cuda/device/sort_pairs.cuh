/* The kernels around radix sorts of (label, item) pairs, which serve any shape and any outputs.
 *
 * The items number the keys: all of them for segments, and those inside rows otherwise. They are
 * sorted with their ranks as labels and then, stably, with their rows as labels, so that the cost
 * is the same however the keys divide into rows. */
#ifndef RK_CUDA_SORT_PAIRS_CUH
#define RK_CUDA_SORT_PAIRS_CUH

#include "kernels/cuda/device/entry.cuh"

namespace rk {

/* Where an item lies among the keys. */
template <class Item>
RK_DEVICE rk_u64 element_of(const rk_rows &rows, Item item) {
    if (rows.offsets || rows.stride == rows.length)
        return item;
    return item + item / (Item)rows.length * (rows.stride - rows.length);
}

/* A row's number. Segments count from 1, between the keys before the first and after the last. */
template <class Item>
RK_DEVICE rk_u64 row_label(const rk_rows &rows, Item item) {
    if (!rows.offsets)
        return item / (Item)rows.length;
    rk_u64 low = 0, high = rows.count + 1;
    while (low < high) {
        rk_u64 middle = low + (high - low) / 2;
        if (rows.offsets[middle] <= (long long)item)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

template <class Key, class Label, class Item>
__global__ void sort_label_by_rank(rk_job job, rk_u64 count, Label *labels, Item *items) {
    for (rk_u64 i = grid_thread(); i < count; i += grid_threads()) {
        labels[i] = rank_of(job.order, ((const Key *)job.keys)[element_of(job.rows, (Item)i)]);
        items[i] = (Item)i;
    }
}

template <class Label, class Item>
__global__ void sort_label_by_row(rk_rows rows, rk_u64 count, Label *labels, const Item *items) {
    for (rk_u64 i = grid_thread(); i < count; i += grid_threads())
        labels[i] = (Label)row_label(rows, items[i]);
}

/* For a single row, whose labels are still ranks. */
template <class Key, class Label, class Item>
__global__ void sort_write_array(rk_job job, rk_u64 count, const Label *labels, const Item *items) {
    for (rk_u64 i = grid_thread(); i < count; i += grid_threads())
        store_result(job, i, result_of(job, 0, items[i], (Key)labels[i]));
}

template <class Key, class Label, class Item>
__global__ void sort_write_rows(rk_job job, rk_u64 count, const Label *labels, const Item *items) {
    for (rk_u64 i = grid_thread(); i < count; i += grid_threads()) {
        rk_u64 row = (rk_u64)labels[i] - (job.rows.offsets != nullptr);
        if (row >= job.rows.count)
            continue;
        Span span = row_span(job.rows, row);
        rk_u64 index = element_of(job.rows, items[i]) - span.first;
        store_result(job, element_of(job.rows, (Item)i), result_at<Key>(job, span.first, index));
    }
}

/* Makes the indices of a stretch of a row count from the row's start. */
template <class Index>
__global__ void shift_indices(Index *indices, rk_u64 count, Index amount) {
    for (rk_u64 i = grid_thread(); i < count; i += grid_threads())
        indices[i] += amount;
}

} // namespace rk
#endif
