/* The daemon's life: starting, idling, draining and dying. */
#include "tests/daemon/fixture.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

START_TEST(sigterm_answers_every_accepted_request) {
    start();
    big_sort sorts[5];
    rankd_request *requests[5];
    for (size_t i = 0; i < 5; i++)
        sorts[i] = big_sort_create(client, 1 << 22);
    for (size_t i = 0; i < 5; i++)
        ck_assert_ok(rankd_sort_submit(client, &sorts[i].args, NULL, &requests[i], &error));
    assert_serves(client); /* frames are read in order, so the sorts have been accepted */
    ck_assert_int_eq(test_daemon_stop(&daemon_process), 0);
    for (size_t i = 0; i < 5; i++) {
        ck_assert_ok(rankd_wait(requests[i], NULL, &error));
        assert_sorted(&sorts[i].args);
    }
    ck_assert_fails(rankd_sort(client, &sorts[0].args, NULL, NULL, &error), RANKD_UNAVAILABLE,
                    "lost");
    rankd_close(client);
    for (size_t i = 0; i < 5; i++)
        rankd_region_destroy(sorts[i].region);
}
END_TEST

START_TEST(a_stalled_client_cannot_hold_up_the_drain) {
    start_with((const char *[]){"--drain-timeout", "1", NULL});
    int fd = connect_raw();
    ck_assert_int_eq(write(fd, "RKD1\x40\0\0\0\1\0\0\0\1\0\0\0", 16), 16); /* and no body */
    assert_serves(client);
    assert_serves(client);
    ck_assert_int_eq(test_daemon_stop(&daemon_process), 0);
    rankd_close(client);
}
END_TEST

START_TEST(a_killed_daemon_fails_its_requests_and_its_socket_can_be_reused) {
    start();
    big_sort sort = big_sort_create(client, 1000);
    rankd_request *request;
    pause_daemon();
    ck_assert_ok(rankd_sort_submit(client, &sort.args, NULL, &request, &error));
    ck_assert(!rankd_finished(request, 20));
    rankd_connect_options impatient = {.size = sizeof impatient, .timeout_ms = 20};
    ck_assert_fails(rankd_connect(daemon_process.address, &impatient, &(rankd_client *){0}, &error),
                    RANKD_UNAVAILABLE, "within 20 ms");
    kill(daemon_process.pid, SIGKILL);
    ck_assert_fails(rankd_wait(request, NULL, &error), RANKD_UNAVAILABLE, "lost");
    rankd_region_destroy(sort.region);
    rankd_close(client);

    test_daemon killed = daemon_process, rival;
    waitpid(killed.pid, NULL, 0);
    const char *const same_address[] = {"--listen", killed.address, NULL};
    start_with(same_address);
    ck_assert(!test_daemon_start(&rival, same_address));
    ck_assert_contains(rival.log, "another daemon");
    stop();
    ck_assert_int_eq(rmdir(killed.folder), 0);
}
END_TEST

static double daemon_cpu_ms(void) {
    clockid_t clock;
    struct timespec used;
    ck_assert_int_eq(clock_getcpuclockid(daemon_process.pid, &clock), 0);
    clock_gettime(clock, &used);
    return (double)used.tv_sec * 1e3 + (double)used.tv_nsec / 1e6;
}

START_TEST(an_idle_daemon_uses_no_cpu) {
    start();
    big_sort sort = big_sort_create(client, 1 << 22);
    rankd_options options = {.size = sizeof options, .timeout_us = 60000000};
    ck_assert_ok(rankd_sort(client, &sort.args, &options, NULL, &error));
    assert_serves(client);
    usleep(200000);
    double before = daemon_cpu_ms();
    sleep(1);
    double used = daemon_cpu_ms() - before;
    printf("CPU time in an idle second: %.3f ms\n", used);
    /* The NVIDIA driver has a thread that ticks, for 1 or 2 ms a second if no other process is
     * using the GPU. */
    ck_assert_double_lt(used, strcmp(engine_name, "cuda") == 0 ? 5 : 1);
    rankd_region_destroy(sort.region);
    stop();
}
END_TEST

START_TEST(a_bad_option_is_named) {
    static const char *const cases[][2] = {
        {"--engine=tpu", "\"tpu\", which is not auto, cuda or cpu"},
        {"--memory-limit=lots", "not a size"},
        {"--gpu=first", "not a whole number"},
        {"--max-frame=4G", "at most"},
        {"--max-requests=0", "at least 1"},
        {"--listen=tcp://x", "unix:PATH"},
        {"--frobnicate\nrankd: forged", "--frobnicate\\x0arankd: forged is not an option"},
        {"--cpu-threads", "needs a value"},
    };
    ck_assert(!test_daemon_start(&daemon_process, (const char *[]){cases[_i][0], NULL}));
    ck_assert_contains(daemon_process.log, cases[_i][1]);
}
END_TEST

START_TEST(a_signal_at_any_moment_of_the_exit_leaves_its_status_0) {
    start();
    rankd_close(client);
    for (siginfo_t ended = {0}; !ended.si_pid; usleep(20)) {
        kill(daemon_process.pid, _i % 2 ? SIGINT : SIGTERM);
        waitid(P_PID, (id_t)daemon_process.pid, &ended, WEXITED | WNOHANG | WNOWAIT);
    }
    ck_assert_int_eq(test_daemon_wait(&daemon_process), 0);
}
END_TEST

void add_life_tests(Suite *suite) {
    TCase *tests = test_case(suite, "life");
    tcase_add_test(tests, sigterm_answers_every_accepted_request);
    tcase_add_loop_test(tests, a_signal_at_any_moment_of_the_exit_leaves_its_status_0, 0, 4);
    tcase_add_test(tests, a_stalled_client_cannot_hold_up_the_drain);
    tcase_add_test(tests, a_killed_daemon_fails_its_requests_and_its_socket_can_be_reused);
    tcase_add_test(tests, an_idle_daemon_uses_no_cpu);
    tcase_add_loop_test(tests, a_bad_option_is_named, 0, 8);
}
