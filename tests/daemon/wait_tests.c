/* Every wait of librankd's ends, even if the daemon is stopped. */
#include "tests/daemon/fixture.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static const char silence[] = "given up on after a silence";

static void start_impatient_client(void) {
    start();
    rankd_close(client);
    rankd_connect_options options = {.size = sizeof options, .timeout_ms = 1000};
    while (rankd_connect(daemon_process.address, &options, &client, &error))
        ck_assert_contains(error.message, "did not answer"); /* the machine is loaded */
}

static void resume_and_stop(void) {
    kill(daemon_process.pid, SIGCONT);
    rankd_close(client);
    client = connect_client();
    stop();
}

START_TEST(a_timeout_ends_a_call_and_the_client_can_reconnect) {
    start();
    big_sort sort = big_sort_create(client, 1000);
    rankd_options options = {.size = sizeof options, .timeout_us = 1000};
    pause_daemon();
    ck_assert_fails(rankd_sort(client, &sort.args, &options, NULL, &error), RANKD_UNAVAILABLE,
                    silence);
    kill(daemon_process.pid, SIGCONT);
    ck_assert_ok(rankd_reconnect(client, &error));
    rankd_region_destroy(sort.region);
    stop();
}
END_TEST

START_TEST(a_cancel_ends_a_wait) {
    start();
    big_sort sort = big_sort_create(client, 1000);
    sort.args.out_keys = (void *)sort.args.keys;
    rankd_request *request;
    pause_daemon();
    ck_assert_ok(rankd_sort_submit(client, &sort.args, NULL, &request, &error));
    rankd_cancel(request);
    ck_assert_fails(rankd_wait(request, NULL, &error), RANKD_DATA_LOSS, silence);
    rankd_region_destroy(sort.region);
    resume_and_stop();
}
END_TEST

START_TEST(the_connections_timeout_ends_a_call_that_has_none) {
    start_impatient_client();
    rankd_region *buffer = resident_create(client, 64);
    pause_daemon();
    if (_i == 0)
        ck_assert_fails(rankd_region_create(client, 64, &(rankd_region *){NULL}, &error),
                        RANKD_UNAVAILABLE, silence);
    rankd_region_destroy(buffer);
    ck_assert_fails(rankd_stats_fetch(client, &(rankd_stats *){NULL}, &error), RANKD_UNAVAILABLE,
                    silence);
    resume_and_stop();
}
END_TEST

static void ignore_signal(int number) {
    (void)number;
}

static void *wait_without_signals(void *request) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    rankd_discard(request);
    return NULL;
}

/* In the second case another thread reads the socket. */
START_TEST(a_signal_ends_a_call_that_has_no_timeout) {
    start();
    rankd_close(client);
    rankd_connect_options patient = {.size = sizeof patient, .timeout_ms = 1000000000};
    ck_assert_ok(rankd_connect(daemon_process.address, &patient, &client, &error));
    big_sort sort = big_sort_create(client, 1000);
    pause_daemon();
    pthread_t thread;
    if (_i) {
        rankd_request *request;
        ck_assert_ok(rankd_sort_submit(client, &sort.args, NULL, &request, &error));
        ck_assert_int_eq(pthread_create(&thread, NULL, wait_without_signals, request), 0);
        usleep(20000);
    }
    signal(SIGALRM, ignore_signal);
    ualarm(50000, 50000);
    ck_assert_fails(rankd_info_fetch(client, &(rankd_info *){NULL}, &error), RANKD_UNAVAILABLE,
                    silence);
    ualarm(0, 0);
    if (_i)
        pthread_join(thread, NULL);
    rankd_region_destroy(sort.region);
    resume_and_stop();
}
END_TEST

START_TEST(a_discarded_request_writes_no_plain_memory) {
    start();
    uint32_t keys[] = {2, 1};
    rankd_sort_args args = {.size = sizeof args,
                            .shape = rankd_array(2),
                            .dtype = RANKD_U32,
                            .keys = keys,
                            .out_keys = keys};
    rankd_request *request;
    ck_assert_ok(rankd_sort_submit(client, &args, NULL, &request, &error));
    rankd_discard(request);
    ck_assert(keys[0] == 2 && keys[1] == 1 && !rankd_poll(client));
    stop();
}
END_TEST

START_TEST(a_fenced_sort_in_place_releases_its_stream_with_data_loss) {
    start();
    big_sort sort = big_sort_create(client, 1000);
    uint32_t *words = sort.args.out_keys;
    sort.args.out_keys = (void *)sort.args.keys;
    ck_assert_ok(rankd_fences_enable(client, &error));
    rankd_options options = {
        .size = sizeof options, .timeout_us = 1000, .fence = {words, words + 1, words + 2, 1, 1}};
    pause_daemon();
    ck_assert_ok(rankd_sort_submit(client, &sort.args, &options, &(rankd_request *){NULL}, &error));
    while (!__atomic_load_n(words + 1, __ATOMIC_ACQUIRE))
        usleep(1000);
    ck_assert_int_eq(words[2], RANKD_DATA_LOSS);
    rankd_region_destroy(sort.region);
    resume_and_stop();
}
END_TEST

START_TEST(closing_frees_everything_while_a_forked_child_lives_on) {
    start();
    rankd_client *parent = connect_client();
    rankd_region *region;
    ck_assert_ok(rankd_region_create(parent, 64, &region, &error));
    pid_t child = fork();
    if (!child)
        _exit(pause());
    rankd_close(parent);
    await_mapping_count(0);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    rankd_region_destroy(region);
    stop();
}
END_TEST

static void *destroy_region(void *region) {
    rankd_region_destroy(region);
    return NULL;
}

/* One of the threads reads the socket, and the other waits for that one. */
START_TEST(closing_ends_the_waits_of_threads_that_are_destroying_buffers) {
    start();
    rankd_client *owner;
    rankd_connect_options patient = {.size = sizeof patient, .timeout_ms = 1000000000};
    ck_assert_ok(rankd_connect(daemon_process.address, &patient, &owner, &error));
    rankd_region *buffers[] = {resident_create(owner, 64), resident_create(owner, 64)};
    pause_daemon();
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, destroy_region, buffers[i]), 0);
    usleep(50000);
    rankd_close(owner);
    for (int i = 0; i < 2; i++)
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
    resume_and_stop();
}
END_TEST

void add_wait_tests(Suite *suite) {
    TCase *tests = test_case(suite, "waits");
    tcase_add_test(tests, a_timeout_ends_a_call_and_the_client_can_reconnect);
    tcase_add_test(tests, a_cancel_ends_a_wait);
    tcase_add_loop_test(tests, the_connections_timeout_ends_a_call_that_has_none, 0, 2);
    tcase_add_loop_test(tests, a_signal_ends_a_call_that_has_no_timeout, 0, 2);
    tcase_add_test(tests, a_discarded_request_writes_no_plain_memory);
    tcase_add_test(tests, a_fenced_sort_in_place_releases_its_stream_with_data_loss);
    tcase_add_test(tests, closing_frees_everything_while_a_forked_child_lives_on);
    tcase_add_test(tests, closing_ends_the_waits_of_threads_that_are_destroying_buffers);
}
