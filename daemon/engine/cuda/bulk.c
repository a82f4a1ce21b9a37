/* The bulk workers: running a large job whole, as a plain copy, or in pieces. */
#include "daemon/engine/cuda/bulk.h"

#include "daemon/engine/cuda/check.h"
#include "daemon/engine/cuda/gates.h"
#include "daemon/engine/cuda/pieces.h"
#include "daemon/engine/workers.h"
#include "proto/base/error.h"

#include <nvtx3/nvToolsExt.h>
#include <stdlib.h>

/* Long enough for the loop to send a chain's next step, or a client its next request. */
enum { LINGER_NS = 100000 };

struct rk_bulk {
    rk_cuda_device *device;
    rk_workers *workers;
    atomic_uint polled_jobs;
    _Atomic uint64_t polled_job_ended_ns;
    rk_copy_stream streams[RK_BULK_STREAMS];
};

/* Downloads the control arrays that lie on the GPU, since they are checked on the host. */
static bool fetch_controls(const rk_copy_stream *stream, rk_job *job) {
    for (size_t i = 0; i < job->operation->array_count; i++) {
        if (!job->control_copies[i] || job->places[i] != RK_PLACE_DEVICE)
            continue;
        cudaError_t result =
            cudaMemcpyAsync(job->control_copies[i], rk_args_get(job->operation, &job->args, i),
                            job->extents[i].bytes, cudaMemcpyDeviceToHost, stream->handle);
        if (!rk_cuda_check(result ? result : cudaStreamSynchronize(stream->handle),
                           "copying from the GPU", &job->error))
            return false;
        rk_args_set(job->operation, &job->args, i, job->control_copies[i]);
    }
    return true;
}

static void run_whole(rk_gpu_state *state, rk_copy_stream *stream, rk_job *job,
                      const rk_cuda_layout *layout) {
    rk_pool_block *block = rk_gpu_state_take(state, rk_cuda_layout_bytes(layout), job);
    if (!block)
        return;
    rk_copy_stream_begin(stream, state, job);
    rk_copy_stream_run(stream, job, layout, block->data);
    rk_copy_stream_end(stream, job);
    rk_pool_return(&state->pool, block);
}

/* A copy to or from the GPU needs neither a kernel nor working memory. Returns false, having done
 * nothing, for any other job. */
static bool run_as_copy(rk_gpu_state *state, rk_copy_stream *stream, rk_job *job) {
    if (!job->operation->only_moves)
        return false;
    rk_site from = rk_job_site(job, 0), to = rk_job_site(job, 1);
    if (from.place != RK_PLACE_DEVICE && to.place != RK_PLACE_DEVICE)
        return false;
    job->route = "plain";
    rk_copy_stream_begin(stream, state, job);
    if (to.place == RK_PLACE_DEVICE)
        rk_copy_stream_upload(stream, to.address, from, job->extents[0].bytes);
    else
        rk_copy_stream_download(stream, to, from.address, job->extents[0].bytes);
    rk_copy_stream_wait(stream);
    rk_copy_stream_end(stream, job);
    return true;
}

static void finish(rk_bulk *bulk, rk_job *job) {
    bool is_polled = job->estimate_ns < RK_POLLED_JOB_NS;
    rk_engine_finish(&bulk->device->base, job);
    if (is_polled) {
        bulk->polled_job_ended_ns = rk_now_ns();
        bulk->polled_jobs--;
    }
}

static void run(void *context, unsigned worker, rk_job *job) {
    rk_bulk *bulk = context;
    rk_gpu_state *state = bulk->device->state;
    rk_copy_stream *stream = &bulk->streams[worker];
    rk_cuda_layout layout;
    nvtxRangePushA(job->operation->name);
    rk_gates_hold_open();
    state->large_jobs++;
    if (rk_cuda_check(cudaSetDevice(state->ordinal), "choosing the GPU", &job->error) &&
        fetch_controls(stream, job) && rk_job_prepare(job) && !run_as_copy(state, stream, job) &&
        rk_cuda_lay_out(state->gpu, job, &layout) && !rk_run_in_pieces(state, stream, job, &layout))
        run_whole(state, stream, job, &layout);
    state->large_jobs--;
    rk_gates_let_go();
    nvtxRangePop();
    finish(bulk, job);
}

/* Trims every GPU, since a job in pieces may have left memory on any. */
static void rest(void *context) {
    rk_gpu_set_trim(((rk_bulk *)context)->device->state->set);
}

bool rk_bulk_create(rk_cuda_device *device, int priority, rk_bulk **made, rankd_error *error) {
    rk_bulk *bulk = *made = calloc(1, sizeof *bulk);
    if (!bulk)
        return rk_cuda_check(cudaErrorMemoryAllocation, "making the bulk streams", error);
    bulk->device = device;
    for (size_t i = 0; i < RK_BULK_STREAMS; i++)
        if (!rk_cuda_check(rk_copy_stream_init(&bulk->streams[i], priority),
                           "making the bulk streams", error))
            return false;
    bulk->workers = rk_workers_create(
        &(rk_workers_config){"rankd-gpu-large", RK_BULK_STREAMS, bulk, run, rest, LINGER_NS});
    if (!bulk->workers)
        rk_error_set(error, RANKD_OUT_OF_MEMORY, "cannot start the bulk streams' threads");
    return bulk->workers != NULL;
}

void rk_bulk_destroy(rk_bulk *bulk) {
    if (!bulk)
        return;
    rk_workers_destroy(bulk->workers);
    for (size_t i = 0; i < RK_BULK_STREAMS; i++)
        rk_copy_stream_fini(&bulk->streams[i]);
    free(bulk);
}

void rk_bulk_submit(rk_bulk *bulk, rk_job *job) {
    bulk->polled_jobs += job->estimate_ns < RK_POLLED_JOB_NS;
    rk_workers_submit(bulk->workers, job);
}

void rk_bulk_finish_stopped(rk_bulk *bulk) {
    for (rk_job *job; (job = rk_workers_take_stopped(bulk->workers));)
        finish(bulk, job);
}

bool rk_bulk_is_worth_polling(const rk_bulk *bulk) {
    return bulk->polled_jobs || rk_now_ns() < bulk->polled_job_ended_ns + LINGER_NS;
}
