/* A gRPC connection's data, and the calls between the files of this folder. */
#ifndef RK_GRPC_STATE_H
#define RK_GRPC_STATE_H

#include "daemon/core/calls.h"
#include "daemon/io/grpc/grpc.h"
#include "daemon/io/grpc/schema.h"

#include <nghttp2/nghttp2.h>

/* Each message follows a byte that says whether it is compressed, and its size, big-endian. */
enum { RK_PREFIX_BYTES = 5 };
enum { RK_MAX_HEADER_BYTES = 16 << 10, RK_MAX_QUESTION_BYTES = 1024 };

typedef struct rk_call rk_call;

/* A method of gRPC's own, which is answered here and not by the core. */
typedef struct rk_standard_method {
    const char *path;
    /* Sends what the message calls for, and may end the call. An error ends it too. */
    rankd_status (*answer)(rk_call *call, rk_bytes message, rankd_error *error);
    bool takes_many; /* messages */
} rk_standard_method;

/* One HTTP/2 stream. */
struct rk_call {
    rk_grpc *grpc;
    rk_link link;
    int32_t stream;
    unsigned quiet_checks; /* for a stall, since its message or its reply last moved */

    /* From its headers: */
    const rk_rpc *rpc;                  /* either this, */
    const rk_standard_method *standard; /* or this, or neither if its path is unknown */
    uint64_t deadline_ns;
    size_t header_bytes;
    bool is_post, has_grpc_type;

    /* Its messages: */
    rk_request *request; /* while the core has it */
    uint8_t prefix[RK_PREFIX_BYTES];
    size_t prefix_bytes; /* that have arrived */
    uint8_t *message;
    uint32_t message_bytes, missing_bytes;
    bool has_message, client_is_done;
    uint8_t question[RK_MAX_QUESTION_BYTES]; /* the message of a standard method */

    /* Its reply: */
    rk_link outbox; /* packets */
    bool has_responded, has_ended;
    bool watches_health;
    rankd_error outcome; /* until it has ended, a fault that its headers have shown */
};

/* What one write takes: frames that are copied, between slices of replies that are only lent. */
typedef struct rk_batch {
    struct iovec parts[128];
    size_t first_part, part_count, copied_bytes;
    uint8_t copied[4096];
} rk_batch;

struct rk_grpc {
    rk_grpc_server *server;
    rk_link link;
    rk_session *session;
    nghttp2_session *http2;
    uint64_t now_ns; /* of the bytes that are being received */
    rk_link calls;
    bool is_shut;   /* to new calls */
    bool is_broken; /* nghttp2 has failed, and may only be freed */

    size_t payload_bytes;   /* of the current DATA frame, that are still to come */
    int32_t payload_stream; /* whose payload the last read ended in, or 0 */
    const uint8_t *space;   /* where the next read goes */

    rk_batch batch;
    rk_link spent;      /* packets that are freed once the batch has gone */
    size_t own_packets; /* of standard methods, not yet freed */
};

/* http2.c */
/* Takes what an nghttp2 function returned, and tells the owner that there may be output. */
void rk_grpc_note(rk_grpc *grpc, ssize_t result);
/* Hands the core's answers to their calls. */
void rk_grpc_take_answers(rk_grpc *grpc);

/* call.c: what the client does on a stream, in order. Opening returns NULL without memory. */
rk_call *rk_call_create(rk_grpc *grpc, int32_t stream);
void rk_call_take_header(rk_call *call, const char *name, const char *value);
void rk_call_begin(rk_call *call);
void rk_call_take_data(rk_call *call, const uint8_t *data, size_t size);
void rk_call_take_end(rk_call *call);
void rk_call_destroy(rk_call *call);
/* Where the next bytes of its message belong. Empty between messages. */
struct iovec rk_call_space(const rk_call *call);
bool rk_call_awaits_client(const rk_call *call);

/* reply.c. A call sends any number of messages and then ends, after which it takes no input. */
void rk_call_send(rk_call *call, rk_packet *packet);
rankd_status rk_call_send_message(rk_call *call, const pb_msgdesc_t *type, const void *message,
                                  rankd_error *error);
/* With NULL, in success. Does nothing to a call that has ended. */
void rk_call_end(rk_call *call, const rankd_error *error);
/* For a request that is not gRPC at all. */
void rk_call_end_in_http(rk_call *call, const char *http_status);
void rk_call_submit_trailers(rk_call *call);
void rk_grpc_free_spent(rk_grpc *grpc);
int rk_grpc_code(rankd_status status);

/* output.c: nghttp2's callbacks for sending. */
ssize_t rk_output_copy(nghttp2_session *http2, const uint8_t *data, size_t size, int flags,
                       void *grpc);
ssize_t rk_output_measure(nghttp2_session *http2, int32_t stream, uint8_t *unused, size_t most,
                          uint32_t *flags, nghttp2_data_source *source, void *grpc);
int rk_output_lend(nghttp2_session *http2, nghttp2_frame *frame, const uint8_t *frame_header,
                   size_t size, nghttp2_data_source *source, void *context);

/* health.c and reflection.c */
rankd_status rk_health_check(rk_call *call, rk_bytes message, rankd_error *error);
rankd_status rk_health_follow(rk_call *call, rk_bytes message, rankd_error *error);
/* Tells the connection's watchers how the daemon is now. */
void rk_health_announce(rk_grpc *grpc);
rankd_status rk_reflect(rk_call *call, rk_bytes message, rankd_error *error);
const rk_definition *rk_definition_find(const rk_definition *table, const char *name);

#endif
