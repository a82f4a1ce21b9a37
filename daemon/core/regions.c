/* Registers and unregisters regions, and counts them against the limits. */
#include "daemon/core/regions.h"

#include "daemon/core/budget.h"
#include "daemon/core/decode.h"
#include "daemon/core/request.h"
#include "daemon/core/resident.h"
#include "daemon/core/types.h"
#include "proto/base/error.h"

#include <inttypes.h>
#include <stdlib.h>

/* A region counts against the limits from before it is mapped until after it is unmapped. */
static void count(const rk_region *region, bool held) {
    void (*change)(const rk_session *, rk_resource, uint64_t) =
        held ? rk_share_take : rk_share_return;
    rk_session *session = region->session;
    const rk_mapping *mapping = &region->mapping;
    change(session, RK_REGIONS, 1);
    change(session, RK_MEMFD_BYTES, region->memfd_bytes);
    change(session, RK_UNTOUCHED_BYTES, mapping->untouched_bytes);
    change(session, RK_PINNED_BYTES, region->pinned_bytes);
    if (rk_mapping_is_resident(mapping)) {
        change(session, RK_RESIDENT_BYTES + mapping->engine, mapping->size_bytes);
        session->resident_bytes[mapping->engine] +=
            held ? mapping->size_bytes : -mapping->size_bytes;
    }
}

static void region_free(rk_region *region) {
    rk_session *session = region->session;
    count(region, false);
    free(region);
    rk_session_drop(session);
}

void rk_core_unmapped(rk_core *core, rk_mapping *mapping) {
    (void)core;
    rk_region *region = RK_CONTAINER(mapping, rk_region, mapping);
    if (region->waiter)
        rk_request_answer_empty(region->waiter);
    region_free(region);
}

static void unregister(rk_region *region) {
    rk_list_remove(&region->link);
    region->session->registered_regions--;
    rk_region_drop(region);
}

void rk_regions_unregister_all(rk_session *session) {
    RK_LIST_FOR_EACH (at, &session->regions)
        unregister(RK_CONTAINER(at, rk_region, link));
}

static rankd_status find_gpu(const rk_core_config *config, const char *uuid, unsigned *engine,
                             rankd_error *error) {
    if (config->no_gpu_reason)
        return rk_fail(error, RANKD_UNSUPPORTED, "the region is GPU memory, but %s",
                       config->no_gpu_reason);
    for (*engine = 0; *engine < config->engine_count; ++*engine)
        if (*uuid && strcmp(config->engines[*engine].uuid, uuid) == 0)
            return RANKD_OK;
    return rk_fail(error, RANKD_NOT_FOUND,
                   "the region is on GPU \"%s\", which is not among the daemon's devices", uuid);
}

static rankd_status read_registration(const rk_request *request, rk_mapping *mapping,
                                      rankd_error *error) {
    rk_pb_RegisterRequest message = {0};
    rankd_status status = rk_request_decode(request, rk_pb_RegisterRequest_fields, &message, error);
    if (status)
        return status;
    *mapping = (rk_mapping){
        .kind = message.kind, .descriptor = request->descriptor, .size_bytes = message.size_bytes};
    if (rk_mapping_is_resident(mapping))
        return rk_resident_place(request->session, &message, mapping, error);
    if (!request->session->can.share_memory)
        return rk_fail(error, RANKD_UNSUPPORTED,
                       "regions exist on the unix socket only; send the arrays inline, or to a "
                       "resident buffer");
    if (!message.kind || (unsigned)message.kind > _rk_pb_RegionKind_MAX)
        return rk_invalid(error,
                          "the region's kind is %d, which is not memfd (1), CUDA IPC (2), CUDA "
                          "virtual memory (3) or resident (4)",
                          (int)message.kind);
    if (message.kind == rk_pb_RegionKind_REGION_KIND_CUDA_IPC) {
        rk_bytes handle = message.ipc_handle;
        if (handle.size != sizeof mapping->ipc_handle ||
            !rk_bytes_within(handle, rk_request_body(request)))
            return rk_invalid(error, "ipc_handle has %zu bytes; it must have %zu", handle.size,
                              sizeof mapping->ipc_handle);
        memcpy(&mapping->ipc_handle, handle.data, handle.size);
    } else if (request->descriptor < 0) {
        return rk_invalid(error, "this kind of region needs its descriptor, sent with the frame");
    }
    const rk_core_config *config = &request->session->core->config;
    if (message.kind != rk_pb_RegionKind_REGION_KIND_MEMFD)
        return find_gpu(config, message.gpu_uuid, &mapping->engine, error);
    mapping->pinned = !config->no_gpu_reason && message.engine != rk_pb_Engine_ENGINE_CPU;
    return RANKD_OK;
}

static rankd_status check_room(const rk_session *session, rankd_error *error) {
    rk_core *core = session->core;
    const rk_limits *limits = &core->config.limits;
    if (session->registered_regions >= limits->max_regions)
        return rk_fail_limit(core, max_regions, error, RANKD_TOO_LARGE,
                             "the connection has reached its max-regions limit of %" PRIu64
                             "; unregister one first",
                             limits->max_regions);
    return rk_share_check(session, RK_REGIONS, 1, 0, NULL, error);
}

/* A page that the daemon has paid for stays on its bill for as long as the client keeps the memfd,
 * which may be long after the region has gone. */
static rankd_status check_untouched(rk_session *session, uint64_t bytes, rankd_error *error) {
    const rk_host *host = &session->core->config.host;
    if (host->count_paid_bytes) {
        rk_budget_charge(session, RK_REPORT_NS);
        rk_supply_set_unowned(&session->core->supplies[RK_UNTOUCHED_BYTES],
                              host->count_paid_bytes(host->context));
    }
    return rk_share_check(session, RK_UNTOUCHED_BYTES, bytes, 0,
                          "allocate the memfd's pages with fallocate() before registering it",
                          error);
}

rankd_status rk_regions_register(rk_request *request, rankd_error *error) {
    rk_session *session = request->session;
    rk_core *core = session->core;
    const rk_host *host = &core->config.host;
    rk_mapping mapping;
    rankd_status status = read_registration(request, &mapping, error);
    if (!status)
        status = check_room(session, error);
    if (!status && rk_mapping_is_resident(&mapping))
        status = rk_share_check(session, RK_RESIDENT_BYTES + mapping.engine, mapping.size_bytes, 0,
                                "use a smaller one", error);
    if (status)
        return status;
    bool is_memfd = mapping.kind == rk_pb_RegionKind_REGION_KIND_MEMFD;
    if (is_memfd)
        host->measure(host->context, &mapping);
    if (mapping.error.status)
        return rk_fail(error, mapping.error.status, "%s", mapping.error.message);
    uint64_t bytes = is_memfd ? mapping.size_bytes : 0;
    if (session->shares_cgroup)
        mapping.untouched_bytes = 0;
    status = rk_share_check(session, RK_MEMFD_BYTES, bytes, 0, "use a smaller one", error);
    if (!status && mapping.untouched_bytes)
        status = check_untouched(session, mapping.untouched_bytes, error);
    if (status)
        return status;
    rk_region *region = malloc(sizeof *region + host->task_bytes);
    if (!region)
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "the daemon has no memory for the region");

    mapping.pinned =
        mapping.pinned && !rk_share_check(session, RK_PINNED_BYTES, bytes, 0, NULL, NULL);
    mapping.task = region + 1;
    *region = (rk_region){.mapping = mapping,
                          .session = session,
                          .id = ++session->last_region_id,
                          .references = 1,
                          .pinned_bytes = mapping.pinned ? bytes : 0,
                          .memfd_bytes = bytes,
                          .waiter = request};
    count(region, true);
    session->registered_regions++;
    session->references++;
    rk_request_enter(request, RK_REQUEST_MAPPING);
    host->map(host->context, &region->mapping);
    return RANKD_OK;
}

void rk_core_mapped(rk_core *core, rk_mapping *mapping) {
    (void)core;
    rk_region *region = RK_CONTAINER(mapping, rk_region, mapping);
    rk_session *session = region->session;
    rk_request *request = region->waiter;
    region->waiter = NULL;
    if (mapping->error.status) {
        session->registered_regions--;
        rk_request_refuse(request, &mapping->error);
        region_free(region);
        return;
    }
    if (!mapping->pinned) { /* pinning may have been tried, and failed */
        rk_share_return(session, RK_PINNED_BYTES, region->pinned_bytes);
        region->pinned_bytes = 0;
    }
    rk_list_append(&session->regions, &region->link);
    rk_request_answer(
        request, rk_pb_RegisterResponse_fields,
        &(rk_pb_RegisterResponse){region->id, mapping->size_bytes, mapping->pinned,
                                  rk_mapping_is_resident(mapping) ? mapping->engine : 0});
    if (!session->owner)
        unregister(region);
}

rankd_status rk_regions_unregister(rk_request *request, rankd_error *error) {
    rk_pb_UnregisterRequest message = {0};
    rankd_status status =
        rk_request_decode(request, rk_pb_UnregisterRequest_fields, &message, error);
    if (status)
        return status;
    rk_budget_charge(request->session, request->session->registered_regions * RK_LIST_STEP_NS);
    rk_region *region = rk_region_find(request->session, message.region);
    if (!region)
        return rk_fail(error, RANKD_NOT_FOUND,
                       "region %" PRIu64 " is not registered on this connection", message.region);
    /* For these kinds the reply waits for the unmapping, because the client goes on to free the
     * memory or to use the quota again. */
    bool is_ipc = region->mapping.kind == rk_pb_RegionKind_REGION_KIND_CUDA_IPC;
    if ((is_ipc || rk_mapping_is_resident(&region->mapping)) && region->references == 1) {
        region->waiter = request;
        rk_request_enter(request, RK_REQUEST_MAPPING);
    } else {
        rk_request_answer_empty(request);
    }
    unregister(region);
    return RANKD_OK;
}
