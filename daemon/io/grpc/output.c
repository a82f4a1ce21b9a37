/* The frames that nghttp2 sends, gathered into one write. A reply's bytes are never copied. */
#include "daemon/io/grpc/state.h"

#include <string.h>

enum { FRAME_HEADER_BYTES = 9 };

static size_t spare_parts(const rk_batch *batch) {
    return RK_COUNT(batch->parts) - batch->part_count;
}

static size_t spare_bytes(const rk_batch *batch) {
    return sizeof batch->copied - batch->copied_bytes;
}

static void lend(rk_batch *batch, void *data, size_t size) {
    struct iovec *next = batch->parts + batch->part_count;
    if (batch->part_count && (char *)next[-1].iov_base + next[-1].iov_len == data)
        next[-1].iov_len += size;
    else if (size)
        batch->parts[batch->part_count++] = (struct iovec){data, size};
}

static void copy(rk_batch *batch, const void *data, size_t size) {
    lend(batch, memcpy(batch->copied + batch->copied_bytes, data, size), size);
    batch->copied_bytes += size;
}

ssize_t rk_output_copy(nghttp2_session *http2, const uint8_t *data, size_t size, int flags,
                       void *grpc) {
    (void)http2, (void)flags;
    rk_batch *batch = &((rk_grpc *)grpc)->batch;
    size = rk_min(size, spare_bytes(batch));
    if (!size || !spare_parts(batch))
        return NGHTTP2_ERR_WOULDBLOCK;
    copy(batch, data, size);
    return (ssize_t)size;
}

static const rk_packet *first_packet(const rk_call *call) {
    return RK_CONTAINER(call->outbox.next, rk_packet, link);
}

static size_t unsent_bytes(const rk_packet *packet) {
    size_t size = 0;
    for (unsigned i = packet->first_part; i < packet->part_count; i++)
        size += packet->parts[i].iov_len;
    return size;
}

/* Gives the size of a call's next DATA frame, which holds a part of one message. */
ssize_t rk_output_measure(nghttp2_session *http2, int32_t stream, uint8_t *unused, size_t most,
                          uint32_t *flags, nghttp2_data_source *source, void *grpc) {
    (void)http2, (void)stream, (void)unused, (void)grpc;
    rk_call *call = source->ptr;
    size_t size = rk_list_empty(&call->outbox) ? 0 : unsent_bytes(first_packet(call));
    if (!size && !call->has_ended)
        return NGHTTP2_ERR_DEFERRED;
    if (size)
        *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    if (call->has_ended && size <= most && call->outbox.next == call->outbox.previous) {
        *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
        rk_call_submit_trailers(call);
    }
    return (ssize_t)rk_min(size, most);
}

int rk_output_lend(nghttp2_session *http2, nghttp2_frame *frame, const uint8_t *frame_header,
                   size_t size, nghttp2_data_source *source, void *context) {
    (void)http2, (void)frame;
    rk_grpc *grpc = context;
    rk_batch *batch = &grpc->batch;
    rk_call *call = source->ptr;
    const rk_packet *packet = first_packet(call);
    if (spare_bytes(batch) < FRAME_HEADER_BYTES || spare_parts(batch) <= packet->part_count)
        return NGHTTP2_ERR_WOULDBLOCK;
    copy(batch, frame_header, FRAME_HEADER_BYTES);
    const struct iovec *part = packet->parts + packet->first_part;
    for (size_t left = size, taken; left; left -= taken, part++)
        lend(batch, part->iov_base, taken = rk_min(part->iov_len, left));
    rk_packet *finished = rk_outbox_advance(&call->outbox, &size);
    if (finished)
        rk_list_append(&grpc->spent, &finished->link);
    call->quiet_checks = 0;
    return 0;
}

size_t rk_grpc_output(rk_grpc *grpc, struct iovec *parts, size_t capacity) {
    rk_batch *batch = &grpc->batch;
    if (grpc->is_broken)
        return 0;
    rk_grpc_take_answers(grpc);
    if (!batch->part_count) {
        rk_grpc_free_spent(grpc);
        grpc->is_broken |= nghttp2_session_send(grpc->http2) < 0;
    }
    size_t count = rk_min(batch->part_count - batch->first_part, capacity);
    memcpy(parts, batch->parts + batch->first_part, count * sizeof *parts);
    return count;
}

void rk_grpc_sent(rk_grpc *grpc, size_t size) {
    rk_batch *batch = &grpc->batch;
    for (; batch->first_part < batch->part_count; batch->first_part++) {
        struct iovec *part = &batch->parts[batch->first_part];
        if (part->iov_len > size) {
            *part = (struct iovec){(char *)part->iov_base + size, part->iov_len - size};
            return;
        }
        size -= part->iov_len;
    }
    batch->first_part = batch->part_count = batch->copied_bytes = 0;
}
