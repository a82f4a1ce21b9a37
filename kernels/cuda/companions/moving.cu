/* The companions that move whole arrays and change no element: copy, gather and merge. */
#include "kernels/cuda/companions/steps.cuh"
#include "kernels/cuda/device/merge.cuh"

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

void queue_gather(Steps &steps, const rankd_gather_args &args) {
    steps.clear(steps.outcome(), sizeof(rk_outcome));
    uintptr_t grain = (uintptr_t)args.items | (uintptr_t)args.out_items | args.item_bytes;
    if (grain % 16 == 0)
        gather_by<uint4>(steps, args);
    else
        with_key(grain & -grain, [&](auto unit) { gather_by<decltype(unit)>(steps, args); });
}

template <class Word>
static void merge_words(Steps &steps, const rankd_merge_args &args) {
    const rk_u32 left_length = args.shape.length, right_length = args.other_length;
    const rk_u32 total = left_length + right_length, tiles = rk_ceil_div(total, MERGE_TILE<Word>);
    rk_u32 *splits = steps.take<rk_u32>(tiles + 1);
    rk_u64 *fault = steps.fault();
    const MergeJob<Word> job = {
        (const Word *)as_words(steps, args.keys, args.dtype, left_length),
        (const Word *)as_words(steps, args.other_keys, args.dtype, right_length),
        left_length,
        right_length,
        {word_order(args.dtype, args.descending)},
        {{args.keys, args.other_keys, column_of(args.out_keys, rankd_dtype_bytes(args.dtype))},
         {args.values, args.other_values, column_of(args.out_values, args.value_bytes)}},
        splits,
        steps.counts()};

    const Column out_count = column_of(args.out_count, sizeof(int64_t));
    steps.each(tiles + 1, [=] __device__(rk_u32 tile) {
        splits[tile] = cub::MergePath(job.left, job.right, left_length, right_length,
                                      lesser(tile * MERGE_TILE<Word>, total),
                                      [&](Word a, Word b) { return job.rank(a) < job.rank(b); });
        if (!tile) {
            *fault = *job.unsorted = 0;
            out_count(0, total);
        }
    });
    if (tiles)
        steps.launch(merge_tiles<Word>, Queue::Grid{tiles}, job);

    /* The tiles know that the keys fall somewhere, but not where they first do. */
    const rk_u32 threads = rk_min(total, 1 << 16);
    steps.each(threads, [=] __device__(rk_u32 at) {
        for (; *job.unsorted && at < total; at += threads)
            if (at < left_length ? job.falls_at(job.left, at)
                                 : job.falls_at(job.right, at - left_length))
                return note_fault(fault, at);
    });
}

void queue_merge(Steps &steps, const rankd_merge_args &args) {
    with_word(args.dtype, [&](auto word) { merge_words<decltype(word)>(steps, args); });
}

} // namespace rk
