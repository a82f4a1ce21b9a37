/* What the host's loop does with the core: advancing it, returning jobs, draining and failing. */
#include "daemon/core/turn.h"

#include "daemon/core/fences.h"
#include "daemon/core/frames.h"
#include "daemon/core/outbox.h"
#include "daemon/core/request.h"
#include "daemon/core/schedule.h"
#include "daemon/core/standing.h"
#include "daemon/core/types.h"
#include "proto/base/error.h"
#include "proto/ipc/fence.h"
#include "proto/ipc/standing.h"

/* A turn times out this many requests at most, releases or aborts as many steps of chains, and
 * answers as many wakers. */
enum { ENDINGS_PER_TURN = 128 };

static void resume_deferred(rk_core *core, uint64_t now_ns) {
    rk_link flows; /* apart from the core's list, which a session may join again */
    rk_list_init(&flows);
    rk_list_splice(&flows, &core->deferred);
    for (rk_link *first; (first = rk_list_pop(&flows));) {
        rk_list_append(&core->deferred, first);
        rk_session_resume(RK_CONTAINER(first, rk_session, deferred.link), now_ns);
    }
}

static void release_due_steps(rk_core *core, uint64_t now_ns) {
    for (unsigned i = 0; i < ENDINGS_PER_TURN && !rk_list_empty(&core->due_steps); i++) {
        rk_request *request = RK_CONTAINER(rk_list_pop(&core->due_steps), rk_request, flow_link);
        rankd_error error;
        if (rk_chain_check(request, &error))
            rk_request_refuse(request, &error);
        else
            rk_schedule_release(request, now_ns);
    }
}

static void answer_due_wakers(rk_core *core) {
    for (unsigned i = 0; i < ENDINGS_PER_TURN && !rk_list_empty(&core->due_wakers); i++)
        rk_request_answer_empty(
            RK_CONTAINER(rk_list_pop(&core->due_wakers), rk_request, flow_link));
}

static void fill_slots(rk_core *core, unsigned engine, rk_class size, uint64_t now_ns) {
    for (rk_request *request; (request = rk_queue_start_next(core, engine, size));) {
        request->started_ns = now_ns;
        rk_list_append(&core->running, &request->flow_link);
        core->config.host.start_job(core->config.host.context, engine, &request->job);
    }
}

uint64_t rk_core_advance(rk_core *core, uint64_t now_ns) {
    core->turn++;
    if (!rk_list_empty(&core->deferred))
        resume_deferred(core, now_ns);
    uint64_t next_ns = rk_fences_poll(core, now_ns);
    next_ns = rk_min(next_ns, rk_standing_poll(core, now_ns));
    rk_schedule_expire(core, ENDINGS_PER_TURN, now_ns);
    answer_due_wakers(core);
    if (!rk_list_empty(&core->due_steps)) {
        release_due_steps(core, now_ns);
        next_ns = rk_list_empty(&core->fenced) ? next_ns : now_ns; /* a step may have a fence */
    }
    for (unsigned engine = 0; engine < core->config.engine_count; engine++)
        for (rk_class size = RK_SMALL; size < RK_CLASS_COUNT; size++)
            if (!rk_list_empty(&core->queues[engine][size].flows))
                fill_slots(core, engine, size, now_ns);
    if (!rk_list_empty(&core->deferred) || !rk_list_empty(&core->due_steps) ||
        !rk_list_empty(&core->due_wakers))
        return now_ns;
    return rk_max(now_ns, rk_min(next_ns, rk_schedule_next_deadline(core)));
}

void rk_core_shorten_turns(rk_core *core, bool are_short) {
    core->has_short_turns = are_short;
}

/* The error of a job in place that could not finish. It must not invite a retry. */
static rankd_error data_loss(const rankd_error *cause) {
    rankd_error error;
    rk_error_set(&error, RANKD_DATA_LOSS,
                 "a sort in place was cut short, so restore its keys and values before they are "
                 "used again: %.270s",
                 cause->message);
    return error;
}

static void queue_as_large(rk_request *request, uint64_t now_ns) {
    rk_job *job = &request->job;
    rk_cost_note_outgrown(&request->session->client->history[job->engine], job,
                          now_ns - request->started_ns);
    job->outgrown = false;
    job->error.status = RANKD_OK;
    job->size_class = RK_LARGE;
    rk_queue_add(request, request->queued_ns);
}

/* A job that a GPU has no room for goes to the CPU, unless it asked for a GPU or is tied to one. */
static bool move_to_cpu(rk_core *core, rk_request *request) {
    rk_job *job = &request->job;
    if (!request->may_change_engine || job->refused_by == RK_NO_LIMIT || job->stop ||
        core->config.engines[job->engine].kind == RANKD_ENGINE_CPU ||
        rk_schedule_choose_engine(request, RANKD_ENGINE_CPU, NULL))
        return false;
    job->refused_by = RK_NO_LIMIT;
    job->error.status = RANKD_OK;
    job->size_class = RK_LARGE;
    rk_queue_add(request, request->queued_ns);
    return true;
}

void rk_core_job_done(rk_core *core, rk_job *job, uint64_t now_ns) {
    rk_request *request = RK_CONTAINER(job, rk_request, job);
    rk_list_remove(&request->flow_link);
    rk_queue_remove(request);
    if (job->outgrown && job->error.status == RANKD_CANCELLED && !job->stop) {
        queue_as_large(request, now_ns);
        return;
    }
    if (move_to_cpu(core, request))
        return;
    core->jobs_done[request->job.engine]++;
    core->refusals.memory_limit += job->refused_by == RK_MEMORY_LIMIT;
    core->refusals.client_memory_limit += job->refused_by == RK_CLIENT_MEMORY_LIMIT;
    core->refusals.spill_memory += job->refused_by == RK_SPILL_LIMIT;
    if (job->error.status && job->decision == RK_COMMITTED) {
        rankd_error error = data_loss(&job->error);
        rk_request_refuse(request, &error);
    } else if (job->error.status == RANKD_CANCELLED || (job->error.status && core->fault.status)) {
        rk_schedule_answer_stopped(request);
    } else if (job->error.status) {
        rk_request_refuse(request, &job->error);
    } else {
        rk_cost_learn(&core->config.engines[request->job.engine].cost,
                      &request->session->client->history[request->job.engine], job,
                      now_ns - request->started_ns);
        if (request->standing.words)
            rk_standing_end_step(request, now_ns);
        else
            rk_request_answer_job(request, now_ns);
    }
}

void rk_core_drain(rk_core *core) {
    core->draining = true;
    RK_LIST_FOR_EACH (at, &core->sessions) {
        rk_session *session = RK_CONTAINER(at, rk_session, link);
        if (!session->owner)
            continue;
        rk_standing_drain(session);
        rk_session_wake(session);
    }
}

void rk_core_fail(rk_core *core, const rankd_error *fault) {
    core->fault = *fault;
    rk_core_drain(core);
    RK_LIST_FOR_EACH (each, &core->sessions) {
        rk_session *session = RK_CONTAINER(each, rk_session, link);
        if (session->owner) /* a closed one's requests have been cancelled already */
            rk_schedule_cancel_all(session);
    }
}

static bool runs_in_place(const rk_request *request) {
    return request->state == RK_REQUEST_RUNNING && request->job.in_place;
}

bool rk_core_works_in_place(const rk_core *core, uint64_t since_ns) {
    RK_LIST_FOR_EACH (each, &core->sessions) {
        RK_LIST_FOR_EACH (at, &RK_CONTAINER(each, rk_session, link)->requests) {
            const rk_request *request = RK_CONTAINER(at, rk_request, link);
            if (runs_in_place(request) && request->job.progress_ns >= since_ns)
                return true;
        }
    }
    return false;
}

void rk_core_abandon(rk_core *core) {
    const rankd_error loss = data_loss(&core->fault);
    RK_LIST_FOR_EACH (each, &core->sessions) {
        rk_session *session = RK_CONTAINER(each, rk_session, link);
        bool loses_data = false;
        RK_LIST_FOR_EACH (at, &session->requests) {
            const rk_request *request = RK_CONTAINER(at, rk_request, link);
            loses_data |= runs_in_place(request);
            if (request->fence.done)
                rk_fence_signal(&request->fence,
                                runs_in_place(request) ? loss.status : core->fault.status);
            if (request->standing.words)
                rk_standing_signal_end(request->standing.words, core->fault.status);
        }
        if (session->owner && rk_list_empty(&session->spare_reply.link))
            rk_session_refuse(session, loses_data ? &loss : &core->fault);
    }
}
