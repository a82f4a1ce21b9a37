/* Saving the encoding of a request that repeats the one before it. */
#include "client/lib/repeat.h"

#include <stdatomic.h>
#include <string.h>

void rk_encode_or_repeat(rk_last_request *last, rk_packet *packet, const rk_codec *codec,
                         const rk_request_message *message) {
    const rk_header header = {.method = (uint16_t)codec->method};
    if (atomic_exchange_explicit(&last->is_in_use, true, memory_order_acquire)) {
        rk_packet_encode(packet, header, codec->request_type, message);
        return;
    }
    const void *bytes = message;
    if (last->packet.header.method != header.method ||
        memcmp((const void *)&last->message, bytes, sizeof *message) != 0) {
        memcpy(&last->message, bytes, sizeof *message);
        rk_packet_encode(&last->packet, header, codec->request_type, message);
    }
    rk_packet_copy(packet, &last->packet);
    atomic_store_explicit(&last->is_in_use, false, memory_order_release);
}
