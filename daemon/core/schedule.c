/* Chooses a job's engine, and sees to its deadline and its cancellation. */
#include "daemon/core/schedule.h"

#include "daemon/core/budget.h"
#include "daemon/core/fences.h"
#include "daemon/core/request.h"
#include "daemon/core/types.h"
#include "proto/base/error.h"

#include <inttypes.h>

rankd_status rk_explain_no_engine(const rk_core *core, rankd_engine wanted, rankd_error *error) {
    if (wanted == RANKD_ENGINE_CUDA)
        return rk_fail(error, core->config.awaits_gpu ? RANKD_BUSY : RANKD_UNSUPPORTED,
                       "the request asks for the cuda engine, but %s", core->config.no_gpu_reason);
    if (wanted == RANKD_ENGINE_CPU)
        return rk_fail(
            error, RANKD_UNSUPPORTED,
            "the request asks for the cpu engine, but the daemon runs with --engine cuda");
    return rk_invalid(error, "engine is %d, which is not auto (0), cuda (1) or cpu (2)",
                      (int)wanted);
}

rankd_status rk_schedule_choose_engine(rk_request *request, rankd_engine wanted,
                                       rankd_error *error) {
    rk_core *core = request->session->core;
    rk_job *job = &request->job;
    rk_cost_history *history = request->session->client->history;
    uint64_t soonest_ns = RK_NEVER;
    for (unsigned i = 0; i < core->config.engine_count; i++) {
        const rk_engine_profile *engine = &core->config.engines[i];
        if ((wanted && engine->kind != wanted) ||
            (request->gpu_memory && request->gpu_memory->engine != i))
            continue;
        rk_class size = rk_cost_class(&engine->cost, &history[i], job);
        uint64_t estimate_ns = rk_cost_estimate_ns(&engine->cost, &history[i], job);
        uint64_t answer_ns = estimate_ns + core->queues[i][size].backlog_ns / engine->slots[size];
        if (engine->lacks[job->operation->code]) /* the last choice, since it may refuse the job */
            answer_ns = RK_NEVER - 1;
        if (answer_ns < soonest_ns) {
            soonest_ns = answer_ns;
            request->job.engine = i;
            job->size_class = size;
            job->estimate_ns = estimate_ns;
        }
    }
    if (wanted == RANKD_ENGINE_CPU && request->gpu_memory)
        return rk_invalid(error, "the request asks for the cpu engine, but has an array in GPU "
                                 "memory; copy that to the host, or let the GPU serve it");
    if (soonest_ns == RK_NEVER)
        return rk_explain_no_engine(core, wanted, error);
    for (unsigned i = 0; i < core->config.engine_count && !wanted && !request->gpu_memory; i++)
        if (i != request->job.engine)
            rk_cost_forgive(&history[i], job);
    return RANKD_OK;
}

static rk_request *by_deadline(rk_link *link) {
    return RK_CONTAINER(link, rk_request, deadline_link);
}

/* Most requests have the same timeout, so a search from the latest deadline is short. */
void rk_schedule_watch_deadline(rk_request *request) {
    rk_core *core = request->session->core;
    rk_link *before = core->deadlines.previous;
    while (before != &core->deadlines && by_deadline(before)->deadline_ns > request->deadline_ns) {
        before = before->previous;
        rk_budget_charge(request->session, RK_LIST_STEP_NS);
    }
    rk_list_insert_after(before, &request->deadline_link);
}

void rk_schedule_release(rk_request *request, uint64_t now_ns) {
    if (request->fence.ready)
        rk_fence_await(request, now_ns);
    else
        rk_queue_add(request, now_ns);
}

rankd_status rk_schedule(rk_request *request, rankd_engine wanted, rankd_error *error) {
    rankd_status status = rk_schedule_choose_engine(request, wanted, error);
    if (status)
        return status;
    request->may_change_engine = !wanted;
    if (request->deadline_ns != RK_NEVER)
        rk_schedule_watch_deadline(request);
    if (request->earlier_step)
        rk_request_enter(request, RK_REQUEST_CHAINED);
    else
        rk_schedule_release(request, request->received_ns);
    return RANKD_OK;
}

void rk_schedule_answer_stopped(rk_request *request) {
    static const char *const doing[] = {[RK_REQUEST_CHAINED] = "waited for an earlier step",
                                        [RK_REQUEST_FENCED] = "waited for its fence's ready word",
                                        [RK_REQUEST_QUEUED] = "waited for an engine",
                                        [RK_REQUEST_RUNNING] = "ran"};
    rankd_error error = {RANKD_CANCELLED, "the request was cancelled"};
    if (request->session->core->fault.status)
        error = request->session->core->fault;
    else if (request->hung && !request->expired)
        rk_error_set(&error, RANKD_DEVICE_FAULT,
                     "the job made no progress on device %u for the hang-timeout of %" PRIu64
                     " ms, and was cancelled; try again",
                     request->job.engine, request->session->core->config.hang_timeout_ns / 1000000);
    else if (request->expired)
        rk_error_set(&error, RANKD_DEADLINE_EXCEEDED,
                     "the timeout of %" PRIu64 " us passed while it %s",
                     (request->deadline_ns - request->received_ns) / 1000, doing[request->state]);
    rk_request_refuse(request, &error);
}

void rk_schedule_cancel(rk_request *request) {
    rk_list_remove(&request->deadline_link);
    switch (request->state) {
    case RK_REQUEST_DEFERRED:
        rk_flow_leave(&request->session->deferred, request);
        break;
    case RK_REQUEST_CHAINED: /* it may be among the due steps */
    case RK_REQUEST_WAKING:
        rk_list_remove(&request->flow_link);
        break;
    case RK_REQUEST_STANDING:
        rk_flow_leave(&request->session->standing, request);
        break;
    case RK_REQUEST_ASLEEP:
        break;
    case RK_REQUEST_FENCED:
        rk_fence_stop_waiting(request);
        break;
    case RK_REQUEST_QUEUED:
        rk_queue_remove(request);
        break;
    case RK_REQUEST_RUNNING:
        atomic_store_explicit(&request->job.stop, true, memory_order_relaxed);
        return;
    default: /* it has no job to stop */
        return;
    }
    rk_schedule_answer_stopped(request);
}

void rk_schedule_cancel_all(rk_session *session) {
    RK_LIST_FOR_EACH (at, &session->requests)
        rk_schedule_cancel(RK_CONTAINER(at, rk_request, link));
}

void rk_schedule_expire(rk_core *core, unsigned most, uint64_t now_ns) {
    RK_LIST_FOR_EACH (at, &core->deadlines) {
        if (by_deadline(at)->deadline_ns > now_ns || !most--)
            break;
        by_deadline(at)->expired = true;
        rk_schedule_cancel(by_deadline(at));
    }
}

uint64_t rk_schedule_next_deadline(const rk_core *core) {
    return rk_list_empty(&core->deadlines) ? RK_NEVER
                                           : by_deadline(core->deadlines.next)->deadline_ns;
}
