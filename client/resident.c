/* Resident buffers, and moving bytes to and from them. */
#include "client/client.h"
#include "proto/error.h"
#include "proto/size.h"

/* Large enough to hide a round trip, and small enough to stay in the caches at both ends. */
#define PIECE_BYTES RK_MIB(4)

rankd_status rankd_resident_create(rankd_client *client, size_t size_bytes,
                                   const rankd_resident_options *given, rankd_region **region,
                                   rankd_error *error) {
    *region = NULL;
    rankd_resident_options options = {0};
    rankd_status status = given ? rk_struct_load(&options, sizeof options,
                                                 RK_SIZE_THROUGH(rankd_resident_options, gpu_uuid),
                                                 given, "resident options", error)
                                : RANKD_OK;
    if (status)
        return status;
    rankd_region like = {.kind = RK_REGION_RESIDENT,
                         .size_bytes = rk_max(size_bytes, 1),
                         .fd = -1,
                         .engine = options.engine};
    if (options.gpu_uuid && !memccpy(like.gpu_uuid, options.gpu_uuid, 0, sizeof like.gpu_uuid))
        return rk_invalid(error, "gpu_uuid is too long to be one");
    return rk_region_register(client, like, region, error);
}

static bool is_in_a_region(rankd_client *client, const void *array) {
    pthread_mutex_lock(&client->lock);
    bool found = rk_region_holding(client, array);
    pthread_mutex_unlock(&client->lock);
    return found;
}

rankd_status rankd_transfer(rankd_client *client, void *to, const void *from, size_t size_bytes,
                            const rankd_options *options, rankd_error *error) {
    rk_pb_Array location; /* asked for only so that a piece cannot begin past a region's end */
    bool is_far;
    rankd_status status =
        rk_region_locate(client, "the target", to, size_bytes, &location, &is_far, error);
    if (!status)
        status =
            rk_region_locate(client, "the source", from, size_bytes, &location, &is_far, error);
    uint64_t step = is_in_a_region(client, to) && is_in_a_region(client, from)
                        ? size_bytes
                        : rk_min(PIECE_BYTES, client->max_frame_bytes - RK_MESSAGE_OVERHEAD_BYTES);
    for (uint64_t at = 0; at < size_bytes && !status; at += step) {
        rankd_copy_args args = {.size = sizeof args,
                                .shape = rankd_array(rk_min(step, size_bytes - at)),
                                .items = (const char *)from + at,
                                .out_items = (char *)to + at};
        status = rankd_copy(client, &args, options, NULL, error);
    }
    return status;
}
