/* A request's life: sending it, and waiting for it. Unless it says otherwise, the caller does not
 * hold the client's lock. */
#ifndef RK_CLIENT_EXCHANGE_H
#define RK_CLIENT_EXCHANGE_H

#include "client/lib/types.h"

/* Tells every waiter that requests may have finished, or that there is something to send. The
 * caller holds the lock. */
void rk_client_announce(rankd_client *client);

/* Ends the connection, and wakes every waiter. It takes the lock. */
void rk_client_fail(rankd_client *client, const rankd_error *why);

/* Refuses a frame that is past the daemon's limit. `what` is "request" or "reply". */
rankd_status rk_frame_check_size(const rankd_client *client, const char *what, uint64_t bytes,
                                 rankd_error *error);

/* Allocates a request and encodes it. `descriptor` is -1, or stays open until it has finished. For
 * an operation, `message` is a whole rk_request_message. */
rankd_status rk_request_create(rankd_client *client, rk_pb_Method method, const pb_msgdesc_t *type,
                               const void *message, int descriptor, rankd_request **request,
                               rankd_error *error);
/* On failure the request is freed. */
rankd_status rk_request_send(rankd_request *request, rk_request_kind kind, rankd_error *error);
/* Returns whether the request has finished within that time. */
bool rk_request_await(rankd_request *request, uint64_t timeout_ms);
/* Returns once the request has finished. Once it is due or cancelled, the daemon must show that it
 * is alive. */
void rk_request_wait(rankd_request *request);
/* For a request that has finished, or was never sent. */
void rk_request_destroy(rankd_request *request);
/* For a sent request whose reply no longer matters. It is freed now, or when it finishes. */
void rk_request_detach(rankd_request *request);

/* Call this repeatedly, with a probe that starts zeroed, and read the socket in between. It ends
 * the connection once the daemon has been silent for too long. */
void rk_probe_daemon(rankd_client *client, rk_probe *probe);

/* A method other than an operation. */
typedef struct rk_exchange {
    rk_pb_Method method;
    const char *name;
    const pb_msgdesc_t *request_type, *response_type;
} rk_exchange;

#define RK_WHILE_ALIVE 0

/* Sends a message and decodes the reply into a zeroed `response`. Past `timeout_ms` it ends the
 * connection. With RK_WHILE_ALIVE it begins to probe after the connection's timeout or a signal. */
rankd_status rk_exchange_call(rankd_client *client, const rk_exchange *exchange,
                              const void *message, int descriptor, uint64_t timeout_ms,
                              void *response, rankd_error *error);
/* Sends a message whose reply does not matter. */
void rk_exchange_notify(rankd_client *client, rk_pb_Method method, const pb_msgdesc_t *type,
                        const void *message);

#endif
