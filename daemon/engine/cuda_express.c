/* Small jobs on a GPU. Nothing here waits: each job takes a lane that has its memory already, and
 * the lanes are polled, which learns of the end sooner than any CUDA wait does. */
#include "daemon/engine/cuda.h"

#include "proto/error.h"
#include "proto/shape.h"
#include "proto/size.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { LANES = 4 };
#define STAGING_BYTES RK_MIB(8)
#define DEVICE_BYTES RK_MIB(16)

/* After this long without progress the worker sleeps if it is idle, or else polls at this pace. */
enum { SPIN_NS = 200000, NAP_NS = 20000 };

typedef struct lane {
    cudaStream_t stream;
    char *staging; /* pinned */
    char *device;
    rk_job *job; /* NULL while the lane is free */
    rk_cuda_layout layout;
    bool staged[RK_MAX_ARRAYS];
} lane;

struct rk_express {
    rk_cuda_engine *engine;
    pthread_t worker;
    bool worker_started;

    pthread_mutex_t lock;
    pthread_cond_t woken;
    rk_link queue;
    bool leaving;
    /* Who owns the lanes: the worker, or else the loop. Only the loop sets it, and only the worker
     * clears it, once it has nothing left. */
    bool worker_drives;
    atomic_uint job_count; /* queued or in a lane */

    lane lanes[LANES];
};

/* Starts a job's inputs on their way, and points `args` at where the kernel finds each array. A
 * kernel that reads its keys once takes them over PCIe itself, sooner than a copy would. */
static bool place_arrays(lane *self, rk_args *args) {
    rk_job *job = self->job;
    const rk_operation *operation = job->operation;
    bool in_place = self->layout.plan.reads_once;
    for (size_t i = 0; i < operation->array_count; i++) {
        uint64_t bytes = job->extents[i].bytes, at = self->layout.array_at[i];
        bool is_input = operation->arrays[i].role != RK_OUTPUT;
        bool has_gaps = rk_shape_runs(&job->args.any.shape, job->extents[i]).length < bytes;
        self->staged[i] = job->places[i] != RK_PLACE_PINNED || (!is_input && has_gaps);
        if (!bytes)
            continue;
        char *host = rk_args_get(operation, args, i);
        if (self->staged[i] && is_input)
            memcpy(self->staging + at, host, bytes);
        if (self->staged[i])
            host = self->staging + at;
        rk_args_set(operation, args, i, in_place ? host : self->device + at);
        if (!in_place && is_input &&
            !rk_cuda_check(cudaMemcpyAsync(self->device + at, host, bytes, cudaMemcpyHostToDevice,
                                           self->stream),
                           "copying to the GPU", &job->error))
            return false;
    }
    return true;
}

static void fetch_outputs(lane *self) {
    rk_job *job = self->job;
    for (size_t i = 0; i < job->operation->array_count; i++) {
        uint64_t bytes = job->extents[i].bytes, at = self->layout.array_at[i];
        if (!bytes || job->operation->arrays[i].role != RK_OUTPUT)
            continue;
        void *host =
            self->staged[i] ? self->staging + at : rk_args_get(job->operation, &job->args, i);
        rk_cuda_check(
            cudaMemcpyAsync(host, self->device + at, bytes, cudaMemcpyDeviceToHost, self->stream),
            "copying from the GPU", &job->error);
    }
}

static void finish(rk_express *express, rk_job *job) {
    express->job_count--;
    rk_engine_finish(&express->engine->base, job);
}

static void start(rk_express *express, lane *self, rk_job *job) {
    rk_cuda_layout *layout = &self->layout;
    if (!rk_cuda_lay_out(express->engine, job, layout)) {
        finish(express, job);
        return;
    }
    if (layout->arrays_bytes > STAGING_BYTES ||
        layout->plan.scratch_bytes > DEVICE_BYTES - layout->arrays_bytes) {
        express->job_count--;
        rk_bulk_submit(express->engine->bulk, job);
        return;
    }
    /* From here on a failed job keeps its lane too, until the stream has let go of its arrays. */
    self->job = job;
    rk_args args = job->args;
    if (place_arrays(self, &args) &&
        !rk_cuda_launch(&layout->plan, job->operation->code, &args,
                        self->device + layout->arrays_bytes, self->stream, &job->error) &&
        !layout->plan.reads_once)
        fetch_outputs(self);
}

static void unstage_outputs(const lane *self) {
    const rk_job *job = self->job;
    for (size_t i = 0; i < job->operation->array_count; i++) {
        rk_extent extent = job->extents[i];
        if (extent.bytes && self->staged[i] && job->operation->arrays[i].role == RK_OUTPUT)
            rk_runs_copy(rk_shape_runs(&job->args.any.shape, extent),
                         rk_args_get(job->operation, &job->args, i),
                         self->staging + self->layout.array_at[i], 0, extent.bytes);
    }
}

static bool finish_if_done(rk_express *express, lane *self) {
    rk_job *job = self->job;
    cudaError_t result = cudaStreamQuery(self->stream);
    if (result == cudaErrorNotReady)
        return false;
    if (rk_cuda_check(result, "running the job", &job->error) && !job->error.status)
        unstage_outputs(self);
    self->job = NULL;
    finish(express, job);
    return true;
}

static rk_job *take_job(rk_express *express) {
    pthread_mutex_lock(&express->lock);
    rk_link *first = rk_list_pop(&express->queue);
    pthread_mutex_unlock(&express->lock);
    return first ? RK_CONTAINER(first, rk_job, link) : NULL;
}

/* Polls the busy lanes and fills the free ones. Returns whether anything happened. */
static bool step(rk_express *express) {
    bool progress = false;
    unsigned busy = 0;
    for (lane *self = express->lanes; self < express->lanes + LANES; self++) {
        progress |= self->job && finish_if_done(express, self);
        busy += self->job != NULL;
    }
    for (lane *self = express->lanes; self < express->lanes + LANES; self++) {
        rk_job *job;
        if (self->job)
            continue;
        if (express->job_count <= busy || !(job = take_job(express)))
            break;
        start(express, self, job);
        busy += self->job != NULL;
        progress = true;
    }
    return progress;
}

static uint64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* Returns once there has been no job for SPIN_NS. */
static void drive(rk_express *express) {
    for (uint64_t progress_ns = now_ns();;) {
        if (step(express))
            progress_ns = now_ns();
        else if (now_ns() - progress_ns < SPIN_NS)
            continue;
        else if (express->job_count)
            nanosleep(&(struct timespec){0, NAP_NS}, NULL);
        else
            return;
    }
}

static void *work(void *argument) {
    rk_express *express = argument;
    pthread_setname_np(pthread_self(), "rankd-gpu-small");
    cudaSetDevice(express->engine->ordinal);
    pthread_mutex_lock(&express->lock);
    while (!express->leaving) {
        if (!express->worker_drives) {
            pthread_cond_wait(&express->woken, &express->lock);
            continue;
        }
        pthread_mutex_unlock(&express->lock);
        drive(express);
        pthread_mutex_lock(&express->lock);
        express->worker_drives = express->job_count > 0;
    }
    pthread_mutex_unlock(&express->lock);
    return NULL;
}

void rk_express_submit(rk_express *express, rk_job *job) {
    pthread_mutex_lock(&express->lock);
    rk_list_append(&express->queue, &job->link);
    express->job_count++;
    pthread_mutex_unlock(&express->lock);
}

bool rk_express_assist(rk_express *express, bool will_return) {
    if (!express->job_count)
        return false;
    pthread_mutex_lock(&express->lock);
    bool quick = rk_list_empty(&express->queue) ||
                 RK_CONTAINER(express->queue.next, rk_job, link)->estimate_ns <= RK_ASSISTED_JOB_NS;
    bool here = !express->worker_drives && will_return && express->job_count == 1 && quick &&
                rk_cuda_quick_begin();
    if (!here && !express->worker_drives && express->job_count) {
        express->worker_drives = true;
        pthread_cond_signal(&express->woken);
    }
    pthread_mutex_unlock(&express->lock);
    if (here) {
        cudaSetDevice(express->engine->ordinal);
        step(express);
        rk_cuda_quick_end();
    }
    return express->job_count > 0;
}

bool rk_express_create(rk_cuda_engine *engine, int priority, rankd_error *error) {
    rk_express *express = engine->express = calloc(1, sizeof *express);
    if (!express)
        return rk_cuda_check(cudaErrorMemoryAllocation, "making the express lanes", error);
    express->engine = engine;
    pthread_mutex_init(&express->lock, NULL);
    pthread_cond_init(&express->woken, NULL);
    rk_list_init(&express->queue);
    for (lane *self = express->lanes; self < express->lanes + LANES; self++) {
        cudaError_t result =
            cudaStreamCreateWithPriority(&self->stream, cudaStreamNonBlocking, priority);
        if (!result)
            result = cudaMallocHost((void **)&self->staging, STAGING_BYTES);
        if (!result)
            result = cudaMalloc((void **)&self->device, DEVICE_BYTES);
        if (!rk_cuda_check(result, "making the express lanes", error))
            return false;
    }
    express->worker_started = pthread_create(&express->worker, NULL, work, express) == 0;
    if (!express->worker_started)
        rk_error_set(error, RANKD_OUT_OF_MEMORY, "cannot start the GPU's worker");
    return express->worker_started;
}

void rk_express_destroy(rk_express *express) {
    if (!express)
        return;
    pthread_mutex_lock(&express->lock);
    express->leaving = true;
    pthread_cond_signal(&express->woken);
    pthread_mutex_unlock(&express->lock);
    if (express->worker_started)
        pthread_join(express->worker, NULL);
    for (lane *self = express->lanes; self < express->lanes + LANES && self->stream; self++) {
        cudaFree(self->device);
        cudaFreeHost(self->staging);
        cudaStreamDestroy(self->stream);
    }
    pthread_cond_destroy(&express->woken);
    pthread_mutex_destroy(&express->lock);
    free(express);
}
