/* Threads that take jobs from one queue, and sleep when it is empty. */
#include "daemon/engine/workers.h"

#include "daemon/engine/engine.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

enum { REST_AFTER_S = 30 };
/* While an engine has jobs, the loop looks at its queues at least this often. */
enum { QUEUE_CHECK_NS = 1000000000 };

typedef struct worker {
    rk_workers *workers;
    pthread_t thread;
} worker;

struct rk_workers {
    rk_workers_config config;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    rk_link jobs;
    atomic_uint queued, lingering; /* written under the lock */
    unsigned sleeping;
    bool is_waking; /* a sleeper has been signalled, and none has woken since */
    uint64_t jobs_taken;
    bool leaving;
    unsigned started;
    worker members[];
};

/* Waking a thread is slow, and the loop has the least time to spare. So only one is woken at a
 * time, and a thread that takes a job wakes the next. */
static void unlock_and_wake(rk_workers *workers) {
    const bool wakes =
        workers->queued > workers->lingering && workers->sleeping && !workers->is_waking;
    workers->is_waking |= wakes;
    pthread_mutex_unlock(&workers->lock);
    if (wakes)
        pthread_cond_signal(&workers->changed);
}

/* Returns false at the deadline, which may be NULL. */
static bool sleep_until(rk_workers *workers, const struct timespec *deadline) {
    workers->sleeping++;
    const int result = deadline ? pthread_cond_clockwait(&workers->changed, &workers->lock,
                                                         CLOCK_MONOTONIC, deadline)
                                : pthread_cond_wait(&workers->changed, &workers->lock);
    workers->sleeping--;
    workers->is_waking = false;
    return result != ETIMEDOUT;
}

/* Waits for a change. Rests, and returns true, if nobody took a job for all of REST_AFTER_S. */
static bool wait_or_rest(rk_workers *workers, uint64_t jobs_taken) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += REST_AFTER_S;
    if (sleep_until(workers, &deadline) || workers->queued || workers->jobs_taken != jobs_taken)
        return false;
    pthread_mutex_unlock(&workers->lock);
    workers->config.rest(workers->config.context);
    pthread_mutex_lock(&workers->lock);
    return true;
}

static void linger(rk_workers *workers) {
    workers->lingering++;
    pthread_mutex_unlock(&workers->lock);
    for (uint64_t until_ns = rk_now_ns() + workers->config.linger_ns;
         !workers->queued && rk_now_ns() < until_ns;)
        continue;
    /* The submitter may still hold the lock, and pthread_mutex_lock() would then sleep. */
    while (pthread_mutex_trylock(&workers->lock))
        continue;
    workers->lingering--;
}

static void *work(void *argument) {
    worker *self = argument;
    rk_workers *workers = self->workers;
    const rk_workers_config *config = &workers->config;
    pthread_setname_np(pthread_self(), config->name);
    bool rested = true;
    pthread_mutex_lock(&workers->lock);
    for (;;) {
        rk_link *first = rk_list_pop(&workers->jobs);
        if (first) {
            workers->queued--;
            workers->jobs_taken++;
            unlock_and_wake(workers);
            config->run(config->context, (unsigned)(self - workers->members),
                        RK_CONTAINER(first, rk_job, link));
            pthread_mutex_lock(&workers->lock);
            rested = !config->rest;
            if (config->linger_ns)
                linger(workers);
        } else if (workers->leaving) {
            break;
        } else if (rested) {
            sleep_until(workers, NULL);
        } else {
            rested = wait_or_rest(workers, workers->jobs_taken);
        }
    }
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

rk_workers *rk_workers_create(const rk_workers_config *config) {
    rk_workers *workers = calloc(1, sizeof *workers + config->size * sizeof(worker));
    if (!workers)
        return NULL;
    workers->config = *config;
    pthread_mutex_init(&workers->lock, NULL);
    pthread_cond_init(&workers->changed, NULL);
    rk_list_init(&workers->jobs);
    for (; workers->started < config->size; workers->started++) {
        worker *member = &workers->members[workers->started];
        member->workers = workers;
        if (pthread_create(&member->thread, NULL, work, member)) {
            rk_workers_destroy(workers);
            return NULL;
        }
    }
    return workers;
}

void rk_workers_destroy(rk_workers *workers) {
    if (!workers)
        return;
    pthread_mutex_lock(&workers->lock);
    workers->leaving = true;
    pthread_cond_broadcast(&workers->changed);
    pthread_mutex_unlock(&workers->lock);
    for (unsigned i = 0; i < workers->started; i++)
        pthread_join(workers->members[i].thread, NULL);
    pthread_cond_destroy(&workers->changed);
    pthread_mutex_destroy(&workers->lock);
    free(workers);
}

void rk_workers_submit(rk_workers *workers, rk_job *job) {
    pthread_mutex_lock(&workers->lock);
    rk_list_append(&workers->jobs, &job->link);
    workers->queued++;
    unlock_and_wake(workers);
}

rk_job *rk_workers_take_stopped(rk_workers *workers) {
    /* A thread that is polling for a job takes it at once, and must not have to wait for the lock.
     */
    if (workers->queued <= workers->lingering)
        return NULL;
    rk_job *stopped = NULL;
    uint64_t next_check_ns = rk_now_ns() + QUEUE_CHECK_NS;
    pthread_mutex_lock(&workers->lock);
    RK_LIST_FOR_EACH (at, &workers->jobs) {
        rk_job *job = RK_CONTAINER(at, rk_job, link);
        rk_job_vouch_until(job, next_check_ns);
        if (rk_job_checkpoint(job))
            continue;
        rk_list_remove(at);
        workers->queued--;
        job->error = RK_STOPPED_ERROR;
        stopped = job;
        break;
    }
    pthread_mutex_unlock(&workers->lock);
    return stopped;
}
