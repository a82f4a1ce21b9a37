/* Top-k by blocks that each run a Selector. Block (x, y) of the grid reads slice y of row x; the
 * routes differ in how the slices' shortlists meet. */
#ifndef RK_CUDA_TOPK_BLOCK_CUH
#define RK_CUDA_TOPK_BLOCK_CUH

#include "kernels/cuda/device/sources.cuh"
#include "kernels/cuda/device/topk_row.cuh"

/* Two blocks share a multiprocessor, so that one's loads cover the other's barriers. */
#define RK_SELECT_KERNEL __global__ __launch_bounds__(RK_SELECT_THREADS, 2)

namespace rk {

template <class Key>
struct BlockTopk {
    using Entry = EntryOf<Key>;

    const rk_selection &how;
    TopkRow<Key> row;
    KeySource<Key> keys;
    Selector<Entry> selector;

    RK_DEVICE BlockTopk(const rk_topk_job &job, const rk_selection &how, Shortlist<Entry> &list)
        : how(how), row(job, blockIdx.x),
          keys(row.keys(), (rk_u32)row.span.length, job.io.order, job.prefer_larger),
          selector(list, how, (rk_u32)row.k) {}

    RK_DEVICE void scan_slice() {
        rk_u32 begin = blockIdx.y * how.slice;
        selector.scan(keys, begin, lesser(begin + how.slice, keys.end()));
    }

    RK_DEVICE void write_row() {
        row.write(selector.finish(), keys.skew, threadIdx.x, RK_SELECT_THREADS);
    }
};

/* One slice: the block has the row to itself. */
template <class Key>
RK_SELECT_KERNEL void topk_stream(rk_topk_job job, rk_selection how) {
    __shared__ Shortlist<EntryOf<Key>> list;
    BlockTopk<Key> block(job, how, list);
    block.scan_slice();
    block.write_row();
}

/* A row's blocks are a cluster, and write their shortlists into the first one's shared memory. */
template <class Key>
RK_SELECT_KERNEL void topk_cluster(rk_topk_job job, rk_selection how) {
#if __CUDA_ARCH__ >= 900
    using Entry = EntryOf<Key>;
    __shared__ Shortlist<Entry> list;
    __shared__ Entry inbox[Shortlist<Entry>::CAPACITY];
    __cluster_barrier_arrive_relaxed();
    BlockTopk<Key> block(job, how, list);
    block.scan_slice();

    __cluster_barrier_wait(); /* the first block has started, so its inbox exists */
    block.selector.hand_over((Entry *)__cluster_map_shared_rank(inbox, 0) + blockIdx.y * how.quota);
    __cluster_barrier_arrive();
    __cluster_barrier_wait(); /* the inbox is full before it is read */
    if (blockIdx.y == 0) {
        block.selector.trim(inbox, gridDim.y * how.quota);
        block.write_row();
    }
#endif
}

/* The shortlists go to the scratch, and topk_merge() follows. */
template <class Key>
RK_SELECT_KERNEL void topk_split(rk_topk_job job, rk_selection how, EntryOf<Key> *shortlists) {
    __shared__ Shortlist<EntryOf<Key>> list;
    BlockTopk<Key> block(job, how, list);
    block.scan_slice();
    block.selector.hand_over(shortlists +
                             ((rk_u64)blockIdx.x * gridDim.y + blockIdx.y) * how.quota);
}

template <class Key>
RK_SELECT_KERNEL void topk_merge(rk_topk_job job, rk_selection how, const EntryOf<Key> *shortlists,
                                 rk_u32 slices) {
    __shared__ Shortlist<EntryOf<Key>> list;
    BlockTopk<Key> block(job, how, list);
    rk_u32 count = slices * how.quota;
    EntrySource<EntryOf<Key>> source = {shortlists + (rk_u64)blockIdx.x * count};
    block.selector.scan(source, 0, count);
    block.write_row();
}

} // namespace rk
#endif
