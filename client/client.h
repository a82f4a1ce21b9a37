/* librankd's insides: a connection, and the exchanges in flight on it. */
#ifndef RK_CLIENT_H
#define RK_CLIENT_H

#include "proto/codec.h"
#include "proto/packet.h"
#include "proto/shape.h"

#include <pthread.h>
#include <rankd.h>

#define RK_FOREVER UINT64_MAX

struct rankd_client {
    pthread_mutex_t lock; /* guards all of this, and the client's requests */
    unsigned references;  /* the caller's, and one for each region */
    int socket;
    rankd_error failure; /* why the connection is lost; RANKD_OK while it is not */
    uint64_t max_frame_bytes;
    int64_t poll_us;
    uint32_t last_id;

    rk_link outbox;    /* packets not yet sent in full */
    bool send_failed;  /* replies may still be waiting, so the connection lives until its end */
    rk_link pending;   /* requests that have not finished */
    rk_link finished;  /* those that rankd_poll() has yet to return */
    rk_link collected; /* those that only await rankd_wait() */
    rk_link regions;

    /* One waiting thread sleeps on the socket and `nudge`; the others sleep on `changed`. */
    bool leader_sleeps;
    int nudge;
    pthread_cond_t changed;

    /* What rankd_fd() returns: an epoll set of the socket and `bell`. -1 until it is asked for. */
    int watch, bell;
    uint32_t watched_events;
    bool bell_rung;

    uint8_t *body; /* of the frame being read */
    rk_reader reader;
};

typedef enum rk_request_kind {
    RK_REQUEST_BLOCKING,  /* its submitter waits for it */
    RK_REQUEST_SUBMITTED, /* rankd_poll() announces it */
    RK_REQUEST_DETACHED,  /* nobody waits; it is freed when it finishes */
} rk_request_kind;

/* An output that comes back in the reply. */
typedef struct rk_inline_output {
    void *array;
    uint64_t bytes;
    rk_runs runs;
} rk_inline_output;

struct rankd_request {
    rk_link link; /* in one of the client's three lists */
    rankd_client *client;
    rk_request_kind kind;
    bool sent, answered; /* it has finished when both are: a refusal may overtake a large body */
    rankd_error error;
    rk_bytes reply; /* on success; heap */
    void *context;
    const rk_codec *codec; /* for an operation */
    rk_inline_output outputs[RK_MAX_ARRAYS];
    rk_packet packet;
};

struct rankd_region {
    rk_link link;
    rankd_client *client;
    uint64_t id;
    char *data;
    size_t size_bytes;
    int fd;
};

/* exchange.c. The caller holds no lock. */

/* Allocates a request and encodes it. `descriptor` is -1 or stays open until it has finished. */
rankd_status rk_request_create(rankd_client *client, rk_pb_Method method, const pb_msgdesc_t *type,
                               const void *message, int descriptor, rankd_request **request,
                               rankd_error *error);
/* Sends it. On failure it is freed. */
rankd_status rk_request_send(rankd_request *request, rk_request_kind kind, rankd_error *error);
/* Returns whether it has finished. */
bool rk_request_await(rankd_request *request, uint64_t timeout_ms);
/* For a request that has finished. */
void rk_request_destroy(rankd_request *request);

typedef struct rk_exchange {
    rk_pb_Method method;
    const char *name;
    const pb_msgdesc_t *request_type, *response_type;
} rk_exchange;

/* Sends a message and decodes the reply into a zeroed `response`. A timeout ends the connection. */
rankd_status rk_call(rankd_client *client, const rk_exchange *exchange, const void *message,
                     int descriptor, uint64_t timeout_ms, void *response, rankd_error *error);
/* Sends a message whose reply does not matter. */
void rk_notify(rankd_client *client, rk_pb_Method method, const pb_msgdesc_t *type,
               const void *message);

/* transport.c. The caller holds the lock. */

/* Each does what it can without blocking, finishing requests as it goes. */
void rk_transport_send(rankd_client *client);
void rk_transport_receive(rankd_client *client);
/* Ends the connection, and fails what is pending. */
void rk_transport_fail(rankd_client *client, const rankd_error *why);

/* connect.c, region.c and info.c. The caller holds no lock. */

void rk_client_release(rankd_client *client);
/* Says where the daemon finds an array: in a region, or else inline. */
rankd_status rk_region_locate(rankd_client *client, const char *name, const void *array,
                              uint64_t bytes, rk_pb_Array *location, rankd_error *error);
/* Fetches the greeting and keeps the limits that the client checks itself. */
rankd_status rk_info_greet(rankd_client *client, uint64_t timeout_ms, rankd_error *error);

#endif
