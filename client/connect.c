/* Opening and closing a connection. */
#include "client/client.h"
#include "proto/address.h"
#include "proto/error.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

enum { DEFAULT_TIMEOUT_MS = 10000, DEFAULT_POLL_US = 100 };

const char *rankd_version(void) {
    return RK_VERSION;
}

static rankd_client *client_create(void) {
    rankd_client *client = calloc(1, sizeof *client);
    if (!client)
        return NULL;
    pthread_mutex_init(&client->lock, NULL);
    pthread_cond_init(&client->changed, NULL);
    pthread_cond_init(&client->guard_needed, NULL);
    client->references = 1;
    client->socket = client->nudge = client->watch = client->bell = -1;
    client->max_frame_bytes = RK_MESSAGE_OVERHEAD_BYTES; /* until the greeting says more */
    rk_list_init(&client->outbox);
    rk_list_init(&client->pending);
    rk_list_init(&client->finished);
    rk_list_init(&client->collected);
    rk_list_init(&client->regions);
    return client;
}

static rankd_status dial(rankd_client *client, const char *address, uint64_t timeout_ms,
                         rankd_error *error) {
    rk_address target;
    rankd_status status = rk_address_parse(address, &target, error);
    if (status)
        return status;
    /* connect() obeys the send timeout while the daemon's backlog is full. */
    struct timeval timeout = {(time_t)(timeout_ms / 1000), (long)(timeout_ms % 1000) * 1000};
    if ((client->nudge = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) >= 0 &&
        (client->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) >= 0 &&
        !setsockopt(client->socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) &&
        !TEMP_FAILURE_RETRY(
            connect(client->socket, (struct sockaddr *)&target.local, sizeof target.local)))
        return RANKD_OK;
    status = errno == EACCES ? RANKD_PERMISSION_DENIED : RANKD_UNAVAILABLE;
    return rk_fail(error, status, "cannot connect to %s: %s", address, strerror(errno));
}

rankd_status rankd_connect(const char *address, const rankd_connect_options *given_options,
                           rankd_client **client, rankd_error *error) {
    *client = NULL;
    rankd_connect_options options = {0};
    rankd_status status = RANKD_OK;
    if (given_options)
        status = rk_struct_load(&options, sizeof options,
                                RK_SIZE_THROUGH(rankd_connect_options, poll_us), given_options,
                                "connect options", error);
    if (status)
        return status;
    if (!options.timeout_ms)
        options.timeout_ms = DEFAULT_TIMEOUT_MS;
    if (!address)
        address = secure_getenv("RANKD_ADDRESS");
    if (!address || !*address)
        address = RANKD_DEFAULT_ADDRESS;

    rankd_client *made = client_create();
    if (!made)
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "no memory for a client");
    made->poll_us = options.poll_us ? options.poll_us : DEFAULT_POLL_US;
    status = dial(made, address, options.timeout_ms, error);
    if (!status)
        status = rk_info_greet(made, options.timeout_ms, error);
    if (status)
        rankd_close(made);
    else
        *client = made;
    return status;
}

static void close_descriptor(int *descriptor) {
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
}

void rankd_close(rankd_client *client) {
    if (!client)
        return;
    rk_fences_stop(client);
    pthread_mutex_lock(&client->lock); /* against a thread that destroys a region */
    /* Closed first, so that it is not shut down: a forked child must not cut off its parent. */
    close_descriptor(&client->socket);
    rk_transport_fail(client, &(rankd_error){RANKD_UNAVAILABLE, "the client is closed"});
    close_descriptor(&client->nudge);
    close_descriptor(&client->watch);
    close_descriptor(&client->bell);
    rk_list_splice(&client->collected, &client->finished);
    rk_link shared;
    rk_list_init(&shared);
    RK_LIST_FOR_EACH (at, &client->regions) {
        if (RK_CONTAINER(at, rankd_region, link)->kind == RK_REGION_SHARED_ALLOCATION) {
            rk_list_remove(at);
            rk_list_append(&shared, at);
        }
    }
    pthread_mutex_unlock(&client->lock);
    RK_LIST_FOR_EACH (at, &client->collected)
        rk_request_destroy(RK_CONTAINER(at, rankd_request, link));
    RK_LIST_FOR_EACH (at, &shared)
        rk_region_release(RK_CONTAINER(at, rankd_region, link));
    rk_client_release(client);
}

void rk_client_release(rankd_client *client) {
    pthread_mutex_lock(&client->lock);
    bool last = --client->references == 0;
    pthread_mutex_unlock(&client->lock);
    if (!last)
        return;
    pthread_cond_destroy(&client->changed);
    pthread_mutex_destroy(&client->lock);
    free(client->body);
    free(client);
}
