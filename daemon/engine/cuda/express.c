/* The express worker: filling batches with small jobs, and polling them. */
#include "daemon/engine/cuda/express.h"

#include "daemon/engine/cuda/ahead.h"
#include "daemon/engine/cuda/batch.h"
#include "daemon/engine/cuda/check.h"
#include "daemon/engine/cuda/gpu_set.h"
#include "daemon/engine/cuda/slow_calls.h"
#include "proto/base/error.h"

#include <pthread.h>
#include <stdlib.h>
#include <time.h>

enum { BATCHES = 4 };

enum {
    SPIN_NS = 200000, /* how long a worker without jobs polls before it sleeps */
    NAP_NS = 20000,   /* its pause between two polls, once its jobs have taken RK_POLLED_JOB_NS */
};

struct rk_express {
    rk_cuda_device *device;
    pthread_t worker;
    bool worker_started;

    pthread_mutex_t lock;
    pthread_cond_t woken;
    rk_link queue;
    bool leaving;
    /* Whether the worker owns the batches; if not, the loop does. Only the loop sets it, and only
     * the worker clears it, once it has no job left. */
    bool worker_drives;
    atomic_uint job_count; /* queued, in a batch, or past the gate */

    rk_batch batches[BATCHES];
    rk_ahead ahead;
};

static void finish(rk_express *express, rk_job *job) {
    express->job_count--;
    rk_engine_finish(&express->device->base, job);
}

static bool has_control_on_gpu(const rk_job *job) {
    for (size_t i = 0; i < job->operation->array_count; i++)
        if (job->control_copies[i] && job->places[i] == RK_PLACE_DEVICE)
            return true;
    return false;
}

/* `on_loop` says that the caller has begun its quick calls already. */
static bool start_ahead(rk_express *express, rk_job *job, bool on_loop) {
    bool may_queue =
        job->step.series && express->job_count == 1 && (on_loop || rk_quick_calls_try_begin());
    bool started = rk_ahead_start(&express->ahead, express->device->gpu, job, may_queue);
    if (may_queue && !on_loop)
        rk_quick_calls_end();
    return started;
}

/* Returns false if the job has to wait for a batch. Batches fill in order, so the job meets one
 * that it can share before it meets an empty one. */
static bool dispatch(rk_express *express, rk_job *job) {
    const rk_gpu_state *state = express->device->state;
    rk_batch_entry entry = {.job = job, .beside_large_job = state->large_jobs || state->lent};
    rk_opcode code = job->operation->code;
    const rk_cuda_kernel *kernel = rk_cuda_kernel_of(code);
    /* A bulk worker can copy without a kernel, and refuses any other job that lacks one. */
    bool would_wait = !kernel || kernel->may_block || has_control_on_gpu(job);
    if (!would_wait && !rk_cuda_lay_out(express->device->gpu, job, &entry.layout)) {
        finish(express, job);
        return true;
    }
    if (would_wait || !rk_batch_could_hold(&entry.layout)) {
        rk_job_outgrow(job);
        finish(express, job);
        return true;
    }
    if (!rk_job_commit(job)) {
        job->error = RK_STOPPED_ERROR;
        finish(express, job);
        return true;
    }
    uint64_t key = kernel->share_key ? kernel->share_key(&entry.layout.plan, code, &job->args) : 0;
    for (rk_batch *batch = express->batches; batch < express->batches + BATCHES; batch++)
        if (rk_batch_add(batch, &entry, key))
            return true;
    return false;
}

/* Launches as many of the waiting jobs as the free batches can take. */
static void start_waiting(rk_express *express, bool on_loop) {
    rk_link jobs;
    rk_list_init(&jobs);
    pthread_mutex_lock(&express->lock);
    rk_list_splice(&jobs, &express->queue);
    pthread_mutex_unlock(&express->lock);
    for (rk_link *first; (first = rk_list_pop(&jobs));) {
        rk_job *job = RK_CONTAINER(first, rk_job, link);
        if (start_ahead(express, job, on_loop) || dispatch(express, job))
            continue;
        rk_list_insert_after(&jobs, first);
        pthread_mutex_lock(&express->lock);
        rk_list_splice(&jobs, &express->queue);
        rk_list_splice(&express->queue, &jobs);
        pthread_mutex_unlock(&express->lock);
    }
    for (rk_batch *batch = express->batches; batch < express->batches + BATCHES; batch++)
        if (batch->entry_count && !batch->launched)
            rk_batch_launch(batch, express->device->gpu);
}

/* Polls the busy batches and fills the free ones. Returns whether anything happened. */
static bool step(rk_express *express, bool on_loop) {
    rk_job *delivered = rk_ahead_poll(&express->ahead);
    if (delivered)
        finish(express, delivered);
    bool progress = delivered, has_room = false;
    size_t batched = express->ahead.job != NULL;
    for (rk_batch *batch = express->batches; batch < express->batches + BATCHES; batch++) {
        size_t finished = batch->launched ? rk_batch_poll(batch) : 0;
        for (size_t i = 0; i < finished; i++)
            finish(express, batch->entries[i].job);
        progress |= finished > 0;
        has_room |= !batch->launched;
        batched += batch->entry_count;
    }
    if (!has_room || express->job_count <= batched)
        return progress;
    start_waiting(express, on_loop);
    return true;
}

/* Returns once there has been no job for SPIN_NS. */
static void drive(rk_express *express) {
    for (uint64_t progress_ns = rk_now_ns();;) {
        if (step(express, false))
            progress_ns = rk_now_ns();
        else if (rk_now_ns() - progress_ns <
                 (express->job_count ? (uint64_t)RK_POLLED_JOB_NS : SPIN_NS))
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
    cudaSetDevice(express->device->ordinal);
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
                rk_quick_calls_try_begin();
    if (!here && !express->worker_drives && express->job_count) {
        express->worker_drives = true;
        pthread_cond_signal(&express->woken);
    }
    pthread_mutex_unlock(&express->lock);
    if (here) {
        cudaSetDevice(express->device->ordinal);
        step(express, true);
        rk_quick_calls_end();
    }
    return express->job_count > 0;
}

bool rk_express_create(rk_cuda_device *device, int priority, rk_express **made,
                       rankd_error *error) {
    rk_express *express = *made = calloc(1, sizeof *express);
    if (!express)
        return rk_cuda_check(cudaErrorMemoryAllocation, "making the express streams", error);
    express->device = device;
    pthread_mutex_init(&express->lock, NULL);
    pthread_cond_init(&express->woken, NULL);
    rk_list_init(&express->queue);
    for (rk_batch *batch = express->batches; batch < express->batches + BATCHES; batch++)
        if (!rk_cuda_check(rk_batch_init(batch, priority), "making the express streams", error))
            return false;
    if (!rk_cuda_check(rk_ahead_init(&express->ahead, priority), "making the express streams",
                       error))
        return false;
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
    rk_ahead_fini(&express->ahead);
    for (rk_batch *batch = express->batches; batch < express->batches + BATCHES; batch++)
        rk_batch_fini(batch);
    pthread_cond_destroy(&express->woken);
    pthread_mutex_destroy(&express->lock);
    free(express);
}
