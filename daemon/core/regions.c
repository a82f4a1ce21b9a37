/* Regions: registering them, and keeping each mapped for as long as a job uses it. */
#include "daemon/core/state.h"

#include "proto/error.h"

#include <inttypes.h>
#include <stdlib.h>

rk_region *rk_region_find(const rk_session *session, uint64_t id) {
    RK_LIST_FOR_EACH (at, &session->regions) {
        rk_region *region = RK_CONTAINER(at, rk_region, link);
        if (region->id == id)
            return region;
    }
    return NULL;
}

static void return_pinning_quota(rk_region *region) {
    region->session->core->pinned_bytes -= region->pinned_bytes;
    region->pinned_bytes = 0;
}

static void region_free(rk_region *region) {
    rk_session *session = region->session;
    return_pinning_quota(region);
    free(region);
    rk_session_release(session);
}

void rk_region_release(rk_region *region) {
    const rk_host *host = &region->session->core->config.host;
    if (!--region->references)
        host->unmap(host->context, &region->mapping);
}

void rk_core_unmapped(rk_core *core, rk_mapping *mapping) {
    (void)core;
    region_free(RK_CONTAINER(mapping, rk_region, mapping));
}

static void unregister(rk_region *region) {
    rk_list_remove(&region->link);
    region->session->region_count--;
    rk_region_release(region);
}

void rk_regions_unregister_all(rk_session *session) {
    RK_LIST_FOR_EACH (at, &session->regions)
        unregister(RK_CONTAINER(at, rk_region, link));
}

static rankd_status check_registration(const rk_request *request, rankd_error *error) {
    const rk_session *session = request->session;
    rk_pb_RegisterRequest message = {0};
    rankd_status status = rk_message_decode(rk_request_body(request), rk_pb_RegisterRequest_fields,
                                            &message, "register", error);
    if (status)
        return status;
    if (message.kind != rk_pb_RegionKind_REGION_KIND_MEMFD)
        return rk_invalid(error, "the region's kind is %d, which is not memfd (1)",
                          (int)message.kind);
    if (request->descriptor < 0)
        return rk_invalid(error, "a memfd region needs its descriptor, sent with the frame");
    uint64_t most = session->core->config.limits.max_regions;
    if (session->region_count >= most)
        return rk_fail(error, RANKD_TOO_LARGE,
                       "the connection has reached its max-regions limit of %" PRIu64
                       "; unregister one first",
                       most);
    return RANKD_OK;
}

rankd_status rk_register_handle(rk_request *request, rankd_error *error) {
    rk_session *session = request->session;
    rk_core *core = session->core;
    const rk_host *host = &core->config.host;
    rankd_status status = check_registration(request, error);
    if (status)
        return status;
    rk_region *region = malloc(sizeof *region);
    if (!region)
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "the daemon has no memory for the region");
    rk_mapping mapping = {.descriptor = request->descriptor};
    host->measure(host->context, &mapping);
    if (mapping.error.status) {
        free(region);
        return rk_fail(error, mapping.error.status, "%s", mapping.error.message);
    }

    mapping.pinned = mapping.size_bytes <= core->config.limits.pinned_memory - core->pinned_bytes;
    *region = (rk_region){.mapping = mapping,
                          .session = session,
                          .id = ++session->last_region_id,
                          .references = 1,
                          .pinned_bytes = mapping.pinned ? mapping.size_bytes : 0,
                          .registration = request};
    core->pinned_bytes += region->pinned_bytes;
    session->region_count++;
    session->references++;
    request->state = RK_REQUEST_RUNNING;
    host->map(host->context, &region->mapping);
    return RANKD_OK;
}

void rk_core_mapped(rk_core *core, rk_mapping *mapping) {
    (void)core;
    rk_region *region = RK_CONTAINER(mapping, rk_region, mapping);
    rk_session *session = region->session;
    if (mapping->error.status) {
        session->region_count--;
        rk_request_refuse(region->registration, &mapping->error);
        region_free(region);
        return;
    }
    if (!mapping->pinned)
        return_pinning_quota(region);
    rk_list_append(&session->regions, &region->link);
    rk_request_answer(region->registration, rk_pb_RegisterResponse_fields,
                      &(rk_pb_RegisterResponse){region->id, mapping->size_bytes, mapping->pinned});
    if (!session->owner)
        unregister(region);
}

rankd_status rk_unregister_handle(rk_request *request, rankd_error *error) {
    rk_pb_UnregisterRequest message = {0};
    rankd_status status = rk_message_decode(
        rk_request_body(request), rk_pb_UnregisterRequest_fields, &message, "unregister", error);
    if (status)
        return status;
    rk_region *region = rk_region_find(request->session, message.region);
    if (!region)
        return rk_fail(error, RANKD_NOT_FOUND,
                       "region %" PRIu64 " is not registered on this connection", message.region);
    unregister(region);
    rk_request_answer(request, rk_pb_Empty_fields, &(rk_pb_Empty){0});
    return RANKD_OK;
}
