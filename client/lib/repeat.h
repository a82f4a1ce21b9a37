/* Saving the encoding of a request that repeats the one before it, as a decoding loop's do.
 *
 * A packet only points at its message's bulk bytes. So equal messages have equal packets, whatever
 * those bytes have become meanwhile. */
#ifndef RK_CLIENT_REPEAT_H
#define RK_CLIENT_REPEAT_H

#include "proto/wire/codec.h"
#include "proto/wire/packet.h"

/* Starts as zeros. */
typedef struct rk_last_request {
    _Atomic bool is_in_use; /* a thread that finds it so does without it */
    rk_request_message message;
    rk_packet packet;
} rk_last_request;

/* As rk_packet_encode(), from any thread. All of `message` is initialised, its padding too. */
void rk_encode_or_repeat(rk_last_request *last, rk_packet *packet, const rk_codec *codec,
                         const rk_request_message *message);

#endif
