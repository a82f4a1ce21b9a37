/* Turning messages into frames and back, without copying their bulk bytes. */
#include "proto/wire/packet.h"

#include "proto/base/error.h"

#include <assert.h>
#include <pb_decode.h>
#include <pb_encode.h>
#include <stdio.h>

typedef struct writer {
    rk_packet *packet;
    bool lending; /* the next write is bulk bytes, which are pointed to and not copied */
    bool in_head; /* the last part ends where the head does */
} writer;

static bool write_part(pb_ostream_t *stream, const pb_byte_t *data, size_t size) {
    writer *to = stream->state;
    rk_packet *packet = to->packet;
    assert(packet->part_count < RK_PACKET_PARTS || (to->in_head && !to->lending));
    if (to->lending) {
        packet->parts[packet->part_count++] = (struct iovec){(void *)data, size};
        to->lending = to->in_head = false;
        return true;
    }
    uint8_t *end = packet->head + packet->head_bytes;
    assert(packet->head_bytes + size <= sizeof packet->head);
    if (!to->in_head)
        packet->parts[packet->part_count++] = (struct iovec){end, 0};
    to->in_head = true;
    memcpy(end, data, size);
    packet->head_bytes += size;
    packet->parts[packet->part_count - 1].iov_len += size;
    return true;
}

bool rk_put_bytes(pb_ostream_t *stream, uint32_t tag, rk_bytes bytes) {
    if (!pb_encode_tag(stream, PB_WT_STRING, tag) || !pb_encode_varint(stream, bytes.size))
        return false;
    if (stream->callback == write_part) /* not when a submessage is only measured */
        ((writer *)stream->state)->lending = true;
    return pb_write(stream, bytes.data, bytes.size);
}

/* nanopb calls this for every `bytes` field, as rankd.options tells it to, and for every packed
 * field of fixed-size numbers, which is the same on the wire. */
bool rk_bytes_callback(pb_istream_t *istream, pb_ostream_t *ostream, const pb_field_t *field) {
    rk_bytes *bytes = field->pData;
    if (istream) {
        /* A later `bytes` field replaces an earlier one, but a repeated field's pieces add up. */
        if (PB_HTYPE(field->type) != PB_HTYPE_REPEATED || !bytes->size)
            *bytes = (rk_bytes){istream->state, istream->bytes_left};
        else if (istream->bytes_left)
            PB_RETURN_ERROR(istream,
                            "a parameter's values come in several pieces; send them as one "
                            "packed field");
        return pb_read(istream, NULL, istream->bytes_left);
    }
    return !bytes->size || rk_put_bytes(ostream, field->tag, *bytes);
}

static void packet_begin(rk_packet *packet, rk_header header) {
    packet->header = header;
    packet->header.magic = RK_FRAME_MAGIC;
    packet->head_bytes = sizeof header;
    packet->parts[0] = (struct iovec){packet->head, sizeof header};
    packet->first_part = 0;
    packet->part_count = 1;
}

static void packet_end(rk_packet *packet, uint64_t body_bytes) {
    packet->body_bytes = body_bytes;
    packet->header.body_bytes = (uint32_t)body_bytes;
}

static pb_ostream_t begin_encoding(rk_packet *packet, rk_header header, writer *to) {
    packet_begin(packet, header);
    *to = (writer){packet, false, true};
    return (pb_ostream_t){.callback = write_part, .state = to, .max_size = SIZE_MAX};
}

void rk_packet_encode(rk_packet *packet, rk_header header, const pb_msgdesc_t *type,
                      const void *message) {
    writer to;
    pb_ostream_t stream = begin_encoding(packet, header, &to);
    bool encoded = pb_encode(&stream, type, message);
    assert(encoded);
    packet_end(packet, stream.bytes_written);
}

void rk_packet_encode_with(rk_packet *packet, rk_header header, rk_encoder *encode,
                           const void *message) {
    writer to;
    pb_ostream_t stream = begin_encoding(packet, header, &to);
    encode(&stream, message);
    packet_end(packet, stream.bytes_written);
}

void rk_packet_encode_error(rk_packet *packet, rk_header header, const rankd_error *error) {
    rk_pb_Error message = {(rk_pb_Status)error->status, "", rankd_status_retryable(error->status)};
    snprintf(message.message, sizeof message.message, "%s", error->message);
    header.status = (uint8_t)error->status;
    rk_packet_encode(packet, header, rk_pb_Error_fields, &message);
}

void rk_packet_wrap(rk_packet *packet, rk_header header, rk_bytes encoded_body) {
    packet_begin(packet, header);
    packet->parts[packet->part_count++] =
        (struct iovec){(void *)encoded_body.data, encoded_body.size};
    packet_end(packet, encoded_body.size);
}

rankd_status rk_message_decode(rk_bytes body, const pb_msgdesc_t *type, void *message,
                               const char *name, rankd_error *error) {
    pb_istream_t stream = pb_istream_from_buffer(body.data, body.size);
    if (pb_decode_ex(&stream, type, message, PB_DECODE_NOINIT))
        return RANKD_OK;
    return rk_fail(error, RANKD_MALFORMED, "the %s message does not decode: %s", name,
                   PB_GET_ERROR(&stream));
}

bool rk_bytes_within(rk_bytes field, rk_bytes body) {
    uintptr_t offset = (uintptr_t)field.data - (uintptr_t)body.data;
    return !field.size || (offset <= body.size && field.size <= body.size - offset);
}

size_t rk_outbox_gather(const rk_link *outbox, struct iovec *parts, size_t capacity,
                        int *descriptor) {
    size_t count = 0;
    *descriptor = -1;
    RK_LIST_FOR_EACH (at, outbox) {
        const rk_packet *packet = RK_CONTAINER(at, rk_packet, link);
        bool unstarted = packet->parts[packet->first_part].iov_base == packet->head;
        if (unstarted && packet->header.descriptors) {
            if (count) /* a packet with a descriptor must begin a new send */
                break;
            *descriptor = packet->descriptor;
        }
        for (unsigned i = packet->first_part; i < packet->part_count; i++) {
            if (count == capacity)
                return count;
            parts[count++] = packet->parts[i];
        }
    }
    return count;
}

rk_packet *rk_outbox_advance(rk_link *outbox, size_t *size) {
    if (rk_list_empty(outbox))
        return NULL;
    rk_packet *packet = RK_CONTAINER(outbox->next, rk_packet, link);
    for (; packet->first_part < packet->part_count; packet->first_part++) {
        struct iovec *part = &packet->parts[packet->first_part];
        if (part->iov_len > *size) {
            *part = (struct iovec){(char *)part->iov_base + *size, part->iov_len - *size};
            *size = 0;
            return NULL;
        }
        *size -= part->iov_len;
    }
    rk_list_pop(outbox);
    return packet;
}
