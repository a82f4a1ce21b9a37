/* Moving a large job's arrays and launching its kernels. Copies go in slices: a job can be stopped
 * between two, and memory that is not pinned is staged while the slices before it cross PCIe. */
#include "daemon/engine/cuda/copy_stream.h"

#include "daemon/engine/cuda/check.h"
#include "daemon/engine/cuda/gpu_set.h"
#include "daemon/engine/cuda/pinning.h"

#include <nvtx3/nvToolsExt.h>
#include <string.h>

#define STAGED_SLICE_BYTES RK_MIB(2)
#define DIRECT_SLICE_BYTES RK_MIB(16)

/* A running kernel shows no progress and cannot be stopped. So it is taken to be working for as
 * long as it would need at 1 GB/s, which is under a thousandth of the speed of a GPU's memory. */
enum { KERNEL_NS_PER_BYTE = 1 };

cudaError_t rk_copy_stream_init(rk_copy_stream *stream, int priority) {
    cudaError_t result =
        cudaStreamCreateWithPriority(&stream->handle, cudaStreamNonBlocking, priority);
    if (!result)
        result = cudaEventCreateWithFlags(&stream->kernel_began, cudaEventDefault);
    if (!result)
        result = cudaEventCreateWithFlags(&stream->kernel_ended, cudaEventBlockingSync);
    if (!result)
        result = cudaMallocHost((void **)&stream->outcome, sizeof *stream->outcome);
    for (size_t i = 0; i < RK_SLICES_IN_FLIGHT && !result; i++) {
        rk_slice *slice = &stream->slices[i];
        result = cudaEventCreateWithFlags(&slice->copied,
                                          cudaEventBlockingSync | cudaEventDisableTiming);
        if (!result)
            result = cudaMallocHost((void **)&slice->staging, STAGED_SLICE_BYTES);
    }
    return result;
}

void rk_copy_stream_fini(rk_copy_stream *stream) {
    for (size_t i = 0; i < RK_SLICES_IN_FLIGHT && stream->slices[i].copied; i++) {
        cudaFreeHost(stream->slices[i].staging);
        cudaEventDestroy(stream->slices[i].copied);
    }
    if (stream->outcome)
        cudaFreeHost(stream->outcome);
    if (stream->kernel_ended)
        cudaEventDestroy(stream->kernel_ended);
    if (stream->kernel_began)
        cudaEventDestroy(stream->kernel_began);
    if (stream->handle)
        cudaStreamDestroy(stream->handle);
}

void rk_copy_stream_begin(rk_copy_stream *stream, rk_gpu_state *state, rk_job *job) {
    stream->turns = &state->copy_turns;
    stream->job = job;
    stream->spins = job->estimate_ns < RK_POLLED_JOB_NS;
    stream->began_ns = rk_now_ns();
    stream->kernel_ns = 0;
    stream->error.status = RANKD_OK;
    rk_cuda_check(cudaSetDevice(state->ordinal), "choosing the GPU", &stream->error);
}

void rk_copy_stream_end(const rk_copy_stream *stream, rk_job *job) {
    uint64_t took_ns = rk_now_ns() - stream->began_ns;
    uint64_t kernel_ns = rk_min(stream->kernel_ns, took_ns);
    job->kernel_ns += kernel_ns;
    job->copy_ns += took_ns - kernel_ns;
    if (stream->error.status && !job->error.status)
        job->error = stream->error;
}

bool rk_copy_stream_may_go_on(rk_copy_stream *stream) {
    if (!stream->error.status && !rk_job_checkpoint(stream->job))
        stream->error = RK_STOPPED_ERROR;
    return !stream->error.status;
}

void rk_copy_stream_commit(rk_copy_stream *stream) {
    if (!stream->error.status && !rk_job_commit(stream->job))
        stream->error = RK_STOPPED_ERROR;
}

/* Waits for the oldest slice, copies what it downloaded to its array, and returns it for reuse. */
static rk_slice *recycle_slice(rk_copy_stream *stream) {
    rk_slice *oldest = &stream->slices[stream->next_slice++ % RK_SLICES_IN_FLIGHT];
    rk_cuda_check(cudaEventSynchronize(oldest->copied), "running the job", &stream->error);
    if (oldest->array && !stream->error.status)
        rk_runs_copy(oldest->runs, oldest->array, oldest->staging, oldest->begin, oldest->end);
    oldest->array = NULL;
    return oldest;
}

void rk_copy_stream_wait(rk_copy_stream *stream) {
    rankd_error *error = &stream->error;
    if (stream->spins)
        rk_cuda_check(cudaStreamSynchronize(stream->handle), "running the job", error);
    for (size_t i = 0; i < RK_SLICES_IN_FLIGHT; i++)
        recycle_slice(stream);
    float kernel_ms = 0;
    if (stream->timing &&
        rk_cuda_check(cudaEventSynchronize(stream->kernel_ended), "running the job", error))
        rk_cuda_check(cudaEventElapsedTime(&kernel_ms, stream->kernel_began, stream->kernel_ended),
                      "timing", error);
    rk_cuda_check(cudaStreamSynchronize(stream->handle), "running the job", error);
    stream->kernel_ns += (uint64_t)(kernel_ms * 1e6F);
    stream->timing = false;
}

static void copy_slice(rk_copy_stream *stream, const rk_slice *slice, void *to, const void *from,
                       uint64_t bytes) {
    cudaError_t result = rk_cuda_copy(to, from, bytes, cudaMemcpyDefault, stream->handle);
    rk_cuda_check(result ? result : cudaEventRecord(slice->copied, stream->handle), "copying",
                  &stream->error);
}

static bool is_pageable(rk_site site) {
    return site.place == RK_PLACE_INLINE || site.place == RK_PLACE_SHARED;
}

/* Comes before each slice that is copied to or from `site`. Staged slices need no pause, since the
 * copy engine outruns the thread that stages them. */
static void await_turn(rk_copy_stream *stream, rk_site site, bool staged) {
    if (site.place == RK_PLACE_DEVICE ||
        !rk_copy_turns_note(stream->turns, stream->job->client, rk_now_ns()) || staged)
        return;
    const rk_slice *latest = &stream->slices[(stream->next_slice - 1) % RK_SLICES_IN_FLIGHT];
    rk_cuda_check(cudaEventSynchronize(latest->copied), "running the job", &stream->error);
}

void rk_copy_stream_upload(rk_copy_stream *stream, char *device, rk_site from, uint64_t bytes) {
    bool staged = is_pageable(from);
    uint64_t step = staged ? STAGED_SLICE_BYTES : DIRECT_SLICE_BYTES;
    for (uint64_t at = 0; at < bytes && rk_copy_stream_may_go_on(stream); at += step) {
        uint64_t part = rk_min(step, bytes - at);
        await_turn(stream, from, staged);
        const rk_slice *slice = recycle_slice(stream);
        const char *source = from.address + at;
        copy_slice(stream, slice, device + at,
                   staged ? memcpy(slice->staging, source, part) : source, part);
    }
}

/* With more than one run, `to` is on the host. */
static void download_runs(rk_copy_stream *stream, rk_site to, const char *device, rk_runs runs) {
    uint64_t end = runs.first + (runs.count - 1) * runs.stride + runs.length;
    bool staged = is_pageable(to) || runs.count > 1;
    uint64_t step = staged ? STAGED_SLICE_BYTES : DIRECT_SLICE_BYTES;
    for (uint64_t at = runs.first; at < end && rk_copy_stream_may_go_on(stream); at += step) {
        uint64_t part = rk_min(step, end - at);
        await_turn(stream, to, staged);
        rk_slice *slice = recycle_slice(stream);
        if (staged)
            *slice = (rk_slice){slice->copied, slice->staging, to.address, runs, at, at + part};
        copy_slice(stream, slice, staged ? slice->staging : to.address + at, device + at, part);
    }
}

void rk_copy_stream_download(rk_copy_stream *stream, rk_site to, const char *device,
                             uint64_t bytes) {
    download_runs(stream, to, device, (rk_runs){0, bytes, bytes, 1});
}

void rk_copy_stream_fill(rk_copy_stream *stream, rk_site to, int byte, uint64_t bytes) {
    if (!bytes || !rk_copy_stream_may_go_on(stream))
        return;
    if (to.place == RK_PLACE_DEVICE)
        rk_cuda_check(cudaMemsetAsync(to.address, byte, bytes, stream->handle),
                      "clearing an output", &stream->error);
    else
        for (uint64_t at = 0; at < bytes && rk_copy_stream_may_go_on(stream);
             at += DIRECT_SLICE_BYTES)
            memset(to.address + at, byte, rk_min(DIRECT_SLICE_BYTES, bytes - at));
}

/* No round of a launch takes longer than its first may. */
static bool may_take_a_round(void *context) {
    rk_copy_stream *stream = context;
    rk_job_vouch_until(stream->job, rk_now_ns() + stream->round_ns);
    return rk_copy_stream_may_go_on(stream);
}

static void launch(rk_copy_stream *stream, const rankd_plan *plan, const rk_operation *operation,
                   const rk_args *args, char *scratch) {
    rk_extent extents[RK_MAX_ARRAYS];
    operation->measure(args, extents);
    uint64_t bytes = plan->scratch_bytes;
    for (size_t i = 0; i < operation->array_count; i++)
        bytes += rk_args_get(operation, args, i) ? extents[i].bytes : 0;
    stream->round_ns = bytes * KERNEL_NS_PER_BYTE;
    rk_job_vouch_until(stream->job, rk_now_ns() + stream->round_ns);
    rk_cuda_work work = {plan,
                         operation->code,
                         args,
                         scratch,
                         stream->handle,
                         stream->outcome,
                         .checkpoint = {may_take_a_round, stream}};
    rk_cuda_kernel_of(operation->code)->launch(&work, &stream->error);
}

void rk_copy_stream_launch(rk_copy_stream *stream, const rankd_plan *plan,
                           const rk_operation *operation, const rk_args *args, char *scratch) {
    rankd_error *error = &stream->error;
    if (!rk_copy_stream_may_go_on(stream))
        return;
    nvtxRangePushA(plan->route);
    if (stream->timing ||
        rk_cuda_check(cudaEventRecord(stream->kernel_began, stream->handle), "timing", error))
        launch(stream, plan, operation, args, scratch);
    stream->timing =
        rk_cuda_check(cudaEventRecord(stream->kernel_ended, stream->handle), "timing", error);
    nvtxRangePop();
}

/* Waits for the kernel's outcome, and says whether the job has succeeded so far. */
static bool conclude(rk_copy_stream *stream, rk_job *job) {
    rk_copy_stream_wait(stream);
    if (!stream->error.status)
        rk_job_conclude(job, stream->outcome);
    return !job->error.status;
}

/* Runs a short job whose arrays are all on the GPU. It records no events, which cost microseconds.
 */
static void run_without_copies(rk_copy_stream *stream, rk_job *job, const rankd_plan *plan,
                               char *scratch) {
    rankd_error *error = &stream->error;
    rk_copy_stream_commit(stream);
    if (error->status)
        return;
    launch(stream, plan, job->operation, &job->args, scratch);
    rk_cuda_check(cudaStreamSynchronize(stream->handle), "running the job", error);
    stream->kernel_ns = rk_now_ns() - stream->began_ns;
    if (!error->status && rk_job_has_outcome(job))
        rk_job_conclude(job, stream->outcome);
}

static bool has_output_on_gpu(const rk_job *job) {
    for (size_t i = 0; i < job->operation->array_count; i++)
        if (job->operation->arrays[i].role == RK_OUTPUT && job->places[i] == RK_PLACE_DEVICE)
            return true;
    return false;
}

/* An output is zeroed, so that what a kernel leaves unwritten shows nobody else's bytes. */
void rk_copy_stream_run(rk_copy_stream *stream, rk_job *job, const rk_cuda_layout *layout,
                        char *memory) {
    if (stream->spins && !layout->arrays_bytes) {
        run_without_copies(stream, job, &layout->plan, memory);
        return;
    }
    const rk_operation *operation = job->operation;
    rk_args args = job->args;
    nvtxRangePushA("upload");
    for (size_t i = 0; i < operation->array_count; i++) {
        char *device = memory + layout->array_at[i];
        if (!job->extents[i].bytes || job->places[i] == RK_PLACE_DEVICE)
            continue;
        rk_args_set(operation, &args, i, device);
        if (operation->arrays[i].role == RK_OUTPUT)
            rk_copy_stream_fill(stream, (rk_site){device, RK_PLACE_DEVICE}, 0,
                                job->extents[i].bytes);
        else
            rk_copy_stream_upload(stream, device, rk_job_site(job, i), job->extents[i].bytes);
    }
    nvtxRangePop();
    if (has_output_on_gpu(job))
        rk_copy_stream_commit(stream);
    rk_copy_stream_launch(stream, &layout->plan, operation, &args, memory + layout->arrays_bytes);
    if (rk_job_has_outcome(job) && !conclude(stream, job))
        return;
    rk_copy_stream_commit(stream);
    nvtxRangePushA("download");
    for (size_t i = 0; i < operation->array_count; i++)
        if (operation->arrays[i].role == RK_OUTPUT && job->extents[i].bytes &&
            job->places[i] != RK_PLACE_DEVICE)
            download_runs(stream, rk_job_site(job, i), memory + layout->array_at[i],
                          rk_shape_runs(&job->args.any.shape, job->extents[i]));
    rk_copy_stream_wait(stream);
    nvtxRangePop();
}
