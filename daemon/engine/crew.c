/* Threads that take jobs from one queue, and sleep when it is empty. */
#include "daemon/engine/crew.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

enum { REST_AFTER_S = 30 };

typedef struct crew_member {
    rk_crew *crew;
    pthread_t thread;
} crew_member;

struct rk_crew {
    rk_crew_config config;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    rk_link jobs;
    uint64_t jobs_taken;
    bool leaving;
    unsigned started;
    crew_member members[];
};

/* Waits for a change. Rests, and returns true, if nobody took a job for all of REST_AFTER_S. */
static bool wait_or_rest(rk_crew *crew, uint64_t jobs_taken) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += REST_AFTER_S;
    if (pthread_cond_clockwait(&crew->changed, &crew->lock, CLOCK_MONOTONIC, &deadline) !=
            ETIMEDOUT ||
        crew->jobs_taken != jobs_taken)
        return false;
    pthread_mutex_unlock(&crew->lock);
    crew->config.rest(crew->config.context);
    pthread_mutex_lock(&crew->lock);
    return true;
}

static void *work(void *argument) {
    crew_member *self = argument;
    rk_crew *crew = self->crew;
    const rk_crew_config *config = &crew->config;
    pthread_setname_np(pthread_self(), config->name);
    bool rested = true;
    pthread_mutex_lock(&crew->lock);
    for (;;) {
        rk_link *first = rk_list_pop(&crew->jobs);
        if (first) {
            crew->jobs_taken++;
            pthread_mutex_unlock(&crew->lock);
            config->run(config->context, (unsigned)(self - crew->members),
                        RK_CONTAINER(first, rk_job, link));
            pthread_mutex_lock(&crew->lock);
            rested = !config->rest;
        } else if (crew->leaving) {
            break;
        } else if (rested) {
            pthread_cond_wait(&crew->changed, &crew->lock);
        } else {
            rested = wait_or_rest(crew, crew->jobs_taken);
        }
    }
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

rk_crew *rk_crew_create(const rk_crew_config *config) {
    rk_crew *crew = calloc(1, sizeof *crew + config->size * sizeof(crew_member));
    if (!crew)
        return NULL;
    crew->config = *config;
    pthread_mutex_init(&crew->lock, NULL);
    pthread_cond_init(&crew->changed, NULL);
    rk_list_init(&crew->jobs);
    for (; crew->started < config->size; crew->started++) {
        crew_member *member = &crew->members[crew->started];
        member->crew = crew;
        if (pthread_create(&member->thread, NULL, work, member)) {
            rk_crew_destroy(crew);
            return NULL;
        }
    }
    return crew;
}

void rk_crew_destroy(rk_crew *crew) {
    if (!crew)
        return;
    pthread_mutex_lock(&crew->lock);
    crew->leaving = true;
    pthread_cond_broadcast(&crew->changed);
    pthread_mutex_unlock(&crew->lock);
    for (unsigned i = 0; i < crew->started; i++)
        pthread_join(crew->members[i].thread, NULL);
    pthread_cond_destroy(&crew->changed);
    pthread_mutex_destroy(&crew->lock);
    free(crew);
}

void rk_crew_submit(rk_crew *crew, rk_job *job) {
    pthread_mutex_lock(&crew->lock);
    rk_list_append(&crew->jobs, &job->link);
    pthread_mutex_unlock(&crew->lock);
    pthread_cond_signal(&crew->changed);
}
