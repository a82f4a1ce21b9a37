/* Each of FlashInfer's top-k kernels, called directly, since its dispatcher leaves out the cluster
 * kernel on Hopper. For sorted output, each is followed by FlashInfer's own sort of the winners. */
#include "tests/bench/cuda/peer.h"

#include <flashinfer/fast_topk_clusters_exact.cuh>
#include <flashinfer/math.cuh> /* which topk.cuh needs and does not include */
#include <flashinfer/topk.cuh>

namespace {

namespace fi = flashinfer::sampling;

constexpr int MOST_K = 2048; /* of the filtered kernel and of the sort */

/* A kernel is a class with serves(), scratch_bytes() and launch(). */

template <int BLOCKS>
struct Cluster {
    /* It loads four keys at a time from a row's start, and faults if that is not aligned.
     * FlashInfer's own wrapper gives a short row one block. */
    static bool serves(const peer_job *job) {
        return job->k <= MOST_K && job->longest % 4 == 0 && (BLOCKS == 1 || job->longest >= 8192) &&
               job->longest / BLOCKS <= 1 << 25;
    }
    static int overflow_stride(const peer_job *job) {
        return job->longest / BLOCKS;
    }
    static size_t scratch_bytes(const peer_job *job) {
        return (size_t)job->rows * BLOCKS * overflow_stride(job) * 4 * sizeof(int);
    }
    /* The wrapper's cache: what is left of the shared memory when two blocks share it. */
    static int cached(int k) {
        return (fi::MAX_SMEM_CARVEOUT / 2 - fi::get_shared_mem_bytes(k, 0) - 1024) / 16;
    }
    template <typename Key>
    static cudaError_t launch(const peer_job *job, void *scratch, cudaStream_t stream) {
        fi::launch_fast_topk_clusters_exact<Key, int32_t>(
            (const Key *)job->keys, job->out_places, (Key *)job->out_keys, job->longest, nullptr,
            (int *)scratch, overflow_stride(job), job->rows, job->longest, job->k, cached(job->k),
            BLOCKS, false, job->k, stream);
        return cudaGetLastError();
    }
};

struct Filtered {
    static bool serves(const peer_job *job) {
        return job->k <= MOST_K && job->longest <= 1 << 24;
    }
    static size_t scratch_bytes(const peer_job *) {
        return 0;
    }
    template <typename Key>
    static cudaError_t launch(const peer_job *job, void *, cudaStream_t stream) {
        return fi::FilteredTopK<Key, int32_t>((Key *)job->keys, job->out_places,
                                              (Key *)job->out_keys, nullptr, job->rows, job->k,
                                              job->longest, false, fi::TopKTieBreak::None, stream);
    }
};

struct Radix {
    /* A row must fit the shared memory of blocks that are all resident. */
    static bool serves(const peer_job *job) {
        return job->longest <= 1 << 22;
    }
    static size_t scratch_bytes(const peer_job *) {
        return 1 << 20; /* as the wrapper gives it */
    }
    template <typename Key>
    static cudaError_t launch(const peer_job *job, void *scratch, cudaStream_t stream) {
        return fi::RadixTopKMultiCTA<Key, int32_t>(
            (Key *)job->keys, job->out_places, (Key *)job->out_keys, nullptr, job->rows, job->k,
            job->longest, (fi::RadixRowState *)scratch, false, stream);
    }
};

template <typename Kernel, typename Key>
cudaError_t select(const peer_job *job, bool sorted, void *scratch, cudaStream_t stream) {
    cudaError_t result = Kernel::template launch<Key>(job, scratch, stream);
    if (result || !sorted)
        return result;
    return fi::StableSortTopKByValue(job->out_places, (Key *)job->out_keys, job->rows, job->k,
                                     job->longest, stream);
}

template <typename Kernel, bool SORTED>
cudaError_t call(const peer_job *job, void *scratch, size_t *bytes, cudaStream_t stream) {
    if (job->ragged || !Kernel::serves(job) || (SORTED && job->k > MOST_K) ||
        (job->dtype != RANKD_F32 && job->dtype != RANKD_BF16))
        return cudaErrorNotSupported;
    *bytes = Kernel::scratch_bytes(job);
    if (!scratch)
        return cudaSuccess;
    return job->dtype == RANKD_F32 ? select<Kernel, float>(job, SORTED, scratch, stream)
                                   : select<Kernel, nv_bfloat16>(job, SORTED, scratch, stream);
}

} // namespace

#define BOTH_ORDERS(Kernel, name)                                                                  \
    {"flashinfer unsorted", FLASHINFER_VERSION " " name, PEER_UNSORTED_TOPK, call<Kernel, false>}, \
    {                                                                                              \
        "flashinfer", FLASHINFER_VERSION " " name, PEER_SORTED_TOPK, call<Kernel, true>            \
    }

const peer_way *peer_ways(void) {
    static const peer_way ways[] = {
        BOTH_ORDERS(Cluster<8>, "cluster of 8"),
        BOTH_ORDERS(Cluster<4>, "cluster of 4"),
        BOTH_ORDERS(Cluster<2>, "cluster of 2"),
        BOTH_ORDERS(Cluster<1>, "cluster of 1"),
        BOTH_ORDERS(Radix, "radix"),
        BOTH_ORDERS(Filtered, "filtered"),
        {},
    };
    return ways;
}
