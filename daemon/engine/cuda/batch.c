/* A batch of small jobs: getting their arrays to the kernel and back. */
#include "daemon/engine/cuda/batch.h"

#include "daemon/engine/cuda/check.h"
#include "daemon/engine/cuda/pinning.h"
#include "kernels/cuda/ferry.h"
#include "proto/base/size.h"
#include "proto/ipc/driver.h"
#include "proto/ops/shape.h"

#include <assert.h>
#include <string.h>

#define STAGING_BYTES RK_MIB(8)
#define DEVICE_BYTES RK_MIB(16)
/* A one-launch kernel fetches this much over PCIe in less time than it takes to queue a copy. */
#define TINY_BYTES RK_KIB(2)
/* Many jobs with longer arrays get through sooner by the copy engines, unless a large job may be
 * holding those. */
#define LONG_BYTES RK_KIB(512)

static_assert((int)RK_MAX_ARRAYS <= (int)RK_MOST_CRATES, "one ferry takes all of a job's arrays");

cudaError_t rk_batch_init(rk_batch *batch, int priority) {
    cudaError_t result =
        cudaStreamCreateWithPriority(&batch->stream, cudaStreamNonBlocking, priority);
    if (!result)
        result = cudaMallocHost((void **)&batch->staging, STAGING_BYTES);
    if (!result)
        result = cudaMallocHost((void **)&batch->table, RK_CUDA_SHARING_TABLE_BYTES);
    if (!result)
        result = cudaMallocHost((void **)&batch->ended, sizeof *batch->ended);
    if (result)
        return result;
    *batch->ended = batch->ticket;
    return cudaMalloc((void **)&batch->device, DEVICE_BYTES);
}

void rk_batch_fini(rk_batch *batch) {
    if (!batch->stream)
        return;
    cudaFree(batch->device);
    cudaFreeHost(batch->ended);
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

/* A kernel that reads its keys only once reads them over PCIe, which is faster than a copy. Staged
 * outputs are zeroed, so that what a kernel leaves unwritten shows nobody else's bytes. */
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
    bool on_host = entry->layout.plan.reads_once || (batch->key && extent.bytes <= TINY_BYTES);
    *(on_host ? &entry->on_host : &entry->copied) |= (rk_array_set)1 << index;
    rk_args_set(job->operation, &entry->args, index,
                on_host ? pinned_side(batch, entry, index)
                        : batch->device + offset_of(entry, index));
}

static cudaError_t copy_by_engine(const rk_batch *batch, rk_crate crate, bool to_host) {
    return to_host ? rk_cuda_copy(crate.host, crate.device, crate.bytes, cudaMemcpyDeviceToHost,
                                  batch->stream)
                   : rk_cuda_copy(crate.device, crate.host, crate.bytes, cudaMemcpyHostToDevice,
                                  batch->stream);
}

/* Of the arrays that pass through the batch's device memory, brings the inputs there and zeroes the
 * outputs, or takes the outputs `to_host`. */
static void move_arrays(rk_batch *batch, const rk_batch_entry *entry, bool to_host) {
    const rk_job *job = entry->job;
    rk_ferry ferry = {.to_host = to_host};
    cudaError_t result = cudaSuccess;
    for (size_t i = 0; entry->copied >> i && !result; i++) {
        bool is_output = job->operation->arrays[i].role == RK_OUTPUT;
        if (!(entry->copied >> i & 1) || (to_host && !is_output))
            continue;
        rk_crate crate = {batch->device + offset_of(entry, i),
                          is_output == to_host ? pinned_side(batch, entry, i) : NULL,
                          (uint32_t)job->extents[i].bytes};
        if (crate.host && crate.bytes > LONG_BYTES && !entry->beside_large_job)
            result = copy_by_engine(batch, crate, to_host);
        else
            ferry.crates[ferry.count++] = crate;
    }
    if (ferry.count && !result)
        result = rk_cuda_ferry(&ferry, batch->stream);
    rk_cuda_check(result, to_host ? "copying from the GPU" : "copying to the GPU", &batch->error);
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
    if (added->copied)
        move_arrays(batch, added, false);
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

/* Even after a failure the batch is polled, since the stream may still be using its arrays. */
void rk_batch_launch(rk_batch *batch, const rankd_gpu *gpu) {
    batch->launched = true;
    batch->launched_ns = rk_now_ns();
    batch->range = nvtxRangeStartA(batch->entries->job->operation->name);
    if (!batch->error.status)
        launch_kernel(batch, gpu);
    for (size_t i = 0; i < batch->entry_count && !batch->error.status; i++)
        if (batch->entries[i].copied)
            move_arrays(batch, &batch->entries[i], true);
    /* If this fails, so does asking CUDA, or else that reports the end. */
    (void)rk_driver.write_word(batch->stream, batch->ended, ++batch->ticket, 0);
}

static void unstage_outputs(const rk_batch *batch, const rk_batch_entry *entry) {
    const rk_job *job = entry->job;
    for (size_t i = 0; entry->staged >> i; i++)
        if (entry->staged >> i & 1 && job->operation->arrays[i].role == RK_OUTPUT)
            rk_runs_copy(rk_shape_runs(&job->args.any.shape, job->extents[i]),
                         rk_args_get(job->operation, &job->args, i), pinned_side(batch, entry, i),
                         0, job->extents[i].bytes);
}

static cudaError_t query(const rk_batch *batch) {
    if (__atomic_load_n(batch->ended, __ATOMIC_ACQUIRE) == batch->ticket)
        return cudaSuccess;
    return rk_now_ns() - batch->launched_ns < RK_ASK_CUDA_AFTER_NS ? cudaErrorNotReady
                                                                   : cudaStreamQuery(batch->stream);
}

size_t rk_batch_poll(rk_batch *batch) {
    cudaError_t result = query(batch);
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
