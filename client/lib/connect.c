/* Opening and closing a connection. */
#include "client/lib/connect.h"

#include "client/lib/dial.h"
#include "client/lib/exchange.h"
#include "client/lib/fences.h"
#include "client/lib/handle.h"
#include "client/lib/info.h"
#include "client/lib/os.h"
#include "client/lib/transport.h"
#include "proto/base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { DEFAULT_TIMEOUT_MS = 10000, DEFAULT_POLL_US = 100 };

const char *rankd_version(void) {
    return RK_VERSION;
}

/* Clears `*complete` if there is no memory. */
static char *copy_text(const char *text, bool *complete) {
    char *copy = text ? strdup(text) : NULL;
    *complete &= copy || !text;
    return copy;
}

static bool keep_settings(rankd_client *client, const char *address,
                          const rankd_connect_options *options) {
    bool complete = true;
    client->address = copy_text(address, &complete);
    client->options = *options;
    client->options.tls_ca_file = copy_text(options->tls_ca_file, &complete);
    client->options.tls_cert_file = copy_text(options->tls_cert_file, &complete);
    client->options.tls_key_file = copy_text(options->tls_key_file, &complete);
    client->options.tls_server_name = copy_text(options->tls_server_name, &complete);
    return complete;
}

static rankd_client *client_create(void) {
    rankd_client *client = calloc(1, sizeof *client);
    if (!client)
        return NULL;
    pthread_rwlock_init(&client->regions_lock, NULL);
    pthread_mutex_init(&client->lock, NULL);
    pthread_cond_init(&client->changed, NULL);
    pthread_cond_init(&client->fence_pending, NULL);
    client->references = 1;
    client->process = getpid();
    client->transport.socket = client->wakeup = client->epoll = client->finished_event = -1;
    client->max_frame_bytes = RK_MESSAGE_OVERHEAD_BYTES; /* until the greeting says more */
    rk_list_init(&client->outbox);
    rk_list_init(&client->pending);
    rk_list_init(&client->finished);
    rk_list_init(&client->collected);
    rk_list_init(&client->regions);
    return client;
}

rankd_status rk_client_open(const char *address, const rankd_connect_options *options,
                            uint64_t deadline_us, rankd_client **client, rankd_error *error) {
    rankd_client *made = client_create();
    rankd_status status;
    if (!made || !keep_settings(made, address, options))
        status = rk_fail(error, RANKD_OUT_OF_MEMORY, "no memory for a client");
    else if ((made->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        status =
            rk_fail(error, RANKD_UNAVAILABLE, "cannot connect to %s: %s", address, strerror(errno));
    else
        status = rk_dial(&made->transport, address, options, deadline_us, error);
    if (!status) {
        made->is_remote = made->transport.tls != NULL;
        status = rk_info_greet(made, rk_ms_until(deadline_us), error);
    }
    if (status)
        rankd_close(made);
    else
        *client = made;
    return status;
}

/* The first of the two that is not empty, or NULL. */
static const char *either(const char *first, const char *second) {
    return first && *first ? first : second && *second ? second : NULL;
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
    if (!options.poll_us)
        options.poll_us = DEFAULT_POLL_US;
    options.tls_ca_file = either(options.tls_ca_file, secure_getenv("RANKD_TLS_CA"));
    options.tls_cert_file = either(options.tls_cert_file, secure_getenv("RANKD_TLS_CERT"));
    options.tls_key_file = either(options.tls_key_file, secure_getenv("RANKD_TLS_KEY"));
    options.tls_server_name = either(options.tls_server_name, NULL);
    address = either(address ? address : secure_getenv("RANKD_ADDRESS"), RANKD_DEFAULT_ADDRESS);
    return rk_client_open(address, &options, rk_deadline_us(options.timeout_ms), client, error);
}

static rankd_request *find_sort_in_place(rankd_client *client) {
    rankd_request *found = NULL;
    pthread_mutex_lock(&client->lock);
    RK_LIST_FOR_EACH (at, &client->pending) {
        rankd_request *request = RK_CONTAINER(at, rankd_request, link);
        if (request->overwrites_own_memory && request->sent)
            found = request;
    }
    pthread_mutex_unlock(&client->lock);
    return found;
}

/* So that the caller's regions are whole when rankd_close() returns. The latest is cancelled first,
 * or it could start while an earlier one is waited for. */
static void settle_sorts_in_place(rankd_client *client) {
    for (rankd_request *request; (request = find_sort_in_place(client));) {
        rankd_cancel(request);
        rk_request_wait(request);
    }
}

static const rankd_error closed = {RANKD_UNAVAILABLE, "the client is closed"};

/* Shuts the socket down, which tells the daemon even if a forked child holds it open. Then waits
 * for the threads that are destroying regions, since they own requests and may be polling. */
static void hang_up(rankd_client *client) {
    rk_client_fail(client, &closed);
    pthread_rwlock_wrlock(&client->regions_lock);
    pthread_rwlock_unlock(&client->regions_lock);
}

void rankd_close(rankd_client *client) {
    if (!client)
        return;
    if (client->process == getpid()) {
        settle_sorts_in_place(client);
        hang_up(client);
    }
    rk_fences_stop(client);
    pthread_mutex_lock(&client->lock); /* another thread may begin to destroy a region */
    /* Closed first, so that a forked child does not shut down its parent's socket. */
    rk_descriptor_close(&client->transport.socket);
    rk_tls_client_destroy(client->transport.tls);
    client->transport.tls = NULL;
    rk_transport_fail(client, &closed);
    rk_descriptor_close(&client->wakeup);
    rk_descriptor_close(&client->epoll);
    rk_descriptor_close(&client->finished_event);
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
        rk_region_unref(RK_CONTAINER(at, rankd_region, link));
    rk_client_unref(client);
}
