/* When a thread stops polling, and for how long. */
#include "proto/base/polling.h"
#include "tests/support/runner.h"

enum { SLICE_US = 3000, START_US = 5000000 };

/* Loses a time slice at `*now_us`, and moves that on to when polling pays again. */
static uint64_t pause_after_slow_yield(rk_polling *polling, uint64_t *now_us) {
    rk_polling_note_yield(polling, *now_us, *now_us + SLICE_US);
    uint64_t from_us = *now_us += SLICE_US;
    while (!rk_polling_pays(polling, *now_us))
        *now_us += 1000;
    return *now_us - from_us;
}

START_TEST(a_yield_to_a_small_job_does_not_stop_the_polling) {
    rk_polling polling = {0};
    rk_polling_note_yield(&polling, START_US, START_US + 50);
    ck_assert(rk_polling_pays(&polling, START_US + 50));
}
END_TEST

START_TEST(a_yield_to_a_short_large_job_stops_the_polling) {
    rk_polling polling = {0};
    rk_polling_note_yield(&polling, START_US, START_US + 300);
    ck_assert(!rk_polling_pays(&polling, START_US + 300));
}
END_TEST

START_TEST(a_core_that_stays_shared_costs_one_time_slice_a_second) {
    rk_polling polling = {0};
    uint64_t now_us = START_US;
    const uint64_t pauses_us[] = {2000, 16000, 128000, 1000000, 1000000};
    for (size_t i = 0; i < RK_COUNT(pauses_us); i++)
        ck_assert_uint_eq(pause_after_slow_yield(&polling, &now_us), pauses_us[i]);
}
END_TEST

START_TEST(a_rare_slow_yield_costs_only_a_short_pause) {
    rk_polling polling = {0};
    uint64_t now_us = START_US;
    for (int i = 0; i < 5; i++, now_us += 100000)
        ck_assert_uint_eq(pause_after_slow_yield(&polling, &now_us), 2000);
}
END_TEST

START_TEST(a_thread_yields_after_work_but_not_after_every_poll) {
    rk_polling polling = {0};
    ck_assert(rk_polling_yield_is_due(&polling, START_US));
    rk_polling_note_yield(&polling, START_US, START_US + 1);
    ck_assert(!rk_polling_yield_is_due(&polling, START_US + 2));
    ck_assert(rk_polling_yield_is_due(&polling, START_US + 10));
}
END_TEST

int main(void) {
    Suite *suite = suite_create("polling");
    TCase *pauses = test_case(suite, "pauses");
    tcase_add_test(pauses, a_yield_to_a_small_job_does_not_stop_the_polling);
    tcase_add_test(pauses, a_yield_to_a_short_large_job_stops_the_polling);
    tcase_add_test(pauses, a_core_that_stays_shared_costs_one_time_slice_a_second);
    tcase_add_test(pauses, a_rare_slow_yield_costs_only_a_short_pause);
    tcase_add_test(pauses, a_thread_yields_after_work_but_not_after_every_poll);
    return test_run(suite, CK_FORK_GETENV);
}
