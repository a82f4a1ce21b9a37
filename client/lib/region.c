/* Regions: memory shared with the daemon, and finding the one that holds an array. */
#include "client/lib/region.h"

#include "client/lib/exchange.h"
#include "client/lib/handle.h"
#include "client/lib/os.h"
#include "client/lib/pointers.h"
#include "client/lib/resident_list.h"
#include "proto/base/error.h"
#include "proto/base/machine.h"
#include "proto/base/size.h"
#include "proto/ipc/driver.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static void unregister(const rankd_region *region) {
    static const rk_exchange exchange = {rk_pb_Method_METHOD_UNREGISTER, "unregister",
                                         rk_pb_UnregisterRequest_fields, rk_pb_Empty_fields};
    rk_pb_UnregisterRequest request = {region->id};
    if (!region->id)
        return;
    /* These wait for the reply, since the owner may free the memory next, or need its quota. */
    if (region->kind == RK_REGION_SHARED_ALLOCATION || region->kind == RK_REGION_RESIDENT)
        rk_exchange_call(region->client, &exchange, &request, -1, RK_WHILE_ALIVE, &(rk_pb_Empty){0},
                         NULL);
    else
        rk_exchange_notify(region->client, exchange.method, exchange.request_type, &request);
}

/* A page is charged to the cgroup that first uses it, and a daemon under a memory limit pays for
 * only so many. If that is why it refused a memfd, this allocates the pages here. */
static bool has_paid_for_pages(const rankd_region *region, const rankd_error *refusal) {
    struct stat file;
    return strstr(refusal->message, "untouched-memory limit") && !fstat(region->fd, &file) &&
           (uint64_t)file.st_size <= rk_machine_memory_bytes() &&
           !TEMP_FAILURE_RETRY(fallocate(region->fd, 0, 0, file.st_size));
}

rankd_status rk_region_send_to_daemon(rankd_client *client, const rankd_region *region,
                                      rk_pb_RegisterResponse *response, rankd_error *error) {
    static const rk_exchange exchange = {rk_pb_Method_METHOD_REGISTER, "register",
                                         rk_pb_RegisterRequest_fields,
                                         rk_pb_RegisterResponse_fields};
    rk_pb_RegisterRequest request = {.kind = rk_pb_RegionKind_REGION_KIND_MEMFD,
                                     .engine = (rk_pb_Engine)region->engine};
    memcpy(request.gpu_uuid, region->gpu_uuid, sizeof request.gpu_uuid);
    if (region->kind == RK_REGION_SHARED_ALLOCATION) {
        request.kind = rk_pb_RegionKind_REGION_KIND_CUDA_IPC;
        request.ipc_handle = (rk_bytes){region->ipc_handle.bytes, sizeof region->ipc_handle};
    } else if (region->kind != RK_REGION_HOST) {
        request.kind = region->kind == RK_REGION_RESIDENT
                           ? rk_pb_RegionKind_REGION_KIND_RESIDENT
                           : rk_pb_RegionKind_REGION_KIND_CUDA_VIRTUAL;
        request.size_bytes = region->size_bytes;
    }
    rankd_error refusal;
    rankd_status status = rk_exchange_call(client, &exchange, &request, region->fd, RK_WHILE_ALIVE,
                                           response, &refusal);
    if (status && has_paid_for_pages(region, &refusal))
        status = rk_exchange_call(client, &exchange, &request, region->fd, RK_WHILE_ALIVE, response,
                                  &refusal);
    if (status && error)
        *error = refusal;
    return status;
}

/* The daemon checks the memory and reports its size, so a memfd is mapped only after its answer. */
static rankd_status add(rankd_client *client, rankd_region like, rankd_region **region,
                        rankd_error *error) {
    rk_pb_RegisterResponse response = {0};
    rankd_status status = rk_region_send_to_daemon(client, &like, &response, error);
    if (status)
        return status;

    like.client = client;
    like.references = 1;
    like.id = response.region;
    rankd_region *made = malloc(sizeof *made);
    if (made && like.kind == RK_REGION_HOST) {
        like.size_bytes = response.size_bytes;
        like.data = mmap(NULL, like.size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, like.fd, 0);
    } else if (made && like.kind == RK_REGION_RESIDENT) {
        like.data = mmap(NULL, like.size_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    if (!made || like.data == MAP_FAILED) {
        status = rk_fail(error, RANKD_OUT_OF_MEMORY, "cannot map a region of %" PRIu64 " bytes: %s",
                         response.size_bytes, strerror(errno));
        free(made);
        unregister(&like);
        return status;
    }
    *made = like;
    pthread_mutex_lock(&client->lock);
    rk_list_append(&client->regions, &made->link);
    client->references++;
    client->uses_gpu |= like.kind != RK_REGION_HOST && like.kind != RK_REGION_RESIDENT;
    pthread_mutex_unlock(&client->lock);
    *region = made;
    return RANKD_OK;
}

rankd_status rk_region_register(rankd_client *client, rankd_region like, rankd_region **region,
                                rankd_error *error) {
    pthread_rwlock_rdlock(&client->regions_lock);
    rankd_status status = add(client, like, region, error);
    pthread_rwlock_unlock(&client->regions_lock);
    return status;
}

static rankd_status adopt(rankd_client *client, int fd, rankd_engine engine, rankd_region **region,
                          rankd_error *error) {
    struct stat file = {0};
    fstat(fd, &file); /* if this fails, the daemon refuses the descriptor */
    return rk_region_register(
        client,
        (rankd_region){.kind = RK_REGION_HOST, .fd = fd, .inode = file.st_ino, .engine = engine},
        region, error);
}

rankd_status rankd_region_create(rankd_client *client, size_t size_bytes, rankd_region **region,
                                 rankd_error *error) {
    return rankd_region_create_for(client, size_bytes, RANKD_ENGINE_AUTO, region, error);
}

rankd_status rankd_region_create_for(rankd_client *client, size_t size_bytes, rankd_engine engine,
                                     rankd_region **region, rankd_error *error) {
    *region = NULL;
    rankd_status status = rk_client_require_local(client, "regions", error);
    if (status)
        return status;
    int fd = memfd_create("rankd", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    /* Nothing can be mapped of an empty file, and an empty array still wants an address. */
    if (fd < 0 || ftruncate(fd, (off_t)rk_max(size_bytes, 1)) ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK))
        status = rk_fail(error, RANKD_OUT_OF_MEMORY, "cannot make %zu bytes of shared memory: %s",
                         size_bytes, strerror(errno));
    else
        status = adopt(client, fd, engine, region, error);
    if (status && fd >= 0)
        close(fd);
    return status;
}

rankd_status rankd_region_import(rankd_client *client, int fd, rankd_region **region,
                                 rankd_error *error) {
    *region = NULL;
    if (rk_client_require_local(client, "regions", error))
        return RANKD_UNSUPPORTED;
    int copy;
    if (rk_descriptor_copy(fd, &copy, error))
        return RANKD_INVALID_ARGUMENT;
    rankd_status status = adopt(client, copy, RANKD_ENGINE_AUTO, region, error);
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

void rk_region_unregister(rankd_region *region) {
    pthread_mutex_lock(&region->client->lock);
    rk_list_remove(&region->link);
    pthread_mutex_unlock(&region->client->lock);
    unregister(region);
}

void rankd_region_destroy(rankd_region *region) {
    if (!region)
        return;
    pthread_rwlock_rdlock(&region->client->regions_lock);
    rk_region_unregister(region);
    pthread_rwlock_unlock(&region->client->regions_lock);
    rk_region_unref(region);
}

rankd_region *rk_region_containing(rankd_client *client, const void *pointer) {
    RK_LIST_FOR_EACH (at, &client->regions) {
        rankd_region *region = RK_CONTAINER(at, rankd_region, link);
        if ((uintptr_t)pointer - (uintptr_t)region->data >= region->size_bytes ||
            rk_gpu_is_freed(region))
            continue;
        rk_list_remove(at);
        rk_list_insert_after(&client->regions, at);
        return region;
    }
    return NULL;
}

/* What is read of a region under the lock, since another thread may destroy it afterwards. */
typedef struct extent {
    rk_region_kind kind;
    uint64_t id, inode;
    const char *data;
    size_t size_bytes;
} extent;

rankd_status rk_region_locate(rankd_client *client, const char *name, const void *array,
                              uint64_t bytes, rk_array_place *place, rankd_error *error) {
    pthread_mutex_lock(&client->lock);
    const rankd_region *found = rk_region_containing(client, array);
    extent region = {0};
    if (found)
        region = (extent){found->kind, found->id, found->inode, found->data, found->size_bytes};
    bool uses_gpu = client->uses_gpu;
    pthread_mutex_unlock(&client->lock);

    *place = (rk_array_place){0};
    if (!region.id && region.kind == RK_REGION_RESIDENT)
        return rk_fail(error, RANKD_NOT_FOUND,
                       "%s is in a resident buffer that was lost with its connection", name);
    if (!region.id && bytes && rk_resident_list_contains(array))
        return rk_fail(error, RANKD_NOT_FOUND,
                       "%s is in a resident buffer of another client; use that client", name);
    if (!region.id && uses_gpu && bytes && rk_gpu_owns(array))
        return rk_invalid(
            error, "%s is in GPU memory that is not shared; call rankd_cuda_share() on it", name);
    if (!region.id)
        return RANKD_OK;
    uint64_t offset = (uintptr_t)array - (uintptr_t)region.data;
    if (bytes > region.size_bytes - offset)
        return rk_invalid(error,
                          "%s takes %" PRIu64 " bytes from offset %" PRIu64
                          ", past the end of its region of %zu bytes",
                          name, bytes, offset, region.size_bytes);
    place->array = (rk_pb_Array){.region = region.id, .offset = offset, .length = bytes};
    place->is_resident = region.kind == RK_REGION_RESIDENT;
    place->is_unreadable = region.kind != RK_REGION_HOST;
    place->location = place->is_unreadable ? (rk_location){UINT64_MAX, (uintptr_t)array}
                                           : (rk_location){region.inode, offset};
    return RANKD_OK;
}
