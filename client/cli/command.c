/* How a command reaches the daemon. */
#include "client/cli/command.h"

#include "proto/base/error.h"
#include "proto/base/size.h"
#include "proto/wire/address.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

static const char *command_address(const options *opts) {
    const char *address = opts->address ? opts->address : getenv("RANKD_ADDRESS");
    return address && *address ? address : RANKD_DEFAULT_ADDRESS;
}

bool command_is_remote(const options *opts) {
    rk_address address;
    return !rk_address_parse(command_address(opts), &address, NULL) && address.is_tcp;
}

/* Whether to suggest starting a daemon. One that is merely frozen, busy or stopping still listens.
 */
static bool nobody_listens(const char *message) {
    const char *colon = strrchr(message, ':');
    return colon && colon[1] &&
           (strcmp(colon + 2, strerror(ENOENT)) == 0 ||
            strcmp(colon + 2, strerror(ECONNREFUSED)) == 0);
}

rankd_status command_connect(const options *opts, rankd_client **client, rankd_error *error) {
    rankd_connect_options connect = {.size = sizeof connect,
                                     .timeout_ms = rk_ceil_div(opts->timeout_us, 1000),
                                     .tls_ca_file = opts->tls_ca,
                                     .tls_cert_file = opts->tls_cert,
                                     .tls_key_file = opts->tls_key,
                                     .tls_server_name = opts->tls_server_name};
    rankd_error cause;
    rankd_status status = rankd_connect(command_address(opts), &connect, client, &cause);
    if (!status)
        return RANKD_OK;
    bool hints = !command_is_remote(opts) && nobody_listens(cause.message);
    return rk_fail(error, status, "%s%s", cause.message,
                   !hints
                       ? ""
                       : ". To start a daemon and use it: rankd --listen unix:$HOME/rankd.sock & "
                         "export RANKD_ADDRESS=unix:$HOME/rankd.sock");
}

rankd_status workspace_init(workspace *space, rankd_client *client, rankd_engine engine,
                            uint64_t size_bytes, rankd_error *error) {
    *space = (workspace){.size_bytes = size_bytes};
    rankd_status status =
        rankd_region_create_for(client, size_bytes, engine, &space->region, error);
    if (!status)
        space->data = rankd_region_data(space->region);
    if (status != RANKD_UNSUPPORTED)
        return status;
    void *data = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "cannot allocate %" PRIu64 " bytes: %s",
                       size_bytes, strerror(errno));
    space->data = data;
    return RANKD_OK;
}

rankd_status workspace_place(workspace *space, rankd_client *client, rankd_engine engine,
                             array *const *arrays, size_t count, rankd_error *error) {
    enum { ALIGNMENT = 256 }; /* what cudaMalloc() gives, so the widest loads apply */
    uint64_t size_bytes = 0;
    for (size_t i = 0; i < count; i++)
        if (arrays[i])
            size_bytes = rk_add(size_bytes, rk_round_up(array_bytes(arrays[i]), ALIGNMENT));
    rankd_status status =
        workspace_init(space, client, engine, rk_max(size_bytes, ALIGNMENT), error);
    if (status)
        return status;
    char *next = space->data;
    for (size_t i = 0; i < count; i++)
        if (arrays[i]) {
            arrays[i]->data = next;
            next += rk_round_up(array_bytes(arrays[i]), ALIGNMENT);
        }
    return RANKD_OK;
}

void workspace_fini(workspace *space) {
    if (space->region)
        rankd_region_destroy(space->region);
    else if (space->data)
        munmap(space->data, space->size_bytes);
}

rankd_options command_request_options(const options *opts) {
    return (rankd_options){.size = sizeof(rankd_options),
                           .engine = opts->engine,
                           .timeout_us = opts->timeout_us,
                           .discardable_input = true};
}
