/* Threads that take jobs from one queue, and sleep when it is empty. */
#ifndef RK_CREW_H
#define RK_CREW_H

#include "daemon/job.h"

typedef struct rk_crew rk_crew;

typedef struct rk_crew_config {
    const char *name; /* of its threads: at most 15 bytes */
    unsigned size;
    void *context;
    void (*run)(void *context, unsigned member, rk_job *job);
    /* Called once after the crew has had no job for half a minute. May be NULL. */
    void (*rest)(void *context);
} rk_crew_config;

/* NULL if a thread cannot be started. */
rk_crew *rk_crew_create(const rk_crew_config *config);

/* Lets the queue empty first. Accepts NULL. */
void rk_crew_destroy(rk_crew *crew);

/* Any thread. */
void rk_crew_submit(rk_crew *crew, rk_job *job);

#endif
