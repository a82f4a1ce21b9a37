/* The operations: turning a call's arguments into a request, and sending it. */
#include "client/lib/operations.h"

#include "client/lib/chains.h"
#include "client/lib/exchange.h"
#include "client/lib/fences.h"
#include "client/lib/handle.h"
#include "client/lib/os.h"
#include "client/lib/region.h"
#include "client/lib/reply.h"
#include "client/lib/standing.h"
#include "proto/base/error.h"
#include "proto/base/size.h"
#include "proto/ipc/fence.h"
#include "proto/ipc/standing.h"

#include <stdlib.h>

#include <rankd.tables.h>

rankd_status rk_call_options_load(const rankd_options *given, rankd_options *options,
                                  rankd_error *error) {
    *options = (rankd_options){0};
    if (!given)
        return RANKD_OK;
    size_t first_bytes = offsetof(rankd_options, chain) + sizeof(void *);
    return rk_struct_load(options, sizeof *options, first_bytes, given, "options", error);
}

bool rk_call_options_have_fence(const rankd_options *options) {
    return options->fence.ready || options->fence.done || options->fence.status;
}

/* Where a request's arrays lie. Only as many elements are set as the operation has arrays. */
typedef struct placement {
    rk_location locations[RK_MAX_ARRAYS];
    rk_inline_output outputs[RK_MAX_ARRAYS];
    uint64_t reply_bytes;   /* at most */
    bool writes_own_memory; /* an output is in a region that is not resident */
    bool reads_host;        /* an input is in a region of host memory */
} placement;

/* An inline output is copied from the reply only within the segments, so the offsets must be
 * readable now. Sets `*reason` to why they are not, or to NULL. */
static rankd_status check_offsets(rankd_client *client, const rankd_shape *shape,
                                  const rk_pb_Options *options, const char **reason,
                                  rankd_error *error) {
    rk_array_place found = {0};
    rankd_status status =
        shape->offsets ? rk_region_locate(client, "offsets", shape->offsets,
                                          rk_shape_offsets_extent(shape).bytes, &found, error)
                       : RANKD_OK;
    *reason = !found.array.region     ? NULL
              : found.is_unreadable   ? "in GPU memory or a resident buffer"
              : options->has_fence    ? "behind a fence"
              : options->has_standing ? "read at each step"
              : options->after        ? "in a region that an earlier step may write"
                                      : NULL;
    return status;
}

static rankd_status check_features(const rankd_client *client, unsigned needed,
                                   rankd_error *error) {
    unsigned missing = needed & ~client->features;
    if (!missing)
        return RANKD_OK;
    const rk_feature *feature = &rk_features[__builtin_ctz(missing)];
    return rk_fail(
        error, RANKD_UNSUPPORTED,
        "this daemon is too old for %s (the feature %s); upgrade it to rankd %s or later",
        feature->meaning, feature->name, feature->release);
}

/* Puts each array into the message, and notes the outputs that the reply will carry. */
static rankd_status place_arrays(rankd_client *client, const rk_codec *codec, const rk_args *args,
                                 const rk_extent *extents, const rankd_chain *chain,
                                 rk_request_message *message, placement *placed,
                                 rankd_error *error) {
    const rk_operation *operation = codec->operation;
    const char *offsets_are;
    rankd_status status =
        check_offsets(client, &args->any.shape, &message->any.options, &offsets_are, error);
    if (status)
        return status;
    bool reads_length = false;
    for (size_t i = 0; i < operation->array_count; i++)
        reads_length |= operation->arrays[i].gives && rk_args_get(operation, args, i);
    /* Values that cannot be read here are left to the daemon, which fails their rows. */
    const bool checks_values = operation->features_of_values &&
                               client->features != (1U << RK_FEATURE_COUNT) - 1 &&
                               !message->any.options.has_fence && !message->any.options.after;
    placed->reply_bytes = RK_MESSAGE_OVERHEAD_BYTES;
    placed->writes_own_memory = placed->reads_host = false;
    for (size_t i = 0; i < operation->array_count; i++) {
        placed->outputs[i] = (rk_inline_output){0};
        void *array = rk_args_get(operation, args, i);
        if (!array)
            continue;
        const rk_array *described = &operation->arrays[i];
        uint64_t bytes = extents[i].bytes;
        rk_array_place found;
        status = rk_region_locate(client, described->name, array, bytes, &found, error);
        if (!status && checks_values && bytes && !found.is_unreadable)
            status = check_features(client, operation->features_of_values(args, i), error);
        if (status)
            return status;
        /* The daemon gets a copy of an inline array, so that lies on no other. */
        placed->locations[i] = found.array.region ? found.location : (rk_location){0, i};
        placed->writes_own_memory |=
            described->role == RK_OUTPUT && found.array.region && !found.is_resident;
        placed->reads_host |=
            described->role != RK_OUTPUT && found.array.region && !found.is_unreadable;
        if (!found.array.region && described->role == RK_OUTPUT) {
            if (offsets_are && extents[i].like_keys)
                return rk_invalid(error, "the offsets are %s, so %s needs a region", offsets_are,
                                  described->name);
            placed->outputs[i] =
                (rk_inline_output){array, bytes, rk_shape_runs(&args->any.shape, extents[i]),
                                   reads_length || described->counted_by};
            placed->reply_bytes = rk_add(placed->reply_bytes, bytes);
        } else if (!found.array.region) {
            found.array.data = (rk_bytes){array, bytes};
        }
        if (message->any.options.after && rk_chain_will_write(chain, found.array.data))
            return rk_invalid(error,
                              "%s is sent now, but an earlier step has yet to write it; put it in "
                              "a region or a resident buffer, or wait for that step",
                              described->name);
        rk_codec_set_array(codec, message, i, found.array);
    }
    return RANKD_OK;
}

static rankd_status mark_in_place(rankd_request *request, const placement *placed,
                                  rankd_error *error) {
    size_t size = rk_min(placed->reply_bytes, request->client->max_frame_bytes);
    request->in_place = true;
    request->overwrites_own_memory = placed->writes_own_memory;
    request->reply_room = (rk_bytes){malloc(size), size};
    return request->reply_room.data
               ? RANKD_OK
               : rk_fail(error, RANKD_OUT_OF_MEMORY, "no memory for a reply of %zu bytes", size);
}

static uint64_t due_us(const rankd_options *options) {
    if (options->standing)
        return RK_FOREVER;
    uint64_t timeout_us = options->timeout_us;
    if (!timeout_us && rk_call_options_have_fence(options))
        timeout_us = RK_FENCE_TIMEOUT_US;
    return timeout_us ? rk_min(rk_add(rk_now_us(), timeout_us), RK_FOREVER - 1) : RK_FOREVER;
}

static rankd_status check_standing(const rankd_options *options, rk_request_kind kind,
                                   rankd_error *error) {
    if (kind == RK_REQUEST_BLOCKING)
        return rk_invalid(error, "a standing request never finishes by itself; submit it");
    if (rk_call_options_have_fence(options) || options->chain)
        return rk_invalid(error, "a standing request can have neither a fence nor a chain");
    return RANKD_OK;
}

static rankd_status encode_and_send(rankd_client *client, const rk_codec *codec,
                                    const void *given_args, const rankd_options *options,
                                    rk_request_kind kind, rankd_request **request,
                                    rankd_error *error) {
    rk_args args;
    rankd_status status = rk_args_load(codec->operation, given_args, &args, error);
    if (status)
        return status;
    rk_extent extents[RK_MAX_ARRAYS];
    codec->operation->measure(&args, extents);
    status = rk_args_check_extents(codec->operation, &args, extents, NULL, error);
    if (!status && codec->operation->features)
        status = check_features(client, codec->operation->features(&args), error);
    if (!status && options->standing)
        status = check_standing(options, kind, error);
    if (status)
        return status;

    rk_request_message message;
    memset(&message, 0, sizeof message);
    codec->to_message(&args, &message);
    bool fenced = rk_call_options_have_fence(options);
    message.any.has_options = options->engine || options->timeout_us || fenced || options->chain ||
                              options->discardable_input || options->standing;
    message.any.options.has_standing = options->standing;
    message.any.options.has_fence = fenced;
    message.any.options.engine = (rk_pb_Engine)options->engine;
    message.any.options.timeout_us = options->timeout_us;
    message.any.options.discardable_input = options->discardable_input;
    placement placed;
    rankd_request *made = NULL;
    rankd_region *words_region = NULL;
    uint64_t epoch = client->epoch;
    if (options->chain)
        status = rk_chain_follow(options->chain, client, &message.any.options, error);
    if (!status)
        status =
            place_arrays(client, codec, &args, extents, options->chain, &message, &placed, error);
    if (!status && client->is_remote) /* before a large request crosses the network */
        status = rk_frame_check_size(client, "reply", placed.reply_bytes, error);
    if (!status && fenced)
        status = rk_fence_locate(client, &options->fence, &message.any.options.fence, &words_region,
                                 error);
    if (!status && options->standing)
        status = rk_standing_locate(client, options->standing, &message.any.options.standing,
                                    &words_region, error);
    if (!status)
        status = rk_request_create(client, codec->method, codec->request_type, &message, -1, &made,
                                   error);
    if (status) {
        if (words_region && options->standing)
            rk_standing_signal_end(options->standing, status);
        rk_region_unref(words_region);
        return status;
    }

    made->fence = options->fence;
    made->standing = (rk_standing_state){
        .words = options->standing,
        .most_rows = args.any.shape.rows,
        .reads_host = placed.reads_host,
        .is_on_cpu = options->engine == RANKD_ENGINE_CPU,
        .step_timeout_us = options->timeout_us ? options->timeout_us : RK_FENCE_TIMEOUT_US};
    made->words_region = words_region;
    made->epoch = epoch;
    made->codec = codec;
    made->chain = options->chain;
    made->context = options->context;
    made->due_us = due_us(options);
    memcpy(made->outputs, placed.outputs, codec->operation->array_count * sizeof *placed.outputs);
    if (!options->discardable_input && !options->standing &&
        rk_args_in_place(codec->operation, &args, placed.locations))
        status = mark_in_place(made, &placed, error);
    /* A graph that was captured for an earlier request may use these words without any call. */
    if (options->standing && words_region->pinned_in)
        status = rk_fences_watch_standing(made, error);
    if (status)
        rk_request_destroy(made);
    else
        status = rk_request_send(made, kind, error);
    if (!status)
        *request = made;
    return status;
}

static rankd_status submit(rankd_client *client, rk_opcode code, const void *args,
                           const rankd_options *given, rk_request_kind kind,
                           rankd_request **request, rankd_error *error) {
    *request = NULL;
    rankd_options options;
    rankd_status status = rk_call_options_load(given, &options, error);
    if (!status)
        status = encode_and_send(client, &rk_codecs[code], args, &options, kind, request, error);
    rk_chain_note(options.chain, status);
    return status;
}

rankd_status rankd_wait(rankd_request *request, rankd_report *report, rankd_error *error) {
    rk_request_wait(request);
    rankd_status status = rk_reply_read(request, report, error);
    rk_request_destroy(request);
    return status;
}

static rankd_status run(rankd_client *client, rk_opcode code, const void *args,
                        const rankd_options *options, rankd_report *report, rankd_error *error) {
    rankd_request *request;
    rankd_status status = submit(client, code, args, options, RK_REQUEST_BLOCKING, &request, error);
    return status ? status : rankd_wait(request, report, error);
}

/* rankd_sort(), rankd_sort_submit() and their like. */
#define X(CODE, name)                                                                             \
    rankd_status rankd_##name(rankd_client *client, const rankd_##name##_args *args,              \
                              const rankd_options *options, rankd_report *report,                 \
                              rankd_error *error) {                                               \
        return run(client, RK_OP_##CODE, args, options, report, error);                           \
    }                                                                                             \
    rankd_status rankd_##name##_submit(rankd_client *client, const rankd_##name##_args *args,     \
                                       const rankd_options *options, rankd_request **request,     \
                                       rankd_error *error) {                                      \
        return submit(client, RK_OP_##CODE, args, options, RK_REQUEST_SUBMITTED, request, error); \
    }
RK_OPERATION_TABLE(X)
#undef X
