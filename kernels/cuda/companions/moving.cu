/* The companions that move whole arrays and change no element: copy, gather and merge. */
#include "kernels/cuda/companions/merge.cuh"
#include "kernels/cuda/companions/steps.cuh"

namespace rk {

void queue_copy(Steps &steps, const rankd_copy_args &args) {
    steps.run([&] {
        return cudaMemcpyAsync(args.out_items, args.items, args.shape.length * args.item_bytes,
                               cudaMemcpyDefault, steps.queue.stream);
    });
}

/* Neighbouring threads move the units of one item. */
template <class Unit>
static void gather_by(Steps &steps, const rankd_gather_args &args) {
    const rk_u32 units = args.item_bytes / sizeof(Unit);
    const rk_u64 item_count = args.other_length;
    const bool is_narrow = args.index_type == RANKD_I32;
    const void *indices = args.indices;
    const Unit *items = (const Unit *)args.items;
    Unit *out = (Unit *)args.out_items;
    rk_u64 *fault = steps.fault();
    steps.each(args.shape.length * units, [=] __device__(rk_u64 i) {
        rk_u64 at = units == 1 ? i : i / units;
        rk_u64 index =
            is_narrow ? __ldg((const int *)indices + at) : __ldg((const long long *)indices + at);
        if (index < item_count)
            out[i] = __ldg(items + (index - at) * units + i);
        else
            note_fault(fault, at);
    });
}

void queue_items(Steps &steps, const rankd_gather_args &args) {
    uintptr_t grain = (uintptr_t)args.items | (uintptr_t)args.out_items | args.item_bytes;
    if (grain % 16 == 0)
        gather_by<uint4>(steps, args);
    else
        with_key(grain & -grain, [&](auto unit) { gather_by<decltype(unit)>(steps, args); });
}

void queue_gather(Steps &steps, const rankd_gather_args &args) {
    steps.clear(steps.outcome(), sizeof(rk_outcome));
    queue_items(steps, args);
    steps.report();
}

template <class Key>
static void merge_keys(Steps &steps, const rankd_merge_args &args) {
    const rk_u32 tiles = rk_ceil_div(args.shape.length + args.other_length, MERGE_TILE<Key>);
    const MergeJob<Key> job = {
        (const Key *)args.keys,
        (const Key *)args.other_keys,
        (rk_u32)args.shape.length,
        (rk_u32)args.other_length,
        {rk_key_order_of(args.dtype, args.descending)},
        (Key *)args.out_keys,
        {args.values, args.other_values, column_of(args.out_values, args.value_bytes)},
        steps.take<rk_u32>(tiles + 1),
        steps.counts(),
        steps.fault()};
    steps.launch(split_merge<Key>, steps.early(blocks_for(tiles + 1, RK_THREADS)), job, tiles,
                 column_of(args.out_count, sizeof(int64_t)));
    if (tiles) {
        steps.launch(merge_tiles<Key>, steps.early(tiles), job);
        steps.launch(find_fall<Key>, steps.early(rk_min(tiles, steps.gpu->multiprocessors)), job);
    }
    steps.report();
}

void queue_merge(Steps &steps, const rankd_merge_args &args) {
    with_key_of(args.dtype, [&](auto key) { merge_keys<decltype(key)>(steps, args); });
}

} // namespace rk
