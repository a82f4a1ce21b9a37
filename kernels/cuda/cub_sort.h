/* CUB's stable radix sort of unsigned integers, compiled once for each width.
 *
 * It counts and then scatters, so keys that changed meanwhile would send it out of bounds: give it
 * nothing to read but the scratch. */
#ifndef RK_CUDA_CUB_SORT_H
#define RK_CUDA_CUB_SORT_H

#include "kernels/cuda/queue.h"

namespace rk {

/* A sort reads `current`, writes both, and leaves `current` pointing at the result. */
template <class T>
struct Buffers {
    T *current, *spare;
};

/* Each sorts `plan.count` elements by their low `bits`. */
template <class Label>
void cub_sort(Queue &queue, const rk_cuda_sort_plan &plan, Buffers<Label> &labels, int bits);

template <class Label, class Item>
void cub_sort(Queue &queue, const rk_cuda_sort_plan &plan, Buffers<Label> &labels,
              Buffers<Item> &items, int bits);

/* Sorts by the top digit alone. That is one pass, which never reads `to`. */
template <class Label>
void cub_sort_top_digit(Queue &queue, const rk_cuda_sort_plan &plan, const Label *from, Label *to);

} // namespace rk
#endif
