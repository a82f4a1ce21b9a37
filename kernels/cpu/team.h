/* Running a job's tasks on its own thread and on whichever threads of a team are free. */
#ifndef RK_CPU_TEAM_H
#define RK_CPU_TEAM_H

#include "kernels/cpu/cpu_kernels.h"

/* The threads that one job may use, and the flag that calls them off. */
typedef struct rk_crew {
    rk_team *team; /* may be NULL */
    unsigned threads;
    const atomic_bool *stop; /* may be NULL; once set it stays set */
} rk_crew;

static inline bool rk_crew_stopped(const rk_crew *crew) {
    return crew->stop && atomic_load_explicit(crew->stop, memory_order_relaxed);
}

/* No two tasks of a run hold the same `seat` at once, so it can choose a thread's scratch. */
typedef void rk_task(void *context, size_t index, unsigned seat);

/* Runs tasks 0 to `count` - 1, each once, in seats below `crew->threads`, and returns when they
 * have ended. It never waits for a thread to become free. False if the crew was stopped: then tasks
 * may have been left out, and nothing that they were to write may be read. */
bool rk_crew_run(const rk_crew *crew, size_t count, rk_task *task, void *context);

#endif
