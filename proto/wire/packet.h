/* Turning messages into frames and back, without copying their bulk bytes. */
#ifndef RK_PACKET_H
#define RK_PACKET_H

#include "proto/base/list.h"
#include "proto/ops/operation.h"
#include "proto/wire/frame.h"

#include <rankd.pb.h>

/* Room for the header and all but the bulk bytes of any message except InfoResponse and
 * StatsResponse. */
enum { RK_PACKET_HEAD_BYTES = 256 + 40 * RK_MAX_ARRAYS, RK_PACKET_PARTS = 2 * RK_MAX_ARRAYS + 1 };

/* A frame on its way out. Its parts point into `head` and at the message's bulk bytes, which must
 * stay in place until it has been sent. */
typedef struct rk_packet {
    rk_link link;   /* in an outbox */
    int descriptor; /* sent with the first byte, if the header says so; the sender keeps it open */
    unsigned first_part, part_count;
    size_t head_bytes;
    uint64_t body_bytes; /* more than the header can hold if the message is too large to send */
    struct iovec parts[RK_PACKET_PARTS];
    union {
        rk_header header;
        uint8_t head[RK_PACKET_HEAD_BYTES];
    };
} rk_packet;

/* Does what pb_encode() does for one type of message, to a stream that cannot fail. */
typedef void rk_encoder(pb_ostream_t *stream, const void *message);

/* Each fills in the header's magic and size. */
void rk_packet_encode(rk_packet *packet, rk_header header, const pb_msgdesc_t *type,
                      const void *message);
void rk_packet_encode_with(rk_packet *packet, rk_header header, rk_encoder *encode,
                           const void *message);
void rk_packet_encode_error(rk_packet *packet, rk_header header, const rankd_error *error);
void rk_packet_wrap(rk_packet *packet, rk_header header, rk_bytes encoded_body);

/* For an encoder: a field of bulk bytes, which a packet only points at. */
bool rk_put_bytes(pb_ostream_t *stream, uint32_t tag, rk_bytes bytes);

/* Decodes into a zeroed `message`, whose bulk bytes then point into `body`: check each with
 * rk_bytes_within(). `name` is for the error. */
rankd_status rk_message_decode(rk_bytes body, const pb_msgdesc_t *type, void *message,
                               const char *name, rankd_error *error);

/* Whether `field` lies within `body`. It does not if it arrived with the wrong wire type, since
 * nanopb then points it at its own stack. */
bool rk_bytes_within(rk_bytes field, rk_bytes body);

/* An outbox is a list of packets. Gathers its unsent bytes into at most `capacity` parts, and
 * returns how many. `*descriptor` is the one to send with them, or -1. */
size_t rk_outbox_gather(const rk_link *outbox, struct iovec *parts, size_t capacity,
                        int *descriptor);

/* Marks `*size` bytes as sent. If they complete a packet, it removes and returns that packet and
 * subtracts its share from `*size`. Call it again until it returns NULL. */
rk_packet *rk_outbox_advance(rk_link *outbox, size_t *size);

#endif
