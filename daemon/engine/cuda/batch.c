/* A batch of small jobs: getting their arrays to the kernel and back. */
#include "daemon/engine/cuda/batch.h"

#include "daemon/engine/cuda/check.h"
#include "daemon/engine/cuda/pinning.h"
#include "proto/base/size.h"
#include "proto/ops/shape.h"

#include <string.h>

#define STAGING_BYTES RK_MIB(8)
#define DEVICE_BYTES RK_MIB(16)
/* A one-launch kernel fetches this much over PCIe in less time than it takes to queue a copy. */
#define TINY_BYTES RK_KIB(2)

cudaError_t rk_batch_init(rk_batch *batch, int priority) {
    cudaError_t result =
        cudaStreamCreateWithPriority(&batch->stream, cudaStreamNonBlocking, priority);
    if (!result)
        result = cudaMallocHost((void **)&batch->staging, STAGING_BYTES);
    if (!result)
        result = cudaMallocHost((void **)&batch->table, RK_CUDA_SHARING_TABLE_BYTES);
    return result ? result : cudaMalloc((void **)&batch->device, DEVICE_BYTES);
}

void rk_batch_fini(rk_batch *batch) {
    if (!batch->stream)
        return;
    cudaFree(batch->device);
    cudaFreeHost(batch->table);
    cudaFreeHost(batch->staging);
    cudaStreamDestroy(batch->stream);
}

bool rk_batch_could_hold(const rk_cuda_layout *layout) {
    return layout->arrays_bytes <= STAGING_BYTES &&
           layout->plan.scratch_bytes <= DEVICE_BYTES - layout->arrays_bytes;
}

static uint64_t offset_of(const rk_batch_entry *entry, size_t index) {
    return entry->at + entry->layout.array_at[index];
}

/* Where the GPU finds an array in host memory. */
static char *pinned_side(const rk_batch *batch, const rk_batch_entry *entry, size_t index) {
    const rk_job *job = entry->job;
    return entry->staged >> index & 1 ? batch->staging + offset_of(entry, index)
                                      : rk_args_get(job->operation, &job->args, index);
}

/* A kernel that reads its keys only once reads them over PCIe, which is faster than a copy. Outputs
 * in the batch's memory are zeroed, so that what a kernel leaves unwritten shows nobody else's
 * bytes. */
static void place_array(rk_batch *batch, rk_batch_entry *entry, size_t index) {
    const rk_job *job = entry->job;
    rk_extent extent = job->extents[index];
    bool is_output = job->operation->arrays[index].role == RK_OUTPUT;
    bool has_gaps = is_output && rk_shape_runs(&job->args.any.shape, extent).length < extent.bytes;
    if (job->places[index] != RK_PLACE_PINNED || has_gaps ||
        job->operation->arrays[index].counted_by) {
        entry->staged |= (rk_array_set)1 << index;
        if (is_output)
            memset(pinned_side(batch, entry, index), 0, extent.bytes);
        else
            memcpy(pinned_side(batch, entry, index), rk_args_get(job->operation, &job->args, index),
                   extent.bytes);
    }
    char *host = pinned_side(batch, entry, index),
         *device = batch->device + offset_of(entry, index);
    if (entry->layout.plan.reads_once || (batch->key && extent.bytes <= TINY_BYTES)) {
        entry->on_host |= (rk_array_set)1 << index;
        rk_args_set(job->operation, &entry->args, index, host);
        return;
    }
    entry->copied |= (rk_array_set)1 << index;
    rk_args_set(job->operation, &entry->args, index, device);
    rk_cuda_check(
        is_output ? cudaMemsetAsync(device, 0, extent.bytes, batch->stream)
                  : rk_cuda_copy(device, host, extent.bytes, cudaMemcpyHostToDevice, batch->stream),
        "copying to the GPU", &batch->error);
}

static bool can_join(const rk_batch *batch, const rk_batch_entry *entry, uint64_t key) {
    return !batch->launched && key && key == batch->key &&
           entry->job->operation == batch->entries[0].job->operation &&
           batch->entry_count < RK_CUDA_MOST_SHARERS &&
           entry->layout.arrays_bytes <= STAGING_BYTES - batch->used_bytes;
}

bool rk_batch_add(rk_batch *batch, const rk_batch_entry *entry, uint64_t key) {
    if (batch->entry_count && !can_join(batch, entry, key))
        return false;
    rk_job *job = entry->job;
    uint64_t start_ns = rk_now_ns();
    rk_batch_entry *added = &batch->entries[batch->entry_count++];
    *added = *entry;
    added->args = job->args;
    added->at = batch->used_bytes;
    batch->used_bytes += entry->layout.arrays_bytes;
    batch->key = key;
    for (size_t i = 0; i < job->operation->array_count; i++)
        if (job->extents[i].bytes && job->places[i] != RK_PLACE_DEVICE)
            place_array(batch, added, i);
    job->copy_ns = rk_now_ns() - start_ns;
    return true;
}

static void launch_kernel(rk_batch *batch, const rankd_gpu *gpu) {
    const rk_batch_entry *first = batch->entries;
    rk_opcode code = first->job->operation->code;
    if (!batch->key) {
        rk_cuda_work work = {&first->layout.plan,
                             code,
                             &first->args,
                             batch->device + batch->used_bytes,
                             batch->stream,
                             (rk_outcome *)batch->table,
                             .on_host = first->on_host};
        first->layout.kernel->launch(&work, &batch->error);
        return;
    }
    rk_cuda_sharer sharers[RK_CUDA_MOST_SHARERS];
    for (size_t i = 0; i < batch->entry_count; i++)
        sharers[i] = (rk_cuda_sharer){&first[i].layout.plan, &first[i].args, first[i].on_host};
    rk_cuda_launch_shared(gpu, code, sharers, batch->entry_count, batch->table, batch->stream,
                          &batch->error);
}

static void fetch_outputs(rk_batch *batch, const rk_batch_entry *entry) {
    const rk_job *job = entry->job;
    for (size_t i = 0; entry->copied >> i; i++)
        if (entry->copied >> i & 1 && job->operation->arrays[i].role == RK_OUTPUT)
            rk_cuda_check(rk_cuda_copy(pinned_side(batch, entry, i),
                                       batch->device + offset_of(entry, i), job->extents[i].bytes,
                                       cudaMemcpyDeviceToHost, batch->stream),
                          "copying from the GPU", &batch->error);
}

/* Even after a failure the batch is polled, since the stream may still be using its arrays. */
void rk_batch_launch(rk_batch *batch, const rankd_gpu *gpu) {
    batch->launched = true;
    batch->launched_ns = rk_now_ns();
    batch->range = nvtxRangeStartA(batch->entries->job->operation->name);
    if (!batch->error.status)
        launch_kernel(batch, gpu);
    for (size_t i = 0; i < batch->entry_count && !batch->error.status; i++)
        fetch_outputs(batch, &batch->entries[i]);
}

static void unstage_outputs(const rk_batch *batch, const rk_batch_entry *entry) {
    const rk_job *job = entry->job;
    for (size_t i = 0; entry->staged >> i; i++)
        if (entry->staged >> i & 1 && job->operation->arrays[i].role == RK_OUTPUT)
            rk_runs_copy(rk_shape_runs(&job->args.any.shape, job->extents[i]),
                         rk_args_get(job->operation, &job->args, i), pinned_side(batch, entry, i),
                         0, job->extents[i].bytes);
}

size_t rk_batch_poll(rk_batch *batch) {
    cudaError_t result = cudaStreamQuery(batch->stream);
    if (result == cudaErrorNotReady)
        return 0;
    rk_cuda_check(result, "running the job", &batch->error);
    nvtxRangeEnd(batch->range);
    uint64_t kernel_ns =
        rk_now_ns() - batch->launched_ns; /* timing events would cost microseconds */
    size_t count = batch->entry_count;
    for (const rk_batch_entry *entry = batch->entries; entry < batch->entries + count; entry++) {
        entry->job->kernel_ns = kernel_ns;
        entry->job->shared_with = (unsigned)count - 1;
        if (batch->error.status)
            entry->job->error = batch->error;
        else if (rk_job_has_outcome(entry->job))
            rk_job_conclude(entry->job, (const rk_outcome *)batch->table);
        if (!entry->job->error.status)
            unstage_outputs(batch, entry);
    }
    batch->launched = false;
    batch->entry_count = batch->used_bytes = 0;
    batch->error.status = RANKD_OK;
    return count;
}
