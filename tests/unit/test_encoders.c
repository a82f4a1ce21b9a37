/* The operations' encoders give the bytes that nanopb does. */
#include "proto/wire/codec.h"
#include "tests/oracle/keygen.h"
#include "tests/support/runner.h"

#include <pb_common.h>
#include <string.h>

enum { MESSAGES = 500, MOST_BULK_BYTES = 20000, MOST_ITEMS = 3 };

static uint64_t state;
static uint8_t bulk[MOST_BULK_BYTES];

/* Of any number of bits, and often 0. */
static uint64_t any_number(void) {
    return keygen_next(&state) % 4 ? keygen_next(&state) >> keygen_next(&state) % 64 : 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): messages nest only a few deep */
static void fill(const pb_msgdesc_t *type, void *message) {
    pb_field_iter_t field;
    ck_assert(pb_field_iter_begin(&field, type, message));
    do {
        const uint64_t number = any_number();
        if (PB_ATYPE(field.type) == PB_ATYPE_CALLBACK) {
            *(rk_bytes *)field.pData = (rk_bytes){bulk + number % 8, number % (sizeof bulk - 8)};
        } else if (PB_LTYPE_IS_SUBMSG(field.type)) {
            const bool repeats = PB_HTYPE(field.type) == PB_HTYPE_REPEATED;
            const pb_size_t count = (pb_size_t)(number % (repeats ? MOST_ITEMS + 1 : 2));
            if (repeats)
                *(pb_size_t *)field.pSize = count;
            else
                *(bool *)field.pSize = count;
            for (size_t i = 0; i < count; i++)
                fill(field.submsg_desc, (char *)field.pData + i * field.data_size);
        } else if (PB_LTYPE(field.type) == PB_LTYPE_STRING) {
            memset(field.pData, 'r', number % field.data_size);
        } else if (PB_LTYPE(field.type) == PB_LTYPE_BOOL) {
            *(bool *)field.pData = number % 2;
        } else {
            memcpy(field.pData, &number, field.data_size);
        }
    } while (pb_field_iter_next(&field));
}

static void compare(const pb_msgdesc_t *type, rk_encoder *encode, void *message) {
    fill(type, message);
    rk_packet ours, theirs;
    rk_packet_encode_with(&ours, (rk_header){0}, encode, message);
    rk_packet_encode(&theirs, (rk_header){0}, type, message);
    ck_assert_uint_eq(ours.body_bytes, theirs.body_bytes);
    ck_assert_uint_eq(ours.part_count, theirs.part_count);
    for (size_t i = 0; i < ours.part_count; i++) {
        ck_assert_uint_eq(ours.parts[i].iov_len, theirs.parts[i].iov_len);
        ck_assert(!memcmp(ours.parts[i].iov_base, theirs.parts[i].iov_base, ours.parts[i].iov_len));
    }
}

START_TEST(random_requests_and_responses_are_encoded_as_by_nanopb) {
    const rk_codec *codec = &rk_codecs[_i];
    state = test_seed();
    keygen_fill(bulk, RANKD_U8, sizeof bulk, KEYGEN_RANDOM_BITS, state);
    for (int i = 0; i < MESSAGES; i++) {
        rk_request_message request;
        rk_response_message response;
        compare(codec->request_type, codec->encode_request, memset(&request, 0, sizeof request));
        compare(codec->response_type, codec->encode_response,
                memset(&response, 0, sizeof response));
    }
}
END_TEST

int main(void) {
    Suite *suite = suite_create("encoders");
    TCase *tests = test_case(suite, "encoders");
    tcase_add_loop_test(tests, random_requests_and_responses_are_encoded_as_by_nanopb, 0,
                        RK_OP_COUNT);
    return test_run(suite, CK_FORK_GETENV);
}
