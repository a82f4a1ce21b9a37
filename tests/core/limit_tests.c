/* The limits that one client could otherwise use up for all. */
#include "tests/core/rig.h"

#include <stdlib.h>

static rk_session *other;

static void start_two(void) {
    rig_start();
    other = rig_connect(&other);
}

static void stop_two(void) {
    rk_session_close(other);
    rig_stop();
}

static void send_registration(rk_session *to, int descriptor) {
    send_frame(to,
               frame_of(5, rk_pb_Method_METHOD_REGISTER, rk_pb_RegisterRequest_fields,
                        &(rk_pb_RegisterRequest){.kind = rk_pb_RegionKind_REGION_KIND_MEMFD}),
               descriptor);
}

START_TEST(a_connection_past_the_limit_is_told_to_try_again) {
    rig.config.limits.max_connections = 1;
    start_two();
    expect_error(other, 0, RANKD_BUSY, "max-connections limit of 1; try again");
    ck_assert(rk_session_over(other));
    assert_session_works(session);
    rk_session_close(other);
    rk_session_close(session);
    session = NULL;
    other = rig_connect(&other);
    assert_session_works(other);
    ck_assert_uint_eq(rk_core_refusals(rig.core)->max_connections, 1);
}
END_TEST

START_TEST(one_client_cannot_take_all_host_memory) {
    rig.config.limits.client_host_memory = 20000;
    start_two();
    rk_pb_TopKRequest message = small_topk();
    message.width = 2000;
    send_topk(session, 1, &message);
    send_topk(session, 2, &message);
    expect_error(session, 2, RANKD_BUSY, "client-host-memory limit of 20000; try again");
    message.width = 3000;
    send_topk(session, 3, &message);
    expect_error(session, 3, RANKD_TOO_LARGE, "client-host-memory limit of 20000");
    message.width = 2000;
    send_topk(other, 1, &message);
    ck_assert(!has_reply(other));
    ck_assert_uint_eq(rk_core_refusals(rig.core)->client_host_memory, 2);
}
END_TEST

START_TEST(regions_are_limited_in_all_and_by_size) {
    rig.config.limits.max_total_regions = 2;
    rig.config.limits.client_region_memory = RIG_REGION_BYTES;
    start_two();
    ck_assert(register_region(session, 1));
    send_registration(session, 2);
    expect_error(session, 5, RANKD_BUSY, "client-region-memory limit of 4096; try again");
    ck_assert(register_region(other, 2));
    send_registration(other, 3);
    expect_error(other, 5, RANKD_BUSY, "max-total-regions limit of 2; try again");
    ck_assert_int_eq(rig.descriptors_closed, 4);
}
END_TEST

START_TEST(descriptors_count_until_their_region_is_mapped) {
    rig.config.limits.max_descriptors = 1;
    start_two();
    send_registration(session, 1);
    send_registration(other, 2);
    expect_error(other, 5, RANKD_BUSY, "max-descriptors limit of 1; try again");
    run_chores();
    ck_assert(register_region(other, 2));
}
END_TEST

START_TEST(a_client_past_its_pinning_quota_is_staged_and_others_are_not) {
    rig.config.no_gpu_reason = NULL;
    rig.config.limits.client_pinned_memory = RIG_REGION_BYTES;
    start_two();
    send_registration(session, 1);
    send_registration(session, 2);
    send_registration(other, 3);
    ck_assert(rig.to_map[0]->pinned && !rig.to_map[1]->pinned && rig.to_map[2]->pinned);
    ck_assert_uint_eq(rk_core_refusals(rig.core)->client_pinned_memory, 1);
}
END_TEST

START_TEST(a_region_for_the_cpu_is_not_pinned) {
    const rk_pb_RegisterRequest for_cpu = {.kind = rk_pb_RegionKind_REGION_KIND_MEMFD,
                                           .engine = rk_pb_Engine_ENGINE_CPU};
    rig.config.no_gpu_reason = NULL;
    start_two();
    send_frame(session,
               frame_of(5, rk_pb_Method_METHOD_REGISTER, rk_pb_RegisterRequest_fields, &for_cpu),
               1);
    send_registration(other, 2);
    ck_assert(!rig.to_map[0]->pinned && rig.to_map[1]->pinned);
}
END_TEST

START_TEST(a_remote_client_gets_no_region) {
    start_two();
    rk_session_close(other);
    other = rk_session_create(rig.core, &other, &(rk_peer){.can = RK_TLS_CAPABILITIES});
    send_registration(other, 1);
    expect_error(other, 5, RANKD_UNSUPPORTED, "unix socket only");
    assert_session_works(other);
}
END_TEST

#define HANG_TIMEOUT_NS ((uint64_t)1000000000)

/* Each client gets a running job. */
static void start_two_jobs(void) {
    rig.config.hang_timeout_ns = HANG_TIMEOUT_NS;
    rig.config.engines[0].slots[RK_SMALL] = 2;
    start_two();
    rk_pb_TopKRequest message = small_topk();
    send_topk(session, 1, &message);
    send_topk(other, 2, &message);
}

/* Lets more than the hang-timeout pass, in which the second job progresses. */
static rk_hang check_later(bool first_progresses) {
    rig.now_ns += HANG_TIMEOUT_NS + 1;
    if (first_progresses)
        rig.jobs[0]->progress_ns = rig.now_ns - HANG_TIMEOUT_NS;
    rig.jobs[1]->progress_ns = rig.now_ns;
    return rk_core_check_hangs(rig.core, rig.now_ns, &(unsigned){0});
}

START_TEST(a_job_that_progresses_is_never_hung_and_one_late_check_is_forgiven) {
    start_two_jobs();
    for (int i = 0; i < 1000; i++)
        ck_assert_int_eq(check_later(i % 2), RK_HANG_NONE);
    run_job();
    expect_small_topk(take_reply(session), 1);
}
END_TEST

START_TEST(a_job_without_progress_is_cancelled_alone) {
    start_two_jobs();
    ck_assert_int_eq(check_later(false), RK_HANG_NONE);
    ck_assert_int_eq(check_later(false), RK_HANG_CANCELLED);
    run_job();
    expect_error(session, 1, RANKD_DEVICE_FAULT, "no progress on device 0 for the hang-timeout");
    run_job();
    expect_small_topk(take_reply(other), 2);
    ck_assert(!rk_core_has_jobs(rig.core));
    assert_session_works(session);
}
END_TEST

START_TEST(a_device_is_stuck_only_once_a_job_has_ignored_its_cancellation) {
    static const rk_hang expected[] = {RK_HANG_NONE, RK_HANG_CANCELLED, RK_HANG_STOPPING,
                                       RK_HANG_STOPPING, RK_HANG_STUCK};
    start_two_jobs();
    for (size_t i = 0; i < RK_COUNT(expected); i++)
        ck_assert_int_eq(check_later(false), expected[i]);
}
END_TEST

START_TEST(a_fault_fails_waiting_new_and_running_requests) {
    start_two();
    rk_pb_TopKRequest message = small_topk();
    send_topk(session, 1, &message);
    send_topk(other, 2, &message);
    rk_core_fail(rig.core, &(rankd_error){RANKD_DEVICE_FAULT, "it broke"});
    expect_error(other, 2, RANKD_DEVICE_FAULT, "it broke");
    send_topk(other, 3, &message);
    expect_error(other, 3, RANKD_DEVICE_FAULT, "it broke");
    ck_assert(!has_reply(session));
    run_job();
    expect_error(session, 1, RANKD_DEVICE_FAULT, "it broke");
}
END_TEST

void add_limit_tests(Suite *suite) {
    TCase *tests = test_case(suite, "sharing");
    tcase_add_checked_fixture(tests, rig_configure, stop_two);
    tcase_add_test(tests, a_connection_past_the_limit_is_told_to_try_again);
    tcase_add_test(tests, one_client_cannot_take_all_host_memory);
    tcase_add_test(tests, regions_are_limited_in_all_and_by_size);
    tcase_add_test(tests, descriptors_count_until_their_region_is_mapped);
    tcase_add_test(tests, a_client_past_its_pinning_quota_is_staged_and_others_are_not);
    tcase_add_test(tests, a_region_for_the_cpu_is_not_pinned);
    tcase_add_test(tests, a_remote_client_gets_no_region);
    tcase_add_test(tests, a_job_that_progresses_is_never_hung_and_one_late_check_is_forgiven);
    tcase_add_test(tests, a_job_without_progress_is_cancelled_alone);
    tcase_add_test(tests, a_device_is_stuck_only_once_a_job_has_ignored_its_cancellation);
    tcase_add_test(tests, a_fault_fails_waiting_new_and_running_requests);
}
