/* Turns, deadlines, cancellation, draining and the choice of an engine. */
#include "daemon/engine/overrun.h"
#include "tests/core/rig.h"

#include <unistd.h>

static void send_small(rk_session *to, uint32_t id, uint64_t timeout_us) {
    rk_pb_TopKRequest message = small_topk();
    message.has_options = true;
    message.options.timeout_us = timeout_us;
    send_topk(to, id, &message);
}

static void send_cancel(uint32_t id, uint32_t target) {
    send_frame(session,
               frame_of(id, rk_pb_Method_METHOD_CANCEL, rk_pb_CancelRequest_fields,
                        &(rk_pb_CancelRequest){target}),
               -1);
}

START_TEST(a_client_with_a_backlog_does_not_starve_another) {
    rk_session *other = rig_connect(&rig);
    for (uint32_t id = 1; id <= 50; id++)
        send_small(session, id, 0);
    send_small(other, 1, 0);
    for (int turn = 0; turn < 3; turn++)
        run_job();
    expect_small_topk(take_reply(other), 1);
    rk_session_close(other);
}
END_TEST

START_TEST(a_small_job_does_not_wait_for_large_ones) {
    rk_pb_TopKRequest large = small_topk();
    large.width = 500000;
    send_topk(session, 1, &large);
    send_topk(session, 2, &large);
    send_small(session, 3, 0);
    ck_assert_uint_eq(rig.job_count, 2);
    ck_assert(rig.jobs[0]->size_class == RK_LARGE && rig.jobs[1]->size_class == RK_SMALL);
}
END_TEST

START_TEST(deadlines_pass_in_their_own_order) {
    send_small(session, 1, 30);
    send_small(session, 2, 20);
    send_small(session, 3, 10);
    send_small(session, 4, UINT64_MAX);
    uint64_t start_ns = rig.now_ns;
    ck_assert_uint_eq(rk_core_advance(rig.core, start_ns + 9999), start_ns + 10000);
    ck_assert(!has_reply(session));
    ck_assert_uint_eq(rk_core_advance(rig.core, rig.now_ns = start_ns + 30000), RK_NEVER);
    expect_error(session, 3, RANKD_DEADLINE_EXCEEDED, "10 us passed while it waited");
    expect_error(session, 2, RANKD_DEADLINE_EXCEEDED, "20 us");
    ck_assert(!has_reply(session)); /* the engine still has the first one's arrays */
    run_job();
    expect_error(session, 1, RANKD_DEADLINE_EXCEEDED, "while it ran");
    run_job();
    ck_assert_uint_eq(expect_small_topk(take_reply(session), 4).queue_ns, 30000);
}
END_TEST

START_TEST(a_cancel_answers_a_waiting_request_at_once_and_a_running_one_when_it_stops) {
    for (uint32_t id = 1; id <= 3; id++)
        send_small(session, id, 0);
    send_cancel(10, 2);
    expect_error(session, 2, RANKD_CANCELLED, "cancelled");
    ck_assert_uint_eq(take_reply(session).header.id, 10);
    send_cancel(11, 1);
    send_cancel(12, 2); /* a request that has been answered already */
    ck_assert(!take_reply(session).header.status && !take_reply(session).header.status);
    ck_assert(!has_reply(session));
    run_job();
    expect_error(session, 1, RANKD_CANCELLED, "cancelled");
    run_job();
    expect_small_topk(take_reply(session), 3);
}
END_TEST

START_TEST(draining_finishes_what_was_accepted_and_refuses_the_rest) {
    send_small(session, 1, 0);
    rk_core_drain(rig.core);
    ck_assert_ptr_eq(rk_core_next_changed(rig.core), &rig);
    ck_assert_ptr_null(rk_core_next_changed(rig.core));
    send_small(session, 2, 0);
    expect_error(session, 2, RANKD_UNAVAILABLE, "shutting down");
    ck_assert(!rk_session_over(session));
    run_job();
    expect_small_topk(take_reply(session), 1);
    ck_assert(rk_session_over(session));
}
END_TEST

START_TEST(a_request_with_nothing_to_write_needs_no_engine) {
    rk_pb_TopKRequest message = small_topk();
    message.k = 0;
    send_topk(session, 1, &message);
    ck_assert_uint_eq(take_reply(session).header.status, RANKD_OK);
    ck_assert_uint_eq(rig.job_count, 0);
}
END_TEST

/* Of `count` jobs, how many went to engine 1, if it takes `gpu_ns` and engine 0 takes 20 us. */
static int jobs_on_gpu(int count, uint64_t gpu_ns) {
    int on_gpu = 0;
    for (int i = 0; i < count; i++) {
        send_small(session, 1, 0);
        rig.now_ns += rig.job_engines[0] ? gpu_ns : 20000;
        run_job();
        on_gpu += expect_small_topk(take_reply(session), 1).engine == rk_pb_Engine_ENGINE_CUDA;
    }
    return on_gpu;
}

START_TEST(auto_follows_the_engine_that_answers_sooner) {
    rig_configure();
    rk_engine_profile *engines = rig.config.engines;
    engines[0].cost = (rk_cost_model){.fixed_ns = 20000, .large_speedup = 1};
    engines[1] = engines[0];
    engines[1].kind = RANKD_ENGINE_CUDA;
    engines[1].cost.fixed_ns = 10000;
    rig.config.engine_count = 2;
    rig_start();
    ck_assert_int_eq(jobs_on_gpu(100, 10000), 100);
    ck_assert_int_lt(jobs_on_gpu(2000, 2400000), 10); /* a model now keeps the GPU busy */
    jobs_on_gpu(2000, 10000);
    ck_assert_int_eq(jobs_on_gpu(100, 10000), 100);
    rig_stop();
}
END_TEST

static uint64_t estimate_for(rk_session *client, uint64_t takes_ns) {
    send_small(client, 1, 0);
    uint64_t estimate_ns = rig.jobs[0]->estimate_ns;
    rig.now_ns += takes_ns;
    run_job();
    expect_small_topk(take_reply(client), 1);
    return estimate_ns;
}

START_TEST(a_clients_jobs_change_its_own_estimates_and_no_others) {
    rk_session *sibling = rig_connect_as(0, 0), *other = rig_connect_as(0, 1);
    uint64_t first_ns = estimate_for(session, 0), takes_ns = _i ? 1000000000 : 0;
    for (int i = 0; i < 50; i++)
        estimate_for(session, takes_ns);
    uint64_t learned_ns = estimate_for(sibling, 0);
    ck_assert(_i ? learned_ns > 100 * first_ns : learned_ns < first_ns / 100);
    ck_assert_uint_eq(estimate_for(other, 0), first_ns);
    rk_session_close(sibling);
    rk_session_close(other);
}
END_TEST

START_TEST(the_last_slot_is_kept_for_a_client_that_has_none) {
    rig_configure();
    rig.config.engines[0].slots[RK_SMALL] = rig.config.engines[0].slots[RK_LARGE] = 3;
    rig_start();
    rk_session *sibling = rig_connect_as(0, 0), *other = rig_connect_as(0, 1);
    rk_pb_TopKRequest message = small_topk();
    message.width = _i ? 100000 : 0;
    for (uint32_t id = 1; id <= 3; id++) {
        send_topk(session, id, &message);
        send_topk(sibling, id, &message);
    }
    ck_assert_uint_eq(rig.job_count, 2);
    send_topk(other, 1, &message);
    ck_assert(rig.job_count == 3 && rig.jobs[2]->client != rig.jobs[0]->client);
    for (int i = 0; i < 7; i++)
        run_job();
    ck_assert_uint_eq(rig_stats().requests_in_flight, 0);
    rk_session_close(sibling);
    rk_session_close(other);
    rig_stop();
}
END_TEST

START_TEST(a_job_past_a_gpus_memory_moves_to_the_cpu_unless_it_asked_for_a_gpu) {
    rig_configure();
    rig_add_gpus();
    rig.config.engines[0].cost.fixed_ns = 1e9;
    rig_start();
    rk_pb_TopKRequest message = small_topk();
    message.has_options = true;
    message.options.engine = _i ? rk_pb_Engine_ENGINE_CUDA : rk_pb_Engine_ENGINE_AUTO;
    send_topk(session, 1, &message);
    rk_job *job = rig.jobs[--rig.job_count];
    ck_assert_uint_eq(job->engine, 1);
    job->refused_by = RK_MEMORY_LIMIT;
    job->error = (rankd_error){RANKD_TOO_LARGE, "past the memory-limit"};
    rk_core_job_done(rig.core, job, rig.now_ns);
    rk_core_advance(rig.core, rig.now_ns);
    if (_i) {
        expect_error(session, 1, RANKD_TOO_LARGE, "memory-limit");
    } else {
        ck_assert(rig.job_count == 1 && rig.job_engines[0] == 0);
        run_job();
        expect_small_topk(take_reply(session), 1);
    }
    rig_stop();
}
END_TEST

START_TEST(many_short_rows_make_a_large_job) {
    static const float logits[2 * 15000];
    uint64_t rows = _i ? 15000 : 32;
    send_frame(session,
               FRAME_OF(1, SAMPLE, rk_pb_SampleRequest, .has_shape = true,
                        .shape = {.layout = rk_pb_Layout_LAYOUT_ROWS, .rows = rows, .length = 2},
                        .dtype = rk_pb_Dtype_DTYPE_F32, .has_logits = true,
                        .logits.data = {logits, 2 * rows * sizeof *logits}, .has_out_tokens = true),
               -1);
    ck_assert_int_eq(rig.jobs[0]->size_class, _i ? RK_LARGE : RK_SMALL);
}
END_TEST

/* Gives the only running job back as an engine would that had spent a millisecond on it. */
static void outgrow(void) {
    rk_job *job = rig.jobs[--rig.job_count];
    rk_job_outgrow(job);
    rk_core_job_done(rig.core, job, rig.now_ns += 1000000);
    rk_core_advance(rig.core, rig.now_ns);
}

START_TEST(an_outgrown_job_leaves_its_small_slot_and_its_like_start_large_for_a_while) {
    send_small(session, 1, 0);
    outgrow();
    rk_session *other = rig_connect(&rig);
    send_small(other, 1, 0);
    ck_assert(rig.jobs[0]->size_class == RK_LARGE && rig.jobs[1]->size_class == RK_SMALL);
    run_job();
    run_job();
    expect_small_topk(take_reply(session), 1);
    rk_session_close(other);
    unsigned large_jobs = 0;
    for (int i = 0; i < 100; i++) {
        send_small(session, 2, 0);
        large_jobs += rig.jobs[0]->size_class == RK_LARGE;
        run_job();
        expect_small_topk(take_reply(session), 2);
    }
    ck_assert_uint_eq(large_jobs, 31);
}
END_TEST

START_TEST(an_outgrown_job_that_was_cancelled_does_not_start_again) {
    send_small(session, 1, 0);
    send_cancel(2, 1);
    take_reply(session);
    outgrow();
    expect_error(session, 1, RANKD_CANCELLED, "cancelled");
    ck_assert_uint_eq(rig.job_count, 0);
}
END_TEST

/* Spins until the supervisor stops it, or for a tenth of a second of CPU time. */
START_TEST(a_small_job_that_uses_too_much_cpu_is_stopped_unless_it_has_committed) {
    rk_job job = {0};
    rk_overrun overrun;
    rk_supervisor supervisor = rk_overrun_watch(&overrun, &job);
    if (_i)
        ck_assert(supervisor.commit(supervisor.context));
    for (clock_t end = clock() + CLOCKS_PER_SEC / 10;
         clock() < end && supervisor.checkpoint(supervisor.context);)
        continue;
    ck_assert(job.outgrown == !_i && supervisor.commit(supervisor.context) == _i);
}
END_TEST

START_TEST(a_small_job_that_only_waits_for_a_cpu_goes_on) {
    rk_job job = {0};
    rk_overrun overrun;
    rk_supervisor supervisor = rk_overrun_watch(&overrun, &job);
    for (int i = 0; i < 3; i++) {
        usleep(5000);
        ck_assert(supervisor.checkpoint(supervisor.context));
    }
}
END_TEST

void add_scheduling_tests(Suite *suite) {
    TCase *tests = test_case(suite, "scheduling");
    tcase_add_checked_fixture(tests, rig_set_up, rig_stop);
    tcase_add_test(tests, a_client_with_a_backlog_does_not_starve_another);
    tcase_add_test(tests, a_small_job_does_not_wait_for_large_ones);
    tcase_add_test(tests, deadlines_pass_in_their_own_order);
    tcase_add_test(tests,
                   a_cancel_answers_a_waiting_request_at_once_and_a_running_one_when_it_stops);
    tcase_add_test(tests, draining_finishes_what_was_accepted_and_refuses_the_rest);
    tcase_add_test(tests, a_request_with_nothing_to_write_needs_no_engine);
    tcase_add_loop_test(tests, a_clients_jobs_change_its_own_estimates_and_no_others, 0, 2);
    tcase_add_loop_test(tests, many_short_rows_make_a_large_job, 0, 2);
    tcase_add_test(tests,
                   an_outgrown_job_leaves_its_small_slot_and_its_like_start_large_for_a_while);
    tcase_add_test(tests, an_outgrown_job_that_was_cancelled_does_not_start_again);

    tests = test_case(suite, "choice");
    tcase_add_test(tests, auto_follows_the_engine_that_answers_sooner);
    tcase_add_loop_test(tests, a_job_past_a_gpus_memory_moves_to_the_cpu_unless_it_asked_for_a_gpu,
                        0, 2);
    tcase_add_loop_test(tests, the_last_slot_is_kept_for_a_client_that_has_none, 0, 2);
    tcase_add_loop_test(
        tests, a_small_job_that_uses_too_much_cpu_is_stopped_unless_it_has_committed, 0, 2);
    tcase_add_test(tests, a_small_job_that_only_waits_for_a_cpu_goes_on);
}
