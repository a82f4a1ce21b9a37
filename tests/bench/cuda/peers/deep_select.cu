/* DeepSelect, as SGLang's package has it. Each of its tunings is tried, in place of SGLang's choice
 * among them. It sorts only f32. */
#include "tests/bench/cuda/peer.h"

#include <deep_select/entry.cuh>

namespace {

constexpr int SEGMENT = 512, ROW_ALIGNMENT = 128, SHORTEST_FOR_CLUSTER = 16385;

template <class Key, bool SORTED, int MOST_K, int THREADS, int RESIDENT, int ROUND, int RECONSTRUCT,
          int DEPTH, int BLOCKS = 1>
cudaError_t call(const peer_job *job, void *scratch, size_t *bytes, cudaStream_t stream) {
    using Config = TopkSelectConfig<Key, int32_t, SORTED, false, SORTED, MOST_K, THREADS, RESIDENT,
                                    ROUND, RECONSTRUCT, DEPTH, SEGMENT, BLOCKS, false>;
    if (job->dtype != (sizeof(Key) == 4 ? RANKD_F32 : RANKD_BF16) || job->k > MOST_K ||
        job->longest * sizeof(Key) % ROW_ALIGNMENT || job->longest >= MAX_VOCAB_SIZE ||
        (BLOCKS > 1 && job->longest < SHORTEST_FOR_CLUSTER))
        return cudaErrorNotSupported;
    *bytes = 0;
    if (!scratch)
        return cudaSuccess;
    const TopkSelectArgs args = {
        (uint32_t)job->rows,
        (uint32_t)job->longest,
        (uint32_t)job->k,
        const_cast<void *>(job->keys),
        job->out_keys,
        job->out_places,
        nullptr,
        job->padded ? const_cast<int *>(job->lengths) : nullptr,
        nullptr,
        (uint64_t)job->longest,
        (uint64_t)job->width,
        (uint64_t)job->width,
        SORTED,
        false,
        SORTED,
        -1,
        0,
        false,
        sglang::host::runtime::get_max_smem_per_block(0),
        stream,
    };
    try {
        if constexpr (BLOCKS > 1)
            topk_select_bf16_cluster::run_topk_select_kernel<Config>(args);
        else
            sglang::deep_select::details::run_normal<Config>(args);
        return cudaSuccess;
    } catch (const std::exception &) {
        return cudaErrorUnknown;
    }
}

} // namespace

#define WAY(name, Key, sorted, ...)                                                           \
    {                                                                                         \
        "deepselect", SGLANG_VERSION " " name, sorted ? PEER_SORTED_ATTENTION : PEER_INDICES, \
            call<Key, sorted, __VA_ARGS__>, false, true                                       \
    }
#define CLUSTER(blocks) \
    WAY("cluster of " #blocks, nv_bfloat16, false, 1024, 512, 1, 8192, 4096, 5, blocks)

const peer_way *peer_ways(void) {
    static const peer_way ways[] = {
        WAY("k 512", float, false, 512, 512, 1, 8192, 4096, 3),
        WAY("k 4096", float, false, 4096, 256, 1, 4096, 4096, 3),
        WAY("k 512", float, true, 512, 512, 1, 8192, 4096, 3),
        WAY("k 4096", float, true, 4096, 256, 1, 4096, 4096, 3),
        WAY("k 512", nv_bfloat16, false, 512, 512, 1, 8192, 4096, 5),
        WAY("k 512, 2 resident", nv_bfloat16, false, 512, 256, 2, 4096, 4096, 4),
        WAY("k 512, 3 resident", nv_bfloat16, false, 512, 256, 3, 4096, 2048, 2),
        WAY("k 4096", nv_bfloat16, false, 4096, 512, 1, 8192, 4096, 3),
        CLUSTER(2),
        CLUSTER(4),
        CLUSTER(8),
        CLUSTER(16),
        {},
    };
    return ways;
}
