/* However much a client has sent, one turn of the loop does a bounded part of it. */
#include "daemon/core/calls.h"
#include "daemon/core/decode.h"
#include "tests/core/rig.h"

#include <stdlib.h>

enum { FLOOD = 200 };

/* Feeds FLOOD requests in one read, with ids from 1, and does not advance the core. */
static void flood(const rk_pb_TopKRequest *message) {
    struct iovec space = rk_session_space(session);
    size_t size = 0;
    for (uint32_t id = 1; id <= FLOOD; id++) {
        wire frame = frame_of(id, rk_pb_Method_METHOD_TOPK, rk_pb_TopKRequest_fields, message);
        ck_assert_uint_le(size + frame.size, space.iov_len);
        memcpy((char *)space.iov_base + size, frame.data, frame.size);
        size += frame.size;
        free(frame.data);
    }
    rk_session_received(session, size, NULL, 0, rig.now_ns);
}

static void advance_until_idle(void) {
    while (rk_core_advance(rig.core, rig.now_ns) == rig.now_ns)
        continue;
}

START_TEST(a_flood_of_requests_is_spread_over_turns_and_keeps_its_order) {
    rk_pb_TopKRequest message = small_topk();
    flood(&message);
    ck_assert(rk_session_is_deferred(session) && !rk_session_wants_input(session));
    ck_assert_uint_lt(rig_stats().requests_in_flight, FLOOD / 2);
    advance_until_idle();
    ck_assert(rk_session_wants_input(session));
    for (uint32_t id = 1; id <= FLOOD; id++) {
        run_job();
        expect_small_topk(take_reply(session), id);
    }
}
END_TEST

START_TEST(a_short_turn_takes_only_a_few_requests) {
    rk_pb_TopKRequest message = small_topk();
    rk_core_shorten_turns(rig.core, true);
    flood(&message);
    ck_assert_uint_lt(rig_stats().requests_in_flight, 16);
    advance_until_idle();
    ck_assert_uint_eq(rig_stats().requests_in_flight, FLOOD);
}
END_TEST

START_TEST(a_request_with_large_results_uses_up_the_turn) {
    rk_pb_TopKRequest message = small_topk();
    message.width = RK_MIB(1);
    flood(&message);
    ck_assert_uint_eq(rig_stats().requests_in_flight, 2); /* the second is deferred */
}
END_TEST

START_TEST(a_fault_answers_deferred_requests) {
    rk_pb_TopKRequest message = small_topk();
    flood(&message);
    rk_core_fail(rig.core, &(rankd_error){RANKD_DEVICE_FAULT, "it broke"});
    for (uint32_t id = 1; id <= FLOOD; id++)
        expect_error(session, id, RANKD_DEVICE_FAULT, "it broke");
}
END_TEST

START_TEST(calls_are_deferred_too_and_can_be_abandoned_then) {
    rk_session *grpc = rk_session_create(rig.core, &rig, &(rk_peer){.can = RK_GRPC_CAPABILITIES});
    rk_request *calls[FLOOD];
    for (size_t i = 0; i < FLOOD; i++) {
        calls[i] = rk_call_open(grpc, rk_pb_Method_METHOD_INFO, &calls[i]);
        ck_assert(!rk_call_announce(calls[i], 0, NULL));
        rk_call_submit(calls[i], RK_NEVER, rig.now_ns);
    }
    ck_assert(rk_session_is_deferred(grpc));
    rk_call_abandon(calls[FLOOD - 1], NULL);
    advance_until_idle();
    rk_answer answer;
    for (size_t i = 0; i < FLOOD - 1; i++) {
        ck_assert(rk_session_take_answer(grpc, &answer) && answer.caller == &calls[i]);
        rk_call_free_reply(answer.reply);
    }
    ck_assert(!rk_session_take_answer(grpc, &answer));
    rk_session_close(grpc);
}
END_TEST

START_TEST(many_timeouts_at_once_are_spread_over_turns) {
    rk_pb_TopKRequest message = small_topk();
    message.has_options = true;
    message.options.timeout_us = 1;
    flood(&message);
    advance_until_idle();
    rig.now_ns += 1000;
    ck_assert_uint_eq(rk_core_advance(rig.core, rig.now_ns), rig.now_ns);
    ck_assert_uint_gt(rig_stats().requests_in_flight, 1);
    advance_until_idle();
    ck_assert_uint_eq(rig_stats().requests_in_flight, 1); /* which its engine still has */
}
END_TEST

/* Sends small_topk() behind the given bytes. */
static void send_topk_after(const uint8_t *prefix, size_t size) {
    rk_pb_TopKRequest message = small_topk();
    wire frame = frame_of(1, rk_pb_Method_METHOD_TOPK, rk_pb_TopKRequest_fields, &message);
    size_t rest = frame.size - sizeof(rk_header);
    uint8_t *body = malloc(size + rest);
    memcpy(mempcpy(body, prefix, size), frame.data + sizeof(rk_header), rest);
    rk_header header = {.id = 1, .method = rk_pb_Method_METHOD_TOPK};
    send_frame(session, frame_of_bytes(header, body, size + rest), -1);
    free(body);
    free(frame.data);
}

START_TEST(a_message_of_too_many_fields_is_refused) {
    enum { OWN_FIELDS = 7, FIELD_BYTES = 3, LENGTH_BYTES = 3 };
    static uint8_t bytes[1 + LENGTH_BYTES + FIELD_BYTES * RK_MAX_FIELDS];
    bool nested = _i & 1, too_many = _i & 2;
    size_t size = FIELD_BYTES * (RK_MAX_FIELDS - OWN_FIELDS - nested + too_many);
    uint8_t *end = bytes;
    if (nested) {
        const uint8_t options[] = {rk_pb_TopKRequest_options_tag << 3 | PB_WT_STRING, size | 0x80,
                                   size >> 7 | 0x80, size >> 14};
        end = mempcpy(end, options, sizeof options);
    }
    for (size_t at = 0; at < size; at += FIELD_BYTES)
        end = mempcpy(end, (uint8_t[]){0x80, 0x7f, 0}, FIELD_BYTES); /* field 2032, a varint of 0 */
    send_topk_after(bytes, (size_t)(end - bytes));
    if (too_many) {
        expect_error(session, 1, RANKD_TOO_LARGE, "topk message has more than 8192 fields");
        return;
    }
    run_job();
    expect_small_topk(take_reply(session), 1);
}
END_TEST

START_TEST(an_endless_varint_is_refused) {
    static uint8_t bytes[4 * RK_MAX_FIELDS] = {0x80, 0x7f};
    memset(bytes + 2, 0x80, sizeof bytes - 3);
    send_topk_after(bytes, sizeof bytes);
    expect_error(session, 1, RANKD_MALFORMED, "does not decode");
}
END_TEST

void add_turn_tests(Suite *suite) {
    TCase *tests = test_case(suite, "turns");
    tcase_add_checked_fixture(tests, rig_set_up, rig_stop);
    tcase_add_test(tests, a_flood_of_requests_is_spread_over_turns_and_keeps_its_order);
    tcase_add_test(tests, a_short_turn_takes_only_a_few_requests);
    tcase_add_test(tests, a_request_with_large_results_uses_up_the_turn);
    tcase_add_test(tests, a_fault_answers_deferred_requests);
    tcase_add_test(tests, calls_are_deferred_too_and_can_be_abandoned_then);
    tcase_add_test(tests, many_timeouts_at_once_are_spread_over_turns);
    tcase_add_loop_test(tests, a_message_of_too_many_fields_is_refused, 0, 4);
    tcase_add_test(tests, an_endless_varint_is_refused);
}
