/* Regions: memory shared with the daemon, and finding the one that holds an array. */
#include "client/client.h"
#include "proto/error.h"
#include "proto/size.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void unregister(rankd_client *client, uint64_t id) {
    rk_notify(client, rk_pb_Method_METHOD_UNREGISTER, rk_pb_UnregisterRequest_fields,
              &(rk_pb_UnregisterRequest){id});
}

/* Registers and maps `fd`, and takes it over if that works. The daemon measures and judges it. */
static rankd_status adopt(rankd_client *client, int fd, rankd_region **region, rankd_error *error) {
    static const rk_exchange exchange = {rk_pb_Method_METHOD_REGISTER, "register",
                                         rk_pb_RegisterRequest_fields,
                                         rk_pb_RegisterResponse_fields};
    rk_pb_RegisterRequest request = {.kind = rk_pb_RegionKind_REGION_KIND_MEMFD};
    rk_pb_RegisterResponse response = {0};
    rankd_status status = rk_call(client, &exchange, &request, fd, RK_FOREVER, &response, error);
    if (status)
        return status;

    rankd_region *made = malloc(sizeof *made);
    void *data = made ? mmap(NULL, response.size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                      : MAP_FAILED;
    if (data == MAP_FAILED) {
        status = rk_fail(error, RANKD_OUT_OF_MEMORY, "cannot map a region of %" PRIu64 " bytes: %s",
                         response.size_bytes, strerror(errno));
        free(made);
        unregister(client, response.region);
        return status;
    }
    *made = (rankd_region){.client = client,
                           .id = response.region,
                           .data = data,
                           .size_bytes = response.size_bytes,
                           .fd = fd};
    pthread_mutex_lock(&client->lock);
    rk_list_append(&client->regions, &made->link);
    client->references++;
    pthread_mutex_unlock(&client->lock);
    *region = made;
    return RANKD_OK;
}

rankd_status rankd_region_create(rankd_client *client, size_t size_bytes, rankd_region **region,
                                 rankd_error *error) {
    *region = NULL;
    rankd_status status;
    int fd = memfd_create("rankd", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    /* Nothing can be mapped of an empty file, and an empty array still wants an address. */
    if (fd < 0 || ftruncate(fd, (off_t)rk_max(size_bytes, 1)) ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK))
        status = rk_fail(error, RANKD_OUT_OF_MEMORY, "cannot make %zu bytes of shared memory: %s",
                         size_bytes, strerror(errno));
    else
        status = adopt(client, fd, region, error);
    if (status && fd >= 0)
        close(fd);
    return status;
}

rankd_status rankd_region_import(rankd_client *client, int fd, rankd_region **region,
                                 rankd_error *error) {
    *region = NULL;
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0)
        return rk_invalid(error, "cannot duplicate descriptor %d: %s", fd, strerror(errno));
    rankd_status status = adopt(client, copy, region, error);
    if (status)
        close(copy);
    return status;
}

void *rankd_region_data(const rankd_region *region) {
    return region->data;
}

size_t rankd_region_size(const rankd_region *region) {
    return region->size_bytes;
}

int rankd_region_fd(const rankd_region *region) {
    return region->fd;
}

void rankd_region_destroy(rankd_region *region) {
    if (!region)
        return;
    rankd_client *client = region->client;
    pthread_mutex_lock(&client->lock);
    rk_list_remove(&region->link);
    pthread_mutex_unlock(&client->lock);
    unregister(client, region->id);
    munmap(region->data, region->size_bytes);
    close(region->fd);
    free(region);
    rk_client_release(client);
}

rankd_status rk_region_locate(rankd_client *client, const char *name, const void *array,
                              uint64_t bytes, rk_pb_Array *location, rankd_error *error) {
    rankd_status status = RANKD_OK;
    *location = (rk_pb_Array){0};
    pthread_mutex_lock(&client->lock);
    RK_LIST_FOR_EACH (at, &client->regions) {
        const rankd_region *region = RK_CONTAINER(at, rankd_region, link);
        uint64_t offset = (uintptr_t)array - (uintptr_t)region->data;
        if (offset >= region->size_bytes)
            continue;
        if (bytes > region->size_bytes - offset)
            status = rk_invalid(error,
                                "%s takes %" PRIu64 " bytes from offset %" PRIu64
                                ", past the end of its region of %zu bytes",
                                name, bytes, offset, region->size_bytes);
        *location = (rk_pb_Array){.region = region->id, .offset = offset, .length = bytes};
        break;
    }
    pthread_mutex_unlock(&client->lock);
    return status;
}
