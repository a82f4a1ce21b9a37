/* librankd against the daemon: waiting, polling, cancelling, TLS, and clients that misbehave. */
#include "proto/wire/frame.h"
#include "tests/daemon/fixture.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* A top-1 whose answer is its own number, so that a reply that goes astray shows. */
typedef struct numbered {
    uint16_t keys[1000];
    int64_t index;
} numbered;

static rankd_request *submit_numbered(numbered *call, size_t number) {
    *call = (numbered){.index = -2};
    call->keys[number] = 1;
    rankd_topk_args args = {.size = sizeof args,
                            .shape = rankd_array(1000),
                            .dtype = RANKD_U16,
                            .k = 1,
                            .keys = call->keys,
                            .out_indices = &call->index};
    rankd_options options = {.size = sizeof options, .context = call};
    rankd_request *request;
    ck_assert_int_eq(rankd_topk_submit(client, &args, &options, &request, NULL), RANKD_OK);
    return request;
}

START_TEST(a_repeated_call_sends_what_its_arrays_hold_now) {
    numbered call;
    for (size_t number = 0; number < 3; number++) {
        ck_assert_ok(rankd_wait(submit_numbered(&call, number), NULL, &error));
        ck_assert_int_eq(call.index, number);
    }
}
END_TEST

START_TEST(an_event_loop_gets_every_reply_through_one_descriptor) {
    enum { COUNT = 1000 }; /* 2 MB: more than the socket holds */
    static numbered calls[COUNT];
    struct pollfd watched = {.fd = rankd_fd(client), .events = POLLIN};
    for (size_t i = 0; i < COUNT; i++)
        submit_numbered(&calls[i], i);
    for (size_t done = 0; done < COUNT;) {
        ck_assert_int_eq(poll(&watched, 1, -1), 1);
        for (rankd_request *request; (request = rankd_poll(client)); done++) {
            const numbered *call = rankd_request_context(request);
            ck_assert_ok(rankd_wait(request, NULL, &error));
            ck_assert_int_eq(call->index, call - calls);
        }
    }
    ck_assert_int_eq(poll(&watched, 1, 0), 0);
}
END_TEST

START_TEST(a_reply_read_by_a_blocking_call_still_wakes_the_event_loop) {
    numbered call;
    struct pollfd watched = {.fd = rankd_fd(client), .events = POLLIN};
    rankd_request *request = submit_numbered(&call, 7);
    while (!rankd_finished(request, 10))
        assert_serves(client);
    ck_assert_int_eq(poll(&watched, 1, 0), 1);
    ck_assert_ptr_eq(rankd_poll(client), request);
    ck_assert_ptr_null(rankd_poll(client));
    ck_assert_ok(rankd_wait(request, NULL, &error));
    ck_assert_int_eq(call.index, 7);
}
END_TEST

static void *call_many_times(void *first) {
    for (size_t i = 0; i < 200; i++) {
        numbered call;
        size_t number = (*(size_t *)first + i) % 1000;
        if (rankd_wait(submit_numbered(&call, number), NULL, NULL) || call.index != (int64_t)number)
            return first;
    }
    return NULL;
}

START_TEST(threads_share_a_client) {
    pthread_t threads[6];
    size_t firsts[6];
    for (size_t i = 0; i < 6; i++) {
        firsts[i] = i * 150;
        pthread_create(&threads[i], NULL, call_many_times, &firsts[i]);
    }
    for (size_t i = 0; i < 6; i++) {
        void *failed;
        pthread_join(threads[i], &failed);
        ck_assert_ptr_null(failed);
    }
}
END_TEST

/* More large sorts than an engine runs at once, so that the last must wait. */
enum { BACKLOG = 6 };

static void submit_backlog(big_sort *sorts, rankd_request **requests, uint64_t last_timeout_us) {
    for (size_t i = 0; i < BACKLOG; i++)
        sorts[i] = big_sort_create(client, 1 << 22);
    for (size_t i = 0; i < BACKLOG; i++) {
        rankd_options options = {.size = sizeof options,
                                 .timeout_us = i == BACKLOG - 1 ? last_timeout_us : 0};
        ck_assert_ok(rankd_sort_submit(client, &sorts[i].args, &options, &requests[i], &error));
    }
}

START_TEST(a_cancelled_request_ends_as_cancelled_or_with_the_right_answer) {
    big_sort sorts[BACKLOG];
    rankd_request *requests[BACKLOG];
    submit_backlog(sorts, requests, 0);
    for (size_t i = BACKLOG; i-- > 1;)
        rankd_cancel(requests[i]);
    for (size_t i = 0; i < BACKLOG; i++) {
        rankd_status status = rankd_wait(requests[i], NULL, &error);
        if (status == RANKD_OK)
            assert_sorted(&sorts[i].args);
        else
            ck_assert_msg(i > 0 && status == RANKD_CANCELLED, "%s", error.message);
        rankd_region_destroy(sorts[i].region);
    }
}
END_TEST

START_TEST(a_deadline_fails_its_own_request_alone) {
    big_sort sorts[BACKLOG];
    rankd_request *requests[BACKLOG];
    submit_backlog(sorts, requests, 1);
    ck_assert_fails(rankd_wait(requests[BACKLOG - 1], NULL, &error), RANKD_DEADLINE_EXCEEDED,
                    "1 us");
    for (size_t i = 0; i < BACKLOG - 1; i++)
        ck_assert_ok(rankd_wait(requests[i], NULL, &error));
    assert_sorted(&sorts[BACKLOG - 2].args);
    for (size_t i = 0; i < BACKLOG; i++)
        rankd_region_destroy(sorts[i].region);
}
END_TEST

START_TEST(garbage_gets_an_error_and_the_end_of_its_own_connection) {
    int fd = connect_raw();
    ck_assert_int_eq(write(fd, "GET /\r\n", 7), 7);
    char reply[512] = {0};
    ssize_t size = recv(fd, reply, sizeof reply - 1, MSG_WAITALL);
    rk_header header;
    memcpy(&header, reply, sizeof header);
    ck_assert_int_eq(size, sizeof header + header.body_bytes);
    ck_assert(header.id == 0 && header.status == RANKD_MALFORMED);
    ck_assert_contains(reply + sizeof header, "magic");
    close(fd);
}
END_TEST

START_TEST(a_client_that_stops_reading_is_no_longer_read) {
    int fd = connect_raw();
    rk_header info = {.magic = RK_FRAME_MAGIC, .id = 1, .method = 1};
    struct pollfd writable = {.fd = fd, .events = POLLOUT};
    size_t sent = 0;
    while (poll(&writable, 1, 300) == 1 && sent < 1000000)
        sent += send(fd, &info, sizeof info, MSG_DONTWAIT) > 0;
    ck_assert_uint_lt(sent, 1000000);
    assert_serves(client);
    close(fd);
}
END_TEST

START_TEST(bad_offsets_in_a_request_are_named) {
    const int64_t offsets[] = {0, 3, 2};
    uint8_t keys[3] = {0};
    rankd_sort_args args = {.size = sizeof args,
                            .shape = rankd_segments(offsets, 2, 3),
                            .dtype = RANKD_U8,
                            .keys = keys,
                            .out_keys = keys};
    ck_assert_fails(rankd_sort(client, &args, NULL, NULL, &error), RANKD_INVALID_ARGUMENT,
                    "offsets[2] is 2, after 3");
    rankd_options other = {.size = sizeof other,
                           .engine =
                               strcmp(engine_name, "cpu") ? RANKD_ENGINE_CPU : RANKD_ENGINE_CUDA};
    ck_assert_fails(rankd_sort(client, &args, &other, NULL, &error), RANKD_UNSUPPORTED, "--engine");
}
END_TEST

START_TEST(connecting_says_what_is_wrong_with_the_address) {
    rankd_client *made;
    ck_assert_fails(rankd_connect("/tmp/x", NULL, &made, &error), RANKD_INVALID_ARGUMENT,
                    "unix:PATH");
    char address[200] = "unix:";
    memset(address + 5, 'x', 150);
    ck_assert_fails(rankd_connect(address, NULL, &made, &error), RANKD_INVALID_ARGUMENT,
                    "150 bytes");
    snprintf(address, sizeof address, "%s.absent", daemon_process.address);
    ck_assert_fails(rankd_connect(address, NULL, &made, &error), RANKD_UNAVAILABLE, address);
    setenv("RANKD_ADDRESS", daemon_process.address, true);
    ck_assert_ok(rankd_connect(NULL, NULL, &made, &error));
    rankd_close(made);
}
END_TEST

START_TEST(a_refused_connection_has_the_daemons_words) {
    start_with((const char *[]){"--max-connections", "1", NULL});
    for (int i = 0; i < 50; i++) /* the refusal races with the greeting's request */
        ck_assert_fails(
            rankd_connect(daemon_process.address, NULL, &(rankd_client *){NULL}, &error),
            RANKD_BUSY, "max-connections limit of 1");
    stop();
}
END_TEST

static void start_with_tls(void) {
    char file[] = "/tmp/rankd-test-XXXXXX", command[300], address[32];
    close(mkstemp(file));
    snprintf(command, sizeof command,
             "openssl req -x509 -newkey ed25519 -noenc -subj /CN=rankd -keyout - "
             "-addext subjectAltName=IP:127.0.0.1 >%s 2>/dev/null",
             file);
    ck_assert_int_eq(system(command), 0);
    start_with((const char *[]){"--listen", "tls://127.0.0.1:0", "--tls-cert", file, "--tls-key",
                                file, "--tls-allow-anyone", NULL});
    rankd_close(client);
    ck_assert_int_eq(sscanf(strstr(daemon_process.log, "tls://"), "%31[^\n ]", address), 1);
    rankd_connect_options options = {.size = sizeof options, .tls_ca_file = file};
    ck_assert_ok(rankd_connect(address, &options, &client, &error));
    unlink(file);
}

START_TEST(tls_shares_no_memory) {
    rankd_region *region;
    uint32_t words[3] = {0};
    ck_assert_fails(rankd_region_create(client, 8, &region, &error), RANKD_UNSUPPORTED, "TLS");
    ck_assert_fails(rankd_region_import(client, 0, &region, &error), RANKD_UNSUPPORTED, "TLS");
    ck_assert_fails(rankd_region_create_cuda(client, 0, 8, &region, &error), RANKD_UNSUPPORTED,
                    "TLS");
    ck_assert_fails(rankd_region_import_cuda(client, 0, words, 8, &region, &error),
                    RANKD_UNSUPPORTED, "TLS");
    ck_assert_fails(rankd_cuda_share(client, words, &error), RANKD_UNSUPPORTED, "TLS");
    ck_assert_fails(rankd_fences_enable(client, &error), RANKD_UNSUPPORTED, "TLS");
    rankd_sort_args args = {.size = sizeof args,
                            .shape = rankd_array(3),
                            .dtype = RANKD_U32,
                            .keys = words,
                            .out_keys = words};
    rankd_options options = {.size = sizeof options, .fence = {words, words + 1, words + 2, 1, 1}};
    ck_assert_fails(rankd_sort(client, &args, &options, NULL, &error), RANKD_UNSUPPORTED, "TLS");
}
END_TEST

START_TEST(writing_to_a_dead_daemon_raises_no_signal) {
    static numbered calls[100];
    rankd_request *requests[100];
    kill(daemon_process.pid, SIGKILL);
    waitid(P_PID, (id_t)daemon_process.pid, &(siginfo_t){0}, WEXITED | WNOWAIT);
    for (size_t i = 0; i < 100; i++)
        requests[i] = submit_numbered(&calls[i], i);
    for (size_t i = 0; i < 100; i++)
        ck_assert_fails(rankd_wait(requests[i], NULL, &error), RANKD_UNAVAILABLE, "is lost");
    rankd_close(client);
    test_daemon_stop(&daemon_process);
}
END_TEST

void add_client_tests(Suite *suite) {
    TCase *tests = test_case(suite, "client");
    tcase_add_checked_fixture(tests, start, stop);
    tcase_add_test(tests, a_repeated_call_sends_what_its_arrays_hold_now);
    tcase_add_test(tests, an_event_loop_gets_every_reply_through_one_descriptor);
    tcase_add_test(tests, a_reply_read_by_a_blocking_call_still_wakes_the_event_loop);
    tcase_add_test(tests, threads_share_a_client);
    tcase_add_test(tests, a_cancelled_request_ends_as_cancelled_or_with_the_right_answer);
    tcase_add_test(tests, a_deadline_fails_its_own_request_alone);
    tcase_add_test(tests, garbage_gets_an_error_and_the_end_of_its_own_connection);
    tcase_add_test(tests, a_client_that_stops_reading_is_no_longer_read);
    tcase_add_test(tests, bad_offsets_in_a_request_are_named);
    tcase_add_test(tests, connecting_says_what_is_wrong_with_the_address);

    tests = test_case(suite, "tls");
    tcase_add_checked_fixture(tests, start_with_tls, stop);
    tcase_add_test(tests, an_event_loop_gets_every_reply_through_one_descriptor);
    tcase_add_test(tests, a_reply_read_by_a_blocking_call_still_wakes_the_event_loop);
    tcase_add_test(tests, threads_share_a_client);
    tcase_add_test(tests, tls_shares_no_memory);

    tests = test_case(suite, "tls loss");
    tcase_add_checked_fixture(tests, start_with_tls, NULL);
    tcase_add_test(tests, writing_to_a_dead_daemon_raises_no_signal);

    tcase_add_test(test_case(suite, "refusal"), a_refused_connection_has_the_daemons_words);
}
