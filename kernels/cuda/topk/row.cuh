/* One row of a top-k: where it lies, how many results it has, and writing them. */
#ifndef RK_CUDA_TOPK_ROW_CUH
#define RK_CUDA_TOPK_ROW_CUH

#include "kernels/cuda/topk/select.cuh"

namespace rk {

/* The block calls use(i, load(i)) for each i below `count`, with AT_ONCE loads in flight in each
 * thread. A thread that is past the end loads its first item again, which saves a branch. */
template <rk_u32 AT_ONCE, class Load, class Use>
RK_DEVICE void for_each_in_block(rk_u32 count, Load load, Use use) {
#pragma unroll 1
    for (rk_u32 first = threadIdx.x; first < count; first += AT_ONCE * blockDim.x) {
        decltype(load(first)) loaded[AT_ONCE];
#pragma unroll
        for (rk_u32 i = 0; i < AT_ONCE; i++)
            loaded[i] = load(first + i * blockDim.x < count ? first + i * blockDim.x : first);
#pragma unroll
        for (rk_u32 i = 0; i < AT_ONCE; i++)
            if (first + i * blockDim.x < count)
                use(first + i * blockDim.x, loaded[i]);
    }
}

template <class Key>
struct TopkRow {
    const rk_topk_job &job;
    rk_u64 row;
    Span span; /* of the keys that are ranked */
    rk_u64 k;  /* clamped to the row and to the output */

    /* Each warp reads the row's start and length for itself. They may be changing, so the warps
     * must not rely on each other to fill any memory. */
    RK_DEVICE TopkRow(const rk_topk_job &job, rk_u64 row)
        : TopkRow(job, row, [](rk_window own) {
              return rk_window{__shfl_sync(ALL_LANES, own.start, 0),
                               __shfl_sync(ALL_LANES, own.length, 0)};
          }) {}

    /* The whole block gets the same start and length, by way of `agreed` in shared memory. */
    RK_DEVICE TopkRow(const rk_topk_job &job, rk_u64 row, rk_window *agreed)
        : TopkRow(job, row, [=](rk_window own) {
              if (threadIdx.x == 0)
                  *agreed = own;
              __syncthreads(); /* the window is written before it is read */
              return *agreed;
          }) {}

    RK_DEVICE const Key *keys() const {
        return (const Key *)job.io.keys + span.first;
    }

    static RK_DEVICE Result<Key> padding() {
        return {0, -1, {}};
    }

    RK_DEVICE void store(rk_u64 place, Result<Key> result) const {
        if (rk_paging_is_given(&job.paging) && result.index >= 0)
            result.index = rk_paged_index(&job.paging, rk_row_pages_of(&job.paging, row),
                                          (rk_u32)result.index);
        store_result(job.io, row * job.width + place, result);
    }

    RK_DEVICE void store_count() const {
        if (job.out_counts)
            job.out_counts[row] = (long long)k;
    }

    /* Writes the whole row of each output from winners that are sorted greatest first. The caller
     * is thread `thread` of the `threads` that share the work. A winner's index is its position
     * minus `skew`. */
    RK_DEVICE void write(Winners<EntryOf<Key>> winners, rk_u32 skew, rk_u32 thread,
                         rk_u32 threads) const {
        winners.count = lesser(winners.count, (rk_u32)k);
#pragma unroll 1
        for (rk_u64 place = thread; place < job.width; place += threads) {
            Result<Key> result = padding();
            if (place < winners.count) {
                EntryOf<Key> entry = in_input_order(winners, (rk_u32)place);
                rk_u32 index = ((rk_u32)entry ^ tag_flip(job.prefer_larger)) - skew;
                if (index < span.length) /* unless the offsets changed under us */
                    result = result_of(job.io, span.first, index, entry_rank<Key>(entry));
            }
            store(place, result);
        }
        if (thread == 0)
            store_count();
    }

    /* The same for a whole block and thousands of winners. index_at(place) must be within the row.
     * Writing one output at a time keeps branches out of the loops. */
    template <class IndexAt, class KeyAt>
    RK_DEVICE void write_each(IndexAt index_at, KeyAt key_at) const {
        const rk_job &io = job.io;
        auto write = [&](auto *output, auto result_at) {
            output += row * job.width;
            forget(output); /* or the compiler multiplies again for each store */
            for_each_in_block<4>((rk_u32)k, result_at,
                                 [&](rk_u32 place, auto result) { output[place] = result; });
        };
        auto write_indices = [&](auto result_at) {
            if (io.index_bytes == sizeof(int))
                write((int *)io.out_indices, result_at);
            else
                write((long long *)io.out_indices, result_at);
        };
        if (io.out_indices && rk_paging_is_given(&job.paging)) {
            const rk_row_pages pages = rk_row_pages_of(&job.paging, row);
            write_indices(
                [&](rk_u32 place) { return rk_paged_index(&job.paging, pages, index_at(place)); });
        } else if (io.out_indices) {
            write_indices(index_at);
        }
        if (io.out_keys)
            write((Key *)io.out_keys, key_at);
#pragma unroll 1
        for (rk_u64 place = (io.out_values ? 0 : k) + threadIdx.x; place < job.width;
             place += blockDim.x)
            if (place < k)
                store_value(io, row * job.width + place,
                            load_value(io, span.first + index_at((rk_u32)place)));
            else
                store_result(io, row * job.width + place, padding());
        if (threadIdx.x == 0)
            store_count();
    }

  private:
    template <class Agree>
    RK_DEVICE TopkRow(const rk_topk_job &job, rk_u64 row, Agree agree)
        : job(job), row(row), span{row * job.io.rows.stride, job.io.rows.length}, k(job.most) {
        if (!job.is_irregular)
            return;
        if (job.starts || job.lengths) {
            const rk_window window =
                agree(rk_window_of(job.starts, job.lengths, row, (rk_u32)span.length));
            span = {span.first + window.start, window.length};
        } else {
            span = row_span(job.io.rows, row);
        }
        k = lesser(job.row_k ? clamped(job.row_k[row], k) : k, span.length);
    }

    /* The winner that belongs at `place`. When larger indices are preferred, each run of equal keys
     * is sorted backwards, so this reverses it. */
    RK_DEVICE EntryOf<Key> in_input_order(Winners<EntryOf<Key>> winners, rk_u32 place) const {
        rk_u32 first = place, last = place;
        if (job.prefer_larger) {
            Key rank = entry_rank<Key>(winners.entries[place]);
            while (first > 0 && entry_rank<Key>(winners.entries[first - 1]) == rank)
                first--;
            while (last + 1 < winners.count && entry_rank<Key>(winners.entries[last + 1]) == rank)
                last++;
        }
        return winners.entries[first + last - place];
    }
};

} // namespace rk
#endif
