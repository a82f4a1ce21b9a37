/* What the host's loop does with the core: advancing it, returning jobs, draining and failing. */
#ifndef RK_TURN_H
#define RK_TURN_H

#include "daemon/core/core.h"

/* Begins a turn: resumes deferred sessions, looks at fences and standing requests, fails requests
 * whose deadline has passed, and starts the jobs that there are slots for. It does a bounded part
 * of that. Call it after every batch of events, and again at the time that it returns. That may be
 * RK_NEVER, or `now_ns` if the caller should poll. */
uint64_t rk_core_advance(rk_core *core, uint64_t now_ns);

/* Says whether each session gets only a short part of a turn from now on. */
void rk_core_shorten_turns(rk_core *core, bool are_short);

/* Takes a job back from its engine, and answers its request, ends its step, or queues an outgrown
 * job again. */
void rk_core_job_done(rk_core *core, rk_job *job, uint64_t now_ns);

/* From now on, refuses new work and ends each session once its requests are answered. */
void rk_core_drain(rk_core *core);

/* Drains, and answers every request with `fault`: at once, or when its engine gives it back. */
void rk_core_fail(rk_core *core, const rankd_error *fault);

/* Whether an engine has a job that works in place, and that has progressed at `since_ns` or later.
 * Its client can learn what became of its input only if the daemon waits for it. */
bool rk_core_works_in_place(const rk_core *core, uint64_t since_ns);

/* After rk_core_fail(), gives up on the jobs that never came back: signals their fences, and
 * refuses every session. The jobs still hold their memory, so the core can no longer be destroyed.
 */
void rk_core_abandon(rk_core *core);

#endif
