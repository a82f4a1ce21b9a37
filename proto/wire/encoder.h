/* Encoding the operations' messages from nanopb's lists of their fields. The bytes are those of
 * pb_encode(), which interprets a descriptor for every field, given or not, and so takes 2 µs for
 * the 40 fields of a request to sample. Here a field that is not given costs one test. */
#ifndef RK_ENCODER_H
#define RK_ENCODER_H

#include "proto/wire/packet.h"

#include <math.h>
#include <pb_encode.h>
#include <string.h>

static inline void rk_put_number(pb_ostream_t *to, uint32_t tag, uint64_t value) {
    pb_encode_tag(to, PB_WT_VARINT, tag);
    pb_encode_varint(to, value);
}

static inline void rk_put_double(pb_ostream_t *to, uint32_t tag, double value) {
    pb_encode_tag(to, PB_WT_64BIT, tag);
    pb_encode_fixed64(to, &value);
}

static inline void rk_put_text(pb_ostream_t *to, uint32_t tag, const char *text) {
    pb_encode_tag(to, PB_WT_STRING, tag);
    pb_encode_string(to, (const pb_byte_t *)text, strlen(text));
}

/* Like pb_encode_submessage(), it encodes the part twice: first only to measure it. */
static inline void rk_put_part(pb_ostream_t *to, uint32_t tag, rk_encoder *encode,
                               const void *part) {
    pb_ostream_t sizing = PB_OSTREAM_SIZING;
    encode(&sizing, part);
    pb_encode_tag(to, PB_WT_STRING, tag);
    pb_encode_varint(to, sizing.bytes_written);
    if (to->callback)
        encode(to, part);
    else
        to->bytes_written += sizing.bytes_written;
}

/* A statement for each kind of field. The schema has no others, or this would not compile. */
#define RK_PUT(type, storage, rule, kind, name, tag) RK_PUT_##storage(type, rule, kind, name, tag)
#define RK_PUT_CALLBACK(type, rule, kind, name, tag) \
    if (from->name.size)                             \
        rk_put_bytes(to, tag, from->name);
#define RK_PUT_STATIC(type, rule, kind, name, tag) RK_PUT_##rule##_##kind(type, name, tag)
#define RK_PUT_SINGULAR_UINT64(type, name, tag) \
    if (from->name)                             \
        rk_put_number(to, tag, from->name);
#define RK_PUT_SINGULAR_UINT32 RK_PUT_SINGULAR_UINT64
#define RK_PUT_SINGULAR_UENUM RK_PUT_SINGULAR_UINT64
#define RK_PUT_SINGULAR_BOOL RK_PUT_SINGULAR_UINT64
#define RK_PUT_SINGULAR_DOUBLE(type, name, tag) \
    if (from->name != 0 || signbit(from->name)) \
        rk_put_double(to, tag, from->name);
#define RK_PUT_SINGULAR_STRING(type, name, tag) \
    if (*from->name)                            \
        rk_put_text(to, tag, from->name);
#define RK_PUT_OPTIONAL_MESSAGE(type, name, tag) \
    if (from->has_##name)                        \
        rk_put_part(to, tag, RK_ENCODER(type##_##name##_MSGTYPE), &from->name);
#define RK_PUT_REPEATED_MESSAGE(type, name, tag)       \
    for (pb_size_t i = 0; i < from->name##_count; i++) \
        rk_put_part(to, tag, RK_ENCODER(type##_##name##_MSGTYPE), &from->name[i]);

#define RK_ENCODER(type) RK_ENCODER_OF_EXPANDED(type)
#define RK_ENCODER_OF_EXPANDED(type) encode_##type

/* The encoders of a message's parts must be defined before its own. */
#define RK_DEFINE_ENCODER(type)                                        \
    static void encode_##type(pb_ostream_t *to, const void *message) { \
        const type *from = message;                                    \
        type##_FIELDLIST(RK_PUT, type)                                 \
    }

#endif
