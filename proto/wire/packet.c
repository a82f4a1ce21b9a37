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
    if (!bytes->size)
        return true;
    if (!pb_encode_tag(ostream, PB_WT_STRING, field->tag) ||
        !pb_encode_varint(ostream, bytes->size))
        return false;
    if (ostream->callback == write_part) /* not when nanopb only measures a submessage */
        ((writer *)ostream->state)->lending = true;
    return pb_write(ostream, bytes->data, bytes->size);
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

void rk_packet_encode(rk_packet *packet, rk_header header, const pb_msgdesc_t *type,
                      const void *message) {
    packet_begin(packet, header);
    writer to = {packet, false, true};
    pb_ostream_t stream = {.callback = write_part, .state = &to, .max_size = SIZE_MAX};
    bool encoded = pb_encode(&stream, type, message);
    assert(encoded);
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

void rk_packet_copy(rk_packet *packet, const rk_packet *original) {
    memcpy(packet->head, original->head, original->head_bytes);
    packet->head_bytes = original->head_bytes;
    packet->body_bytes = original->body_bytes;
    packet->first_part = 0;
    packet->part_count = original->part_count;
    for (unsigned i = 0; i < original->part_count; i++) {
        const uintptr_t at = (uintptr_t)original->parts[i].iov_base - (uintptr_t)original->head;
        packet->parts[i] = original->parts[i];
        if (at < original->head_bytes)
            packet->parts[i].iov_base = packet->head + at;
    }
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
