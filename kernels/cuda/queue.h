/* What the CUDA C++ launchers share: a queue of work on a stream, and the conversion of an
 * operation's arguments to a kernel's. */
#ifndef RK_CUDA_QUEUE_H
#define RK_CUDA_QUEUE_H

#include "kernels/cuda/launch.h"
#include "proto/ops/key_type.h"

#include <cuda_runtime.h>

namespace rk {

/* Keeps the first error and queues nothing after it, since later steps trust the earlier ones. */
struct Queue {
    cudaStream_t stream;
    char *scratch;
    cudaError_t error = cudaSuccess;

    enum Manner {
        PLAIN,
        CLUSTER_TO_A_ROW, /* each cluster spans the grid's y axis */
        ONE_CLUSTER,
        COOPERATIVE,
        EARLY, /* for a kernel that begins with wait_for_earlier_kernels() */
    };

    static Manner early_if(bool wanted) {
        return wanted ? EARLY : PLAIN;
    }

    struct Grid {
        dim3 blocks;
        unsigned threads = RK_THREADS;
        size_t shared_bytes = 0;
        Manner manner = PLAIN;
        bool starts_early = false; /* as well, for a cluster */
    };

    template <class T>
    T *at(uint64_t offset) const {
        return (T *)(scratch + offset);
    }

    template <class Step>
    void run(Step step) {
        if (!error)
            error = step();
    }

    template <class... Parameters, class... Arguments>
    void launch(void (*kernel)(Parameters...), Grid grid, const Arguments &...arguments) {
        cudaLaunchAttribute manners[] = {attribute_of(grid), attribute_of({1, 0, 0, EARLY})};
        const bool is_plain = grid.manner == PLAIN;
        cudaLaunchConfig_t config = {grid.blocks,        grid.threads,
                                     grid.shared_bytes,  stream,
                                     manners + is_plain, (unsigned)(!is_plain + grid.starts_early)};
        run([&] { return cudaLaunchKernelEx(&config, kernel, arguments...); });
    }

    void set(const void *kernel, cudaFuncAttribute attribute, int value) {
        run([&] { return cudaFuncSetAttribute(kernel, attribute, value); });
    }

    /* Lets `kernel` run in clusters of 16 blocks. Returns whether the current device has room for
     * such a cluster. */
    bool allow_wide_clusters(const void *kernel, unsigned threads, size_t shared_bytes) {
        int blocks = 0;
        cudaLaunchConfig_t config = {RK_CUDA_WIDE_CLUSTER, threads, shared_bytes};
        set(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1);
        run([&] { return cudaOccupancyMaxPotentialClusterSize(&blocks, kernel, &config); });
        return blocks >= RK_CUDA_WIDE_CLUSTER;
    }

    static cudaLaunchAttribute attribute_of(const Grid &grid) {
        cudaLaunchAttribute attribute = {cudaLaunchAttributeClusterDimension};
        if (grid.manner == COOPERATIVE) {
            attribute.id = cudaLaunchAttributeCooperative;
            attribute.val.cooperative = 1;
        } else if (grid.manner == EARLY) {
            attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
            attribute.val.programmaticStreamSerializationAllowed = 1;
        } else {
            attribute.val.clusterDim = {grid.manner == ONE_CLUSTER ? grid.blocks.x : 1,
                                        grid.blocks.y, 1};
        }
        return attribute;
    }
};

/* The grid size for a grid-stride loop over `count` items, with `each` items for a block. */
inline unsigned blocks_for(uint64_t count, uint64_t each) {
    return (unsigned)rk_min(rk_ceil_div(count, each), INT32_MAX);
}

/* Calls `use` with an unsigned integer as wide as the key, since kernels are compiled for each
 * width and not for each type. */
template <class Use>
void with_key(uint32_t key_bytes, Use use) {
    switch (key_bytes) {
    case 1:
        return use(rk_u8{});
    case 2:
        return use(rk_u16{});
    case 4:
        return use(rk_u32{});
    default:
        return use(rk_u64{});
    }
}

template <class Args>
rk_job job_of(const Args &args, bool reversed) {
    return {
        rk_cuda_rows(&args.shape),
        rk_key_order_of(args.dtype, reversed),
        args.keys,
        args.values,
        args.out_keys,
        args.out_indices,
        args.out_values,
        (rk_u32)rankd_dtype_bytes(args.dtype),
        (rk_u32)rankd_dtype_bytes(args.index_type),
        args.value_bytes,
    };
}

void queue_passes(Queue &queue, const rk_cuda_sort_plan &plan, const rankd_sort_args &args);
void load_passes(Queue &queue, const rankd_gpu *gpu);
void queue_cut_topk(Queue &queue, const rk_cuda_topk_plan &plan, rankd_dtype dtype,
                    const rk_topk_job &job);
void queue_radix_topk(Queue &queue, const rk_cuda_topk_plan &plan, const rankd_topk_args &args,
                      const rk_topk_job &job);

} // namespace rk
#endif
