/* A request: its states, its memory and its answer. */
#include "daemon/core/request.h"

#include "daemon/core/budget.h"
#include "daemon/core/outbox.h"
#include "daemon/core/types.h"
#include "proto/ipc/fence.h"
#include "proto/ipc/standing.h"
#include "proto/wire/codec.h"

#include <assert.h>
#include <pb_encode.h>
#include <stdlib.h>

enum { FIRST_BODY_BYTES = 1024, ANNOUNCED_FRACTION = 8 };

#define TO(state) (1U << RK_REQUEST_##state)

/* The states that may follow each state. */
static const unsigned legal_changes[RK_REQUEST_STATE_COUNT] = {
    [RK_REQUEST_READING] = TO(DEFERRED) | TO(MAPPING) | TO(CHAINED) | TO(FENCED) | TO(ASLEEP) |
                           TO(WAKING) | TO(QUEUED) | TO(ANSWERED),
    [RK_REQUEST_DEFERRED] = TO(READING) | TO(ANSWERED),
    [RK_REQUEST_MAPPING] = TO(ANSWERED),
    [RK_REQUEST_CHAINED] = TO(FENCED) | TO(QUEUED) | TO(ANSWERED),
    [RK_REQUEST_FENCED] = TO(QUEUED) | TO(ANSWERED),
    [RK_REQUEST_STANDING] = TO(ASLEEP) | TO(QUEUED) | TO(ANSWERED),
    [RK_REQUEST_ASLEEP] = TO(STANDING) | TO(ANSWERED),
    [RK_REQUEST_WAKING] = TO(ANSWERED),
    [RK_REQUEST_QUEUED] = TO(RUNNING) | TO(ANSWERED),
    /* It is queued again if it outgrows its class. */
    [RK_REQUEST_RUNNING] = TO(STANDING) | TO(QUEUED) | TO(ANSWERED),
    [RK_REQUEST_ANSWERED] = 0,
};

void rk_request_enter(rk_request *request, rk_request_state state) {
    assert(legal_changes[request->state] & 1U << state);
    request->state = state;
    /* Whatever state follows READING, the body is no longer awaited. */
    request->session->core->announced_bytes -= request->announced_bytes;
    request->announced_bytes = 0;
}

rk_request *rk_request_open(rk_session *session, const rk_header *header) {
    rk_request *request = malloc(sizeof *request);
    if (!request)
        return NULL;
    memset(request, 0, offsetof(rk_request, regions));
    request->session = session;
    request->header = *header;
    request->descriptor = -1;
    request->deadline_ns = RK_NEVER;
    rk_list_init(&request->flow_link);
    rk_list_init(&request->deadline_link);
    rk_list_init(&request->standing.waker);
    rk_list_append(&session->requests, &request->link);
    session->request_count++;
    session->core->requests++;
    session->references++;
    return request;
}

/* A header costs a client nothing to send, so a body is charged as it arrives. But a body that
 * grows may be copied, so a small part of the limit serves to allocate whole bodies at once. */
rankd_status rk_request_allocate_body(rk_request *request, rankd_error *error) {
    rk_session *session = request->session;
    rk_core *core = session->core;
    uint64_t bytes = request->header.body_bytes;
    if (bytes <= FIRST_BODY_BYTES)
        return rk_block_grow(session, &request->body, bytes, error);
    if (core->announced_bytes + bytes <= core->config.limits.host_memory / ANNOUNCED_FRACTION) {
        core->announced_bytes += request->announced_bytes = bytes;
        return rk_block_grow(session, &request->body, bytes, error);
    }
    rankd_status status = rk_block_check(session, bytes, 0, error);
    return status ? status : rk_block_grow(session, &request->body, FIRST_BODY_BYTES, error);
}

rankd_status rk_request_grow_body(rk_request *request, uint64_t bytes, rankd_error *error) {
    uint64_t most = request->header.body_bytes, room = request->body.bytes;
    if (room >= rk_min(bytes, most))
        return RANKD_OK;
    return rk_block_grow(request->session, &request->body, rk_min(rk_max(bytes, 2 * room), most),
                         error);
}

rankd_status rk_request_allocate_results(rk_request *request, uint64_t bytes, rankd_error *error) {
    rk_budget_charge(request->session, rk_min(bytes, RK_GIB(1)) / 1024 * RK_ZEROED_KIB_NS);
    return rk_block_allocate_zeroed(request->session, &request->results, bytes, request->body.bytes,
                                    error);
}

rankd_status rk_request_hold(rk_request *request, const char *name, rk_region_part part,
                             const rk_mapping **mapping, rankd_error *error) {
    rk_region *region;
    rk_budget_charge(request->session, request->session->registered_regions * RK_LIST_STEP_NS);
    rankd_status status = rk_region_hold(request->session, name, part, &region, error);
    if (status)
        return status;
    assert(request->region_count < RK_COUNT(request->regions));
    request->regions[request->region_count++] = region;
    *mapping = &region->mapping;
    return RANKD_OK;
}

void rk_request_release_waker(rk_request *request) {
    rk_list_splice(&request->session->core->due_wakers, &request->standing.waker);
}

/* Releases everything that the reply does not need. */
static void retire(rk_request *request) {
    rk_session *session = request->session;
    rk_request_enter(request, RK_REQUEST_ANSWERED);
    rk_list_remove(&request->link);
    rk_list_remove(&request->deadline_link);
    session->request_count--;
    session->core->requests--;
    rk_block_free(session, &request->body);
    rk_block_free(session, &request->standing.pattern);
    rk_request_release_waker(request);
    rk_descriptor_drop(session, request->descriptor);
    for (size_t i = 0; i < request->region_count; i++)
        rk_region_drop(request->regions[i]);
}

void rk_request_close(rk_request *request) {
    rk_session *session = request->session;
    if (request->state != RK_REQUEST_ANSWERED)
        retire(request);
    rk_block_free(session, &request->results);
    if (request->counted)
        rk_share_return(session, RK_REQUESTS, 1);
    free(request);
    rk_session_drop(session);
}

static rk_header reply_header(const rk_request *request) {
    return (rk_header){.id = request->header.id, .method = request->header.method};
}

static void post(rk_request *request) {
    rankd_status status = (rankd_status)request->reply.header.status;
    if (request->fence.done)
        rk_fence_signal(&request->fence, status);
    if (request->standing.words)
        rk_standing_signal_end(request->standing.words, status);
    if (request->chain)
        rk_chain_leave(request, status);
    rk_metrics_count(request, status);
    retire(request);
    if (request->session->owner && !request->abandoned)
        rk_outbox_post(request->session, &request->reply);
    else
        rk_request_close(request);
}

void rk_request_refuse(rk_request *request, const rankd_error *error) {
    assert(error->status);
    rk_packet_encode_error(&request->reply, reply_header(request), error);
    rk_block_free(request->session, &request->results);
    post(request);
}

void rk_request_answer(rk_request *request, const pb_msgdesc_t *type, const void *message) {
    rk_packet_encode(&request->reply, reply_header(request), type, message);
    post(request);
}

void rk_request_answer_empty(rk_request *request) {
    rk_request_answer(request, rk_pb_Empty_fields, &(rk_pb_Empty){0});
}

rankd_status rk_request_answer_large(rk_request *request, const pb_msgdesc_t *type,
                                     const void *message, rankd_error *error) {
    rk_budget_charge(request->session, RK_REPORT_NS);
    size_t size = 0;
    pb_get_encoded_size(&size, type, message);
    rankd_status status = rk_request_allocate_results(request, size, error);
    if (status)
        return status;
    pb_ostream_t stream = pb_ostream_from_buffer((pb_byte_t *)request->results.data, size);
    pb_encode(&stream, type, message);
    rk_packet_wrap(&request->reply, reply_header(request), (rk_bytes){request->results.data, size});
    post(request);
    return RANKD_OK;
}

void rk_request_answer_job(rk_request *request, uint64_t now_ns) {
    const rk_job *job = &request->job;
    const rk_engine_profile *engine = &request->session->core->config.engines[request->job.engine];
    const rk_codec *codec = &rk_codecs[job->operation->code];
    rk_response_message message;
    memset(&message, 0, sizeof message);
    message.any.has_report = true;
    rk_pb_Report *report = &message.any.report;
    report->engine = (rk_pb_Engine)engine->kind;
    report->device = request->job.engine;
    report->queue_ns = request->started_ns - request->queued_ns;
    report->run_ns = now_ns - request->started_ns;
    report->shared_with = job->shared_with;
    strncpy(report->route, job->route, sizeof report->route - 1);
    for (size_t i = 0; i < job->operation->array_count; i++)
        if (rk_is_inline_output(job, i))
            *rk_codec_result(codec, &message, i) =
                (rk_bytes){rk_args_get(job->operation, &job->args, i), job->extents[i].bytes};
    rk_packet_encode_with(&request->reply, reply_header(request), codec->encode_response, &message);
    post(request);
}
