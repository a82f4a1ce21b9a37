/* A request's memory, and its one answer. */
#include "daemon/core/state.h"

#include "proto/error.h"
#include "proto/fence.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

/* Giving back this much to the kernel takes about as long as a small job. */
#define SLOW_FREE_BYTES RK_MIB(1)

rk_request *rk_request_open(rk_session *session, const rk_header *header) {
    rk_request *request = calloc(1, sizeof *request);
    if (!request)
        return NULL;
    request->session = session;
    request->header = *header;
    request->descriptor = -1;
    rk_list_init(&request->flow_link);
    rk_list_init(&request->deadline_link);
    rk_list_append(&session->requests, &request->link);
    session->request_count++;
    session->references++;
    return request;
}

rankd_status rk_request_allocate(rk_request *request, rk_block *block, uint64_t bytes,
                                 rankd_error *error) {
    rk_core *core = request->session->core;
    uint64_t limit = core->config.limits.host_memory;
    uint64_t needed = rk_add(bytes, request->body.bytes);
    if (needed > limit)
        return rk_fail(error, RANKD_TOO_LARGE,
                       "the request needs %" PRIu64 " bytes, past the host-memory limit of %" PRIu64
                       "; put its arrays in a region",
                       needed, limit);
    if (bytes > limit - core->host_bytes)
        return rk_fail(error, RANKD_BUSY,
                       "other requests hold %" PRIu64 " bytes of the host-memory limit of %" PRIu64
                       "; try again, or put the arrays in a region",
                       core->host_bytes, limit);
    block->data = malloc(rk_max(bytes, 1));
    if (!block->data)
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "cannot allocate %" PRIu64 " bytes", bytes);
    block->bytes = bytes;
    core->host_bytes += bytes;
    return RANKD_OK;
}

static void block_free(rk_core *core, rk_block *block) {
    core->host_bytes -= block->bytes;
    if (block->bytes >= SLOW_FREE_BYTES)
        core->config.host.discard_block(core->config.host.context, block->data);
    else
        free(block->data);
    *block = (rk_block){0};
}

rk_bytes rk_request_body(const rk_request *request) {
    return (rk_bytes){request->body.data, request->body.bytes};
}

/* Lets go of all that the reply does not need. */
static void retire(rk_request *request) {
    assert(request->state != RK_REQUEST_ANSWERED);
    rk_session *session = request->session;
    const rk_host *host = &session->core->config.host;
    request->state = RK_REQUEST_ANSWERED;
    rk_list_remove(&request->link);
    rk_list_remove(&request->deadline_link);
    session->request_count--;
    block_free(session->core, &request->body);
    if (request->descriptor >= 0)
        host->discard_descriptor(host->context, request->descriptor);
    for (size_t i = 0; i < RK_COUNT(request->regions); i++)
        if (request->regions[i])
            rk_region_release(request->regions[i]);
}

void rk_request_free(rk_request *request) {
    rk_session *session = request->session;
    if (request->state != RK_REQUEST_ANSWERED)
        retire(request);
    block_free(session->core, &request->results);
    free(request);
    rk_session_release(session);
}

static rk_header reply_header(const rk_request *request) {
    return (rk_header){.id = request->header.id, .method = request->header.method};
}

static void post(rk_request *request) {
    if (request->fence.done)
        rk_fence_signal(&request->fence, (rankd_status)request->reply.header.status);
    retire(request);
    if (request->session->owner)
        rk_session_post(request->session, &request->reply);
    else
        rk_request_free(request);
}

void rk_request_answer(rk_request *request, const pb_msgdesc_t *type, const void *message) {
    rk_packet_encode(&request->reply, reply_header(request), type, message);
    post(request);
}

void rk_request_answer_encoded(rk_request *request, rk_bytes body) {
    rk_packet_wrap(&request->reply, reply_header(request), body);
    post(request);
}

void rk_request_refuse(rk_request *request, const rankd_error *error) {
    assert(error->status);
    rk_packet_encode_error(&request->reply, reply_header(request), error);
    block_free(request->session->core, &request->results);
    post(request);
}
