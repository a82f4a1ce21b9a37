/* The top-k routes stream, cluster and split, in which each block runs a Selector. Block (x, y) of
 * the grid reads slice y of row x. The routes differ in how the slices' shortlists are merged. */
#ifndef RK_CUDA_TOPK_BLOCK_CUH
#define RK_CUDA_TOPK_BLOCK_CUH

#include "kernels/cuda/device/job_table.cuh"
#include "kernels/cuda/device/sources.cuh"
#include "kernels/cuda/topk/inbox.cuh"
#include "kernels/cuda/topk/row.cuh"

namespace rk {

template <class Key>
struct BlockTopk {
    using Entry = EntryOf<Key>;

    const rk_selection &how;
    TopkRow<Key> row;
    KeySource<Key> keys;
    Selector<Entry> selector;

    RK_DEVICE BlockTopk(const rk_topk_job &job, const rk_selection &how, Shortlist<Entry> &list,
                        rk_u32 row_index = blockIdx.x)
        : how(how), row(job, row_index, window()),
          keys(row.keys(), (rk_u32)row.span.length, job.io.order, job.prefer_larger),
          selector(list, how, (rk_u32)row.k) {}

    static RK_DEVICE rk_window *window() {
        __shared__ rk_window agreed;
        return &agreed;
    }

    template <rk_u32 VECTORS>
    RK_DEVICE void scan_slice() {
        rk_u32 begin = blockIdx.y * how.slice;
        selector.template scan<VECTORS>(keys, begin, lesser(begin + how.slice, keys.end()));
    }

    RK_DEVICE void write_row() {
        row.write(selector.finish(keys), keys.skew, threadIdx.x, RK_SELECT_THREADS);
    }
};

/* The stream route: one block reads the whole row. Two blocks share a multiprocessor, so that one
 * can load while the other ranks. */
template <class Key>
__global__ void __launch_bounds__(RK_SELECT_THREADS, sizeof(Key) > 4 ? 1 : 2)
    topk_stream(RK_PARAMETER rk_topk_job job, RK_PARAMETER rk_selection how) {
    __shared__ Shortlist<EntryOf<Key>> list;
    BlockTopk<Key> block(job, how, list);
    block.template scan_slice<RK_SELECT_VECTORS>();
    block.write_row();
}

/* The cluster route: a row's blocks send their shortlists to the first block, which merges them. */
template <class Key, rk_u32 VECTORS>
RK_DEVICE void select_in_cluster(const rk_topk_job &job, const rk_selection &how, rk_u32 row) {
#if __CUDA_ARCH__ >= 900
    using Entry = EntryOf<Key>;
    __shared__ Shortlist<Entry> list;
    __shared__ Inbox<Entry, Shortlist<Entry>::CAPACITY> inbox;
    inbox.open();
    BlockTopk<Key> block(job, how, list, row);
    block.template scan_slice<VECTORS>();

    Entry entry = block.selector.hand_over();
    inbox.await_opening();
    if (threadIdx.x < how.share)
        inbox.send(blockIdx.y * how.share + threadIdx.x, entry);
    if (blockIdx.y == 0) {
        inbox.await_entries(gridDim.y * how.share);
        block.selector.trim(inbox.entries, gridDim.y * how.share);
        block.write_row();
    }
#endif
}

template <class Key, rk_u32 VECTORS>
__global__ void __launch_bounds__(RK_SELECT_THREADS, 1)
    topk_cluster(RK_PARAMETER rk_topk_job job, RK_PARAMETER rk_selection how) {
    select_in_cluster<Key, VECTORS>(job, how, blockIdx.x);
}

/* The stream and cluster routes for a launch that several jobs share. */
template <class Key>
__global__ void __launch_bounds__(RK_SELECT_THREADS, 1)
    topk_stream_jobs(const __grid_constant__ rk_job_table table, RK_PARAMETER rk_selection how) {
    __shared__ Shortlist<EntryOf<Key>> list;
    __shared__ rk_topk_job job;
    BlockTopk<Key> block(job, how, list, fetch_job(table, blockIdx.x, job));
    block.template scan_slice<RK_SELECT_VECTORS>();
    block.write_row();
}

template <class Key>
__global__ void __launch_bounds__(RK_SELECT_THREADS, 1)
    topk_cluster_jobs(const __grid_constant__ rk_job_table table, RK_PARAMETER rk_selection how) {
    __shared__ rk_topk_job job;
    select_in_cluster<Key, RK_SELECT_DEEP_VECTORS>(job, how, fetch_job(table, blockIdx.x, job));
}

/* The split route: the blocks write their shortlists to the scratch, and topk_merge() merges
 * them. */
template <class Key>
__global__ void __launch_bounds__(RK_SELECT_THREADS, 1)
    topk_split(RK_PARAMETER rk_topk_job job, RK_PARAMETER rk_selection how,
               EntryOf<Key> *shortlists) {
    __shared__ Shortlist<EntryOf<Key>> list;
    wait_for_earlier_kernels();
    BlockTopk<Key> block(job, how, list);
    block.template scan_slice<RK_SELECT_DEEP_VECTORS>();
    EntryOf<Key> entry = block.selector.hand_over();
    if (threadIdx.x < how.share)
        shortlists[((rk_u64)blockIdx.x * gridDim.y + blockIdx.y) * how.share + threadIdx.x] = entry;
}

template <class Key>
__global__ void __launch_bounds__(RK_SELECT_THREADS, 1)
    topk_merge(RK_PARAMETER rk_topk_job job, RK_PARAMETER rk_selection how,
               const EntryOf<Key> *shortlists, rk_u32 slices) {
    __shared__ Shortlist<EntryOf<Key>> list;
    BlockTopk<Key> block(job, how, list);
    wait_for_earlier_kernels();
    rk_u32 count = slices * how.share;
    SummarySource<EntryOf<Key>> source = {shortlists + (rk_u64)blockIdx.x * count};
    block.selector.template scan<RK_SELECT_DEEP_VECTORS>(source, 0, count);
    block.write_row();
}

} // namespace rk
#endif
