/* Where each operation's arguments and arrays stand in its messages. */
#ifndef RK_CODEC_H
#define RK_CODEC_H

#include "proto/ops/operation.h"
#include "proto/wire/packet.h"

#include <rankd.messages.h>

/* The most bytes that a request or response takes besides its inline arrays. */
enum { RK_MESSAGE_OVERHEAD_BYTES = 4096 };

enum { RK_MAX_CHAINS = 256 }; /* on one connection */

/* Offsets into the messages. `result` is for outputs alone. */
typedef struct rk_array_fields {
    size_t present, array, result;
} rk_array_fields;

typedef struct rk_codec {
    const rk_operation *operation;
    rk_pb_Method method;
    const pb_msgdesc_t *request_type, *response_type;
    rk_encoder *encode_request, *encode_response;
    const rk_array_fields *arrays; /* in the operation's order */
    /* These copy everything but the arrays, into a zeroed struct. */
    void (*to_message)(const rk_args *args, rk_request_message *message);
    void (*to_args)(const rk_request_message *message, rk_args *args);
} rk_codec;

extern const rk_codec rk_codecs[RK_OP_COUNT];

/* Returns NULL if the method is not an operation. */
const rk_codec *rk_codec_find(unsigned method);

/* Whether a request has array `index`, and access to it. An array that it lacks must not be
 * read. */
bool rk_codec_has_array(const rk_codec *codec, const rk_request_message *message, size_t index);
rk_pb_Array rk_codec_array(const rk_codec *codec, const rk_request_message *message, size_t index);
void rk_codec_set_array(const rk_codec *codec, rk_request_message *message, size_t index,
                        rk_pb_Array array);

/* The field of a response that holds output `index` if that is inline. */
rk_bytes *rk_codec_result(const rk_codec *codec, rk_response_message *message, size_t index);

#endif
