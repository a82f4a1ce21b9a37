/* Checks a submitted operation, and turns it into a job. */
#include "daemon/core/admit.h"

#include "daemon/core/request.h"
#include "daemon/core/schedule.h"
#include "daemon/core/standing.h"
#include "daemon/core/types.h"
#include "proto/base/error.h"
#include "proto/ipc/fence.h"
#include "proto/wire/codec.h"

#include <inttypes.h>

enum { RESULT_ALIGNMENT = 64 };

/* A given array points here until it is bound, and for good if it has no bytes. */
static const uint64_t placeholder;

/* An array must have its exact size, except that strided rows may include the gap after the last.
 */
static rankd_status check_size(const rk_job *job, size_t index, uint64_t given,
                               rankd_error *error) {
    const rankd_shape *shape = &job->args.any.shape;
    rk_extent extent = job->extents[index];
    uint64_t gap = extent.like_keys && shape->stride ? shape->stride - shape->length : 0;
    if (given >= extent.bytes && given - extent.bytes <= rk_mul(gap, extent.item_bytes))
        return RANKD_OK;
    return rk_invalid(error,
                      "%s has %" PRIu64 " bytes, but the request calls for %" PRIu64 ": %" PRIu64
                      " elements of %" PRIu32,
                      job->operation->arrays[index].name, given, extent.bytes,
                      extent.bytes / extent.item_bytes, extent.item_bytes);
}

static rankd_status bind_region(rk_request *request, size_t index, const rk_source *array,
                                rk_location *location, rankd_error *error) {
    rk_job *job = &request->job;
    const char *name = job->operation->arrays[index].name;
    if (array->data.size)
        return rk_invalid(error, "%s has both data and a region; give one", name);
    const rk_mapping *mapping;
    rankd_status status = rk_request_hold(request, name, array->part, &mapping, error);
    if (status)
        return status;
    char *address = mapping->address + array->part.offset;
    if (job->extents[index].bytes)
        rk_args_set(job->operation, &job->args, index, address);
    if (mapping->kind == rk_pb_RegionKind_REGION_KIND_MEMFD) {
        job->places[index] = mapping->pinned ? RK_PLACE_PINNED : RK_PLACE_SHARED;
        *location = (rk_location){mapping->identity, array->part.offset};
    } else if (mapping->on_host) {
        job->places[index] = RK_PLACE_SHARED;
        *location = (rk_location){0, (uintptr_t)address};
    } else {
        if (request->gpu_memory && request->gpu_memory->engine != mapping->engine)
            return rk_invalid(error, "%s is on device %u, but another array is on device %u", name,
                              mapping->engine, request->gpu_memory->engine);
        request->gpu_memory = mapping;
        job->places[index] = RK_PLACE_DEVICE;
        *location = (rk_location){0, (uintptr_t)address}; /* a handle always opens at one address */
    }
    return check_size(job, index, array->part.length, error);
}

static rankd_status bind_inline(rk_request *request, size_t index, const rk_source *array,
                                rk_location *location, rankd_error *error) {
    rk_job *job = &request->job;
    const rk_array *description = &job->operation->arrays[index];
    *location = (rk_location){UINT64_MAX - index, 0}; /* so that it overlaps nothing */
    if (array->part.offset || array->part.length)
        return rk_invalid(error, "%s has an offset or a length, but no region", description->name);
    if (description->role == RK_OUTPUT)
        return array->data.size
                   ? rk_invalid(error, "%s is an output, so it takes no data", description->name)
                   : RANKD_OK;
    if (job->extents[index].bytes)
        rk_args_set(job->operation, &job->args, index, array->data.data);
    return check_size(job, index, array->data.size, error);
}

static rankd_status load_arguments(rk_request *request, rk_submission *submission,
                                   rankd_error *error) {
    const rk_operation *operation = submission->operation;
    rk_job *job = &request->job;
    for (size_t i = 0; i < operation->array_count; i++)
        rk_args_set(operation, &submission->args, i,
                    submission->arrays[i].given ? &placeholder : NULL);
    rankd_status status = rk_args_load(operation, &submission->args, &job->args, error);
    if (status)
        return status;

    uint64_t *entropy = rk_args_entropy(operation, &job->args);
    if (entropy) {
        *entropy = request->session->entropy;
        request->session->entropy += job->args.any.shape.rows;
    }
    job->operation = operation;
    job->client = request->session->client->number;
    operation->measure(&job->args, job->extents);
    return RANKD_OK;
}

/* Points the job's arguments at the request's body and at the regions. */
static rankd_status bind_arrays(rk_request *request, const rk_source *arrays, rankd_error *error) {
    rk_job *job = &request->job;
    const rk_operation *operation = job->operation;
    rk_location locations[RK_MAX_ARRAYS];
    rankd_status status = RANKD_OK;
    for (size_t i = 0; i < operation->array_count && !status; i++) {
        locations[i] = (rk_location){0};
        if (!arrays[i].given)
            job->extents[i].bytes = 0;
        else if (!rk_bytes_within(arrays[i].data, rk_request_body(request)))
            status = rk_fail(error, RANKD_MALFORMED, "the data of %s has the wrong wire type",
                             operation->arrays[i].name);
        else if (arrays[i].part.region)
            status = bind_region(request, i, &arrays[i], &locations[i], error);
        else
            status = bind_inline(request, i, &arrays[i], &locations[i], error);
    }
    job->in_place = !status && rk_args_in_place(operation, &job->args, locations);
    return status ? status
                  : rk_args_check_extents(operation, &job->args, job->extents, locations, error);
}

static bool is_in_results(const rk_job *job, size_t index) {
    return rk_is_inline_output(job, index) || job->operation->arrays[index].role == RK_CONTROL;
}

/* Allocates one block for the inline outputs and the copies of the control arrays. */
static rankd_status allocate_results(rk_request *request, rankd_error *error) {
    rk_job *job = &request->job;
    const rk_operation *operation = job->operation;
    uint64_t bytes = 0, reply_bytes = RK_MESSAGE_OVERHEAD_BYTES;
    for (size_t i = 0; i < operation->array_count; i++) {
        if (rk_is_inline_output(job, i))
            reply_bytes += job->extents[i].bytes;
        if (is_in_results(job, i))
            bytes += rk_round_up(job->extents[i].bytes, RESULT_ALIGNMENT);
    }
    uint64_t most = request->session->core->config.limits.max_frame;
    if (reply_bytes > most)
        return rk_fail_limit(
            request->session->core, max_frame, error, RANKD_TOO_LARGE,
            "the reply would have %" PRIu64 " bytes, past the max-frame limit of %" PRIu64 "; %s",
            reply_bytes, most, rk_inline_advice(request->session, "put the outputs in a region"));
    if (!bytes)
        return RANKD_OK;
    rankd_status status = rk_request_allocate_results(request, bytes, error);
    if (status)
        return status;
    char *next = request->results.data;
    for (size_t i = 0; i < operation->array_count; i++) {
        if (!job->extents[i].bytes || !is_in_results(job, i))
            continue;
        if (rk_is_inline_output(job, i))
            rk_args_set(operation, &job->args, i, next);
        else
            job->control_copies[i] = next;
        next += rk_round_up(job->extents[i].bytes, RESULT_ALIGNMENT);
    }
    return RANKD_OK;
}

rankd_status rk_admit(rk_request *request, rk_submission *submission, rankd_error *error) {
    /* The words and the chain come first, so that any later refusal is passed on to them. */
    rankd_status status = RANKD_OK;
    if (submission->has_fence)
        status = rk_fence_bind(request, &submission->fence, error);
    if (!status && (submission->chain || submission->after))
        status = rk_chain_join(request, submission->chain, submission->after, error);
    if (!status && submission->is_standing)
        status = request->fence.done || request->chain
                     ? rk_invalid(error, "a standing request can have neither a fence nor a chain")
                     : rk_standing_bind(request, submission->standing, error);
    if (!status)
        status = load_arguments(request, submission, error);
    if (!status)
        status = bind_arrays(request, submission->arrays, error);
    if (!status)
        status = allocate_results(request, error);
    if (status)
        return status;
    request->job.in_place &= !submission->discardable_input;
    uint64_t timeout_us = submission->timeout_us;
    if (!timeout_us)
        timeout_us =
            submission->has_fence || submission->is_standing ? RK_FENCE_TIMEOUT_US : RK_NEVER;
    if (submission->is_standing)
        return rk_standing_admit(request, submission->engine, rk_mul(timeout_us, 1000), error);
    request->deadline_ns =
        rk_min(request->deadline_ns, rk_add(request->received_ns, rk_mul(timeout_us, 1000)));
    return rk_schedule(request, submission->engine, error);
}
