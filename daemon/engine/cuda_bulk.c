/* Large jobs on a GPU. Each bulk stream has a thread that may block, so one job's copies overlap
 * another's kernels. Copies go in slices: a job can be stopped between two, and memory that is not
 * pinned is staged while the slices before it cross PCIe. */
#include "daemon/engine/cuda.h"

#include "daemon/engine/pool.h"
#include "daemon/engine/workers.h"
#include "proto/error.h"
#include "proto/shape.h"
#include "proto/size.h"

#include <stdlib.h>
#include <string.h>

/* Enough slices in flight to keep PCIe busy while the thread wakes up from waiting for the oldest.
 */
enum { SLICES = 4 };
#define STAGED_SLICE_BYTES RK_MIB(2)
#define PINNED_SLICE_BYTES RK_MIB(16)

typedef struct slice {
    cudaEvent_t copied;
    char *staging; /* pinned */
    /* If `array` is set, the staging is receiving its bytes [begin, end). */
    char *array;
    rk_runs runs;
    uint64_t begin, end;
} slice;

typedef struct lane {
    cudaStream_t stream;
    cudaEvent_t kernel_began, kernel_ended;
    slice slices[SLICES];
    unsigned next;
} lane;

struct rk_bulk {
    rk_cuda_engine *engine;
    rk_workers *workers;
    rk_pool pool;
    lane lanes[RK_BULK_STREAMS];
};

/* Waits for the oldest slice, delivers what it brought, and returns it for another use. */
static slice *recycle_slice(lane *self, rk_job *job) {
    slice *oldest = &self->slices[self->next++ % SLICES];
    rk_cuda_check(cudaEventSynchronize(oldest->copied), "running the job", &job->error);
    if (oldest->array && !job->error.status)
        rk_runs_copy(oldest->runs, oldest->array, oldest->staging, oldest->begin, oldest->end);
    oldest->array = NULL;
    return oldest;
}

static bool may_go_on(rk_job *job) {
    return !job->error.status && !rk_job_stopped(job);
}

static void copy_slice(lane *self, rk_job *job, const slice *part, void *to, const void *from,
                       uint64_t bytes, enum cudaMemcpyKind kind) {
    if (rk_cuda_check(cudaMemcpyAsync(to, from, bytes, kind, self->stream), "copying over PCIe",
                      &job->error))
        rk_cuda_check(cudaEventRecord(part->copied, self->stream), "copying over PCIe",
                      &job->error);
}

static void upload(lane *self, rk_job *job, size_t index, char *device) {
    const char *array = rk_args_get(job->operation, &job->args, index);
    uint64_t total = job->extents[index].bytes;
    bool staged = job->places[index] != RK_PLACE_PINNED;
    uint64_t step = staged ? STAGED_SLICE_BYTES : PINNED_SLICE_BYTES;
    for (uint64_t at = 0; at < total && may_go_on(job); at += step) {
        uint64_t bytes = rk_min(step, total - at);
        const slice *part = recycle_slice(self, job);
        const void *from = staged ? memcpy(part->staging, array + at, bytes) : array + at;
        copy_slice(self, job, part, device + at, from, bytes, cudaMemcpyHostToDevice);
    }
}

static void download(lane *self, rk_job *job, size_t index, const char *device) {
    char *array = rk_args_get(job->operation, &job->args, index);
    rk_runs runs = rk_shape_runs(&job->args.any.shape, job->extents[index]);
    uint64_t end = runs.first + (runs.count - 1) * runs.stride + runs.length;
    bool staged = job->places[index] != RK_PLACE_PINNED || runs.count > 1;
    uint64_t step = staged ? STAGED_SLICE_BYTES : PINNED_SLICE_BYTES;
    for (uint64_t at = runs.first; at < end && may_go_on(job); at += step) {
        uint64_t bytes = rk_min(step, end - at);
        slice *part = recycle_slice(self, job);
        if (staged)
            *part = (slice){part->copied, part->staging, array, runs, at, at + bytes};
        copy_slice(self, job, part, staged ? part->staging : array + at, device + at, bytes,
                   cudaMemcpyDeviceToHost);
    }
}

/* Points `args` at the job's block, and fills that. An output is zeroed, so that what a kernel
 * leaves unwritten shows nobody else's bytes. */
static void place_arrays(lane *self, rk_job *job, const rk_cuda_layout *layout, char *memory,
                         rk_args *args) {
    const rk_operation *operation = job->operation;
    for (size_t i = 0; i < operation->array_count; i++) {
        char *device = memory + layout->array_at[i];
        if (!job->extents[i].bytes || job->places[i] == RK_PLACE_DEVICE)
            continue;
        rk_args_set(operation, args, i, device);
        if (operation->arrays[i].role == RK_OUTPUT)
            rk_cuda_check(cudaMemsetAsync(device, 0, job->extents[i].bytes, self->stream),
                          "clearing an output", &job->error);
        else
            upload(self, job, i, device);
    }
}

static void run_kernel(lane *self, rk_job *job, const rk_cuda_layout *layout, char *memory,
                       const rk_args *args) {
    rk_cuda_check(cudaEventRecord(self->kernel_began, self->stream), "timing", &job->error);
    if (may_go_on(job))
        rk_cuda_launch(&layout->plan, job->operation->code, args, memory + layout->arrays_bytes,
                       self->stream, &job->error);
    rk_cuda_check(cudaEventRecord(self->kernel_ended, self->stream), "timing", &job->error);
}

/* Returns once the stream has let go of the job's arrays, whatever happened. */
static void execute(lane *self, rk_job *job, const rk_cuda_layout *layout, char *memory) {
    const rk_operation *operation = job->operation;
    uint64_t start_ns = rk_now_ns();
    rk_args args = job->args;
    nvtxRangePushA("upload");
    place_arrays(self, job, layout, memory, &args);
    nvtxRangePop();
    nvtxRangePushA(job->route);
    run_kernel(self, job, layout, memory, &args);
    nvtxRangePop();
    nvtxRangePushA("download");
    for (size_t i = 0; i < operation->array_count; i++)
        if (operation->arrays[i].role == RK_OUTPUT && job->places[i] != RK_PLACE_DEVICE)
            download(self, job, i, memory + layout->array_at[i]);
    for (size_t i = 0; i < SLICES; i++)
        recycle_slice(self, job);
    float kernel_ms = 0;
    if (rk_cuda_check(cudaEventSynchronize(self->kernel_ended), "running the job", &job->error))
        rk_cuda_check(cudaEventElapsedTime(&kernel_ms, self->kernel_began, self->kernel_ended),
                      "timing", &job->error);
    rk_cuda_check(cudaStreamSynchronize(self->stream), "running the job", &job->error);
    nvtxRangePop();
    uint64_t took_ns = rk_now_ns() - start_ns;
    job->kernel_ns = rk_min((uint64_t)(kernel_ms * 1e6F), took_ns);
    job->copy_ns = took_ns - job->kernel_ns;
}

static uint64_t memory_bytes(const rk_cuda_layout *layout) {
    return rk_add(layout->arrays_bytes, layout->plan.scratch_bytes);
}

static void run_whole(rk_bulk *bulk, lane *self, rk_job *job, const rk_cuda_layout *layout) {
    rk_pool_block *block = rk_pool_take(&bulk->pool, memory_bytes(layout), job);
    if (!block)
        return;
    execute(self, job, layout, block->data);
    rk_pool_return(&bulk->pool, block);
}

/* Rows are independent, so a job past the memory limit runs as many of them at a time as fit. */
static void run_by_rows(rk_bulk *bulk, lane *self, rk_job *job) {
    uint64_t rows = job->args.any.shape.rows, step = rk_ceil_div(rows, 2);
    for (uint64_t first = 0; first < rows && may_go_on(job);) {
        rk_job piece;
        rk_cuda_layout layout;
        rk_job_take_rows(job, first, rk_min(step, rows - first), &piece);
        if (rk_cuda_lay_out(bulk->engine, &piece, &layout)) {
            if (step > 1 && memory_bytes(&layout) > rk_pool_most_for_a_job(&bulk->pool)) {
                step = rk_ceil_div(step, 2);
                continue;
            }
            run_whole(bulk, self, &piece, &layout);
        }
        job->route = piece.route;
        job->error = piece.error;
        job->refused_by = piece.refused_by;
        job->copy_ns += piece.copy_ns;
        job->kernel_ns += piece.kernel_ns;
        first += step;
    }
}

/* Control arrays are checked on the host, wherever they lie. */
static bool fetch_controls(const lane *self, rk_job *job) {
    for (size_t i = 0; i < job->operation->array_count; i++) {
        if (!job->control_copies[i] || job->places[i] != RK_PLACE_DEVICE)
            continue;
        cudaError_t result =
            cudaMemcpyAsync(job->control_copies[i], rk_args_get(job->operation, &job->args, i),
                            job->extents[i].bytes, cudaMemcpyDeviceToHost, self->stream);
        if (!rk_cuda_check(result ? result : cudaStreamSynchronize(self->stream),
                           "copying from the GPU", &job->error))
            return false;
        rk_args_set(job->operation, &job->args, i, job->control_copies[i]);
    }
    return true;
}

/* A model may fill the GPU before the daemon starts or after, so the default limit follows what is
 * free, and leaves half of that to the model. */
static void fit_limit_to_gpu(rk_bulk *bulk) {
    size_t free_bytes, total_bytes;
    if (bulk->engine->base.config.memory_limit_bytes)
        return;
    rk_cuda_slow_begin();
    bool known = rk_cuda_check(cudaMemGetInfo(&free_bytes, &total_bytes), "", &(rankd_error){0});
    rk_cuda_slow_end();
    if (known)
        rk_pool_set_limit(&bulk->pool, (free_bytes + bulk->pool.held_bytes) / 2);
}

static void run(void *context, unsigned stream, rk_job *job) {
    rk_bulk *bulk = context;
    rk_cuda_layout layout;
    nvtxRangePushA(job->operation->name);
    if (rk_cuda_check(cudaSetDevice(bulk->engine->ordinal), "choosing the GPU", &job->error) &&
        fetch_controls(&bulk->lanes[stream], job) && rk_cuda_lay_out(bulk->engine, job, &layout)) {
        if (memory_bytes(&layout) > bulk->pool.held_bytes)
            fit_limit_to_gpu(bulk);
        if (memory_bytes(&layout) <= rk_pool_most_for_a_job(&bulk->pool) ||
            job->args.any.shape.offsets)
            run_whole(bulk, &bulk->lanes[stream], job, &layout);
        else
            run_by_rows(bulk, &bulk->lanes[stream], job);
    }
    nvtxRangePop();
    rk_engine_finish(&bulk->engine->base, job);
}

static void rest(void *context) {
    rk_pool_trim(&((rk_bulk *)context)->pool);
}

static void *device_allocate(uint64_t bytes) {
    void *data = NULL;
    rk_cuda_slow_begin();
    bool allocated = rk_cuda_check(cudaMalloc(&data, bytes), "allocating", &(rankd_error){0});
    rk_cuda_slow_end();
    return allocated ? data : NULL;
}

static void device_release(void *data, uint64_t bytes) {
    (void)bytes;
    rk_cuda_slow_begin();
    cudaFree(data);
    rk_cuda_slow_end();
}

static cudaError_t lane_init(lane *self, int priority) {
    cudaError_t result =
        cudaStreamCreateWithPriority(&self->stream, cudaStreamNonBlocking, priority);
    if (!result)
        result = cudaEventCreate(&self->kernel_began);
    if (!result)
        result = cudaEventCreateWithFlags(&self->kernel_ended, cudaEventBlockingSync);
    for (slice *part = self->slices; part < self->slices + SLICES && !result; part++) {
        result =
            cudaEventCreateWithFlags(&part->copied, cudaEventBlockingSync | cudaEventDisableTiming);
        if (!result)
            result = cudaMallocHost((void **)&part->staging, STAGED_SLICE_BYTES);
    }
    return result;
}

static void lane_fini(lane *self) {
    for (slice *part = self->slices; part < self->slices + SLICES && part->copied; part++) {
        cudaFreeHost(part->staging);
        cudaEventDestroy(part->copied);
    }
    if (self->kernel_ended)
        cudaEventDestroy(self->kernel_ended);
    if (self->kernel_began)
        cudaEventDestroy(self->kernel_began);
    if (self->stream)
        cudaStreamDestroy(self->stream);
}

bool rk_bulk_create(rk_cuda_engine *engine, int priority, rankd_error *error) {
    rk_bulk *bulk = engine->bulk = calloc(1, sizeof *bulk);
    if (!bulk)
        return rk_cuda_check(cudaErrorMemoryAllocation, "making the bulk streams", error);
    bulk->engine = engine;
    rk_pool_init(&bulk->pool, engine->base.config.memory_limit_bytes,
                 engine->base.config.client_memory_limit_bytes, device_allocate, device_release);
    fit_limit_to_gpu(bulk);
    for (size_t i = 0; i < RK_BULK_STREAMS; i++)
        if (!rk_cuda_check(lane_init(&bulk->lanes[i], priority), "making the bulk streams", error))
            return false;
    bulk->workers = rk_workers_create(
        &(rk_workers_config){"rankd-gpu-large", RK_BULK_STREAMS, bulk, run, rest});
    if (!bulk->workers)
        rk_error_set(error, RANKD_OUT_OF_MEMORY, "cannot start the bulk streams' threads");
    return bulk->workers != NULL;
}

void rk_bulk_destroy(rk_bulk *bulk) {
    if (!bulk)
        return;
    rk_workers_destroy(bulk->workers);
    rk_pool_fini(&bulk->pool);
    for (size_t i = 0; i < RK_BULK_STREAMS; i++)
        lane_fini(&bulk->lanes[i]);
    free(bulk);
}

void rk_bulk_submit(rk_bulk *bulk, rk_job *job) {
    rk_workers_submit(bulk->workers, job);
}

rk_memory_figures rk_bulk_memory(const rk_bulk *bulk) {
    return rk_pool_figures(&bulk->pool);
}
