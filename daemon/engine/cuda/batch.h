/* A batch: the small jobs that share one launch, with a stream and memory of its own. It is filled,
 * launched, polled, and then filled again. No call but init and fini blocks. */
#ifndef RK_CUDA_BATCH_H
#define RK_CUDA_BATCH_H

#include "daemon/engine/cuda/layout.h"

#include <cuda_runtime_api.h>
#include <nvtx3/nvToolsExt.h>

typedef struct rk_batch_entry {
    rk_job *job;
    rk_cuda_layout layout;
    bool beside_large_job; /* on the same GPU */
    /* rk_batch_add() fills in the rest. */
    rk_args args; /* as the kernel sees them */
    uint64_t at;  /* the offset of its layout in `staging` and in `device` */
    /* Bit i stands for array i. */
    rk_array_set staged;  /* it passes through the staging */
    rk_array_set copied;  /* it passes through the batch's device memory */
    rk_array_set on_host; /* the kernel reaches it over PCIe */
} rk_batch_entry;

typedef struct rk_batch {
    cudaStream_t stream;
    char *staging; /* pinned */
    char *table;   /* pinned; lists the jobs of a shared launch, or receives a lone job's outcome */
    char *device;
    uint32_t *ended; /* pinned; the GPU writes the ticket there after a launch */
    uint32_t ticket;
    bool launched;
    uint64_t launched_ns;
    nvtxRangeId_t range;
    uint64_t key; /* the entries' share key, or 0 for a job that runs alone */
    uint64_t used_bytes;
    size_t entry_count;
    rankd_error error; /* of the launch, and so of every entry */
    rk_batch_entry entries[RK_CUDA_MOST_SHARERS];
} rk_batch;

/* Takes a zeroed batch, which needs its fini even after a failure. */
cudaError_t rk_batch_init(rk_batch *batch, int priority);
void rk_batch_fini(rk_batch *batch);

/* Whether an empty batch would take the job. */
bool rk_batch_could_hold(const rk_cuda_layout *layout);

/* Adds a copy of the entry and queues its uploads. Returns false if the batch cannot take it. */
bool rk_batch_add(rk_batch *batch, const rk_batch_entry *entry, uint64_t key);

void rk_batch_launch(rk_batch *batch, const rankd_gpu *gpu);

/* Once the launch is over, empties the batch and returns how many of `entries` have just finished.
 */
size_t rk_batch_poll(rk_batch *batch);

#endif
