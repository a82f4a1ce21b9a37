/* rankd_reconnect(), with daemons that die and start again on one path. Usage: test_reconnect
 * cpu|cuda */
#include "tests/daemon/fixture.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#if RK_HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

enum { KEYS = 1000, THREADS = 4 };

static test_daemon first; /* whose address the client has */

static void set_up(void) {
    start();
    first = daemon_process;
}

static void tear_down(void) {
    stop();
    rmdir(first.folder);
}

static void kill_daemon(void) {
    kill(daemon_process.pid, SIGKILL);
    waitpid(daemon_process.pid, NULL, 0);
    close(daemon_process.log_fd);
    unlink(daemon_process.address + strlen("unix:"));
    rmdir(daemon_process.folder);
}

static void start_again(const char *flag) {
    const char *flags[] = {"--engine", engine_name, "--listen", first.address, flag, NULL};
    ck_assert_msg(test_daemon_start(&daemon_process, flags), "%s", daemon_process.log);
}

static void restart(void) {
    kill_daemon();
    start_again(NULL);
}

static uint64_t daemons_regions(void) {
    rankd_stats *stats;
    ck_assert_ok(rankd_stats_fetch(client, &stats, &error));
    uint64_t regions = stats->regions;
    rankd_stats_free(stats);
    return regions;
}

static void assert_sorts(const big_sort *sort) {
    memset(sort->args.out_keys, 0, sort->args.shape.length * sizeof(uint32_t));
    ck_assert_ok(rankd_sort(client, &sort->args, NULL, NULL, &error));
    assert_sorted(&sort->args);
}

static rankd_request *submit_fenced(const rankd_sort_args *args, rankd_fence fence) {
    rankd_request *request;
    rankd_options options = {.size = sizeof options, .fence = fence};
    ck_assert_ok(rankd_sort_submit(client, args, &options, &request, &error));
    return request;
}

START_TEST(every_live_region_is_registered_again) {
    big_sort sorts[4];
    for (size_t i = 0; i < 4; i++)
        sorts[i] = big_sort_create(client, KEYS * (i + 1));
    rankd_region_destroy(sorts[0].region); /* so the others get different ids */
    restart();
    ck_assert_fails(rankd_sort(client, &sorts[1].args, NULL, NULL, &error), RANKD_UNAVAILABLE,
                    "is lost");
    rankd_region_destroy(sorts[1].region);
    ck_assert_ok(rankd_reconnect(client, &error));
    ck_assert_uint_eq(daemons_regions(), 2);
    assert_sorts(&sorts[2]);
    rankd_region_destroy(sorts[2].region);
    assert_sorts(&sorts[3]);
    rankd_region_destroy(sorts[3].region);
    await_mapping_count(0);
}
END_TEST

START_TEST(a_healthy_connection_and_its_requests_are_left_alone) {
    big_sort sort = big_sort_create(client, KEYS), room = big_sort_create(client, 2);
    uint32_t *words = memset(rankd_region_data(room.region), 0, 3 * sizeof *words);
    ck_assert_ok(rankd_fences_enable(client, &error));
    rankd_request *request =
        submit_fenced(&sort.args, (rankd_fence){words, words + 1, words + 2, 1, 1});
    ck_assert_ok(rankd_reconnect(client, &error));
    __atomic_store_n(words, 1, __ATOMIC_RELEASE);
    ck_assert_ok(rankd_wait(request, NULL, &error));
    assert_sorted(&sort.args);
    rankd_region_destroy(sort.region);
    rankd_region_destroy(room.region);
}
END_TEST

START_TEST(fences_and_the_descriptor_outlive_the_daemon) {
    big_sort sort = big_sort_create(client, KEYS), room = big_sort_create(client, 2);
    uint32_t *words = memset(rankd_region_data(room.region), 0, 3 * sizeof *words);
    struct pollfd watched = {.fd = rankd_fd(client), .events = POLLIN};
    ck_assert_ok(rankd_fences_enable(client, &error));
    for (uint32_t count = 1; count <= 4; count++) {
        rankd_status expected = count % 2 ? RANKD_UNAVAILABLE : RANKD_OK;
        rankd_request *request =
            submit_fenced(&sort.args, (rankd_fence){words, words + 1, words + 2, count, count});
        if (expected) {
            restart();
            ck_assert_ok(rankd_reconnect(client, &error));
        }
        __atomic_store_n(words, count, __ATOMIC_RELEASE);
        do
            ck_assert_int_eq(poll(&watched, 1, -1), 1);
        while (rankd_poll(client) != request);
        ck_assert_int_eq(rankd_wait(request, NULL, &error), expected);
        ck_assert(words[1] == count && words[2] == expected);
        ck_assert_int_eq(poll(&watched, 1, 0), 0);
    }
    assert_sorted(&sort.args);
    rankd_region_destroy(sort.region);
    rankd_region_destroy(room.region);
}
END_TEST

START_TEST(a_failure_names_its_cause_and_can_be_mended) {
    rankd_close(client);
    rankd_connect_options options = {.size = sizeof options, .timeout_ms = 500};
    ck_assert_ok(rankd_connect(first.address, &options, &client, &error));
    big_sort kept = big_sort_create(client, KEYS), extra = big_sort_create(client, KEYS);
    kill_daemon();
    ck_assert_fails(rankd_reconnect(client, &error), RANKD_UNAVAILABLE, first.address);
    start_again("--max-regions=1");
    ck_assert_fails(rankd_reconnect(client, &error), RANKD_TOO_LARGE, "max-regions");
    ck_assert_int_eq(rankd_sort(client, &kept.args, NULL, NULL, NULL), RANKD_UNAVAILABLE);
    rankd_region_destroy(extra.region);
    ck_assert_ok(rankd_reconnect(client, &error));
    assert_sorts(&kept);
    rankd_region_destroy(kept.region);
}
END_TEST

START_TEST(a_daemon_that_is_stopping_is_left_for_its_successor) {
    big_sort sort = big_sort_create(client, KEYS), room = big_sort_create(client, 2);
    uint32_t *words = memset(rankd_region_data(room.region), 0, 3 * sizeof *words);
    ck_assert_ok(rankd_fences_enable(client, &error));
    rankd_request *waiting =
        submit_fenced(&sort.args, (rankd_fence){words, words + 1, words + 2, 1, 1});
    assert_serves(client);
    kill(first.pid, SIGTERM);
    while (!rankd_sort(client, &sort.args, NULL, NULL, &error))
        continue;
    ck_assert_int_eq(error.status, RANKD_UNAVAILABLE);
    start_again(NULL);
    ck_assert_ok(rankd_reconnect(client, &error));
    ck_assert_int_ne(rankd_wait(waiting, NULL, NULL), RANKD_OK);
    ck_assert_int_eq(waitpid(first.pid, NULL, 0), first.pid);
    assert_sorts(&sort);
    rankd_region_destroy(sort.region);
    rankd_region_destroy(room.region);
}
END_TEST

static atomic_bool stopping;
static atomic_uint answers[THREADS];

/* An id that outlived its connection would name another thread's region, with another answer. */
static rankd_status find_own_key(rankd_region **region, size_t self, rankd_error *why) {
    rankd_status status = *region ? RANKD_OK : rankd_region_create(client, 64, region, why);
    if (status)
        return status;
    uint8_t *keys = rankd_region_data(*region);
    int64_t index = -1;
    keys[self] = 1;
    rankd_topk_args args = {.size = sizeof args,
                            .shape = rankd_array(64),
                            .dtype = RANKD_U8,
                            .k = 1,
                            .keys = keys,
                            .out_indices = &index};
    status = rankd_topk(client, &args, NULL, NULL, why);
    if (!status && index != (int64_t)self)
        ck_abort_msg("thread %zu got the answer of %d", self, (int)index);
    return status;
}

static void *work(void *counter) {
    size_t self = (size_t)((atomic_uint *)counter - answers);
    rankd_region *region = NULL;
    rankd_error why;
    while (!stopping) {
        rankd_status status = find_own_key(&region, self, &why);
        if (status && (status != RANKD_UNAVAILABLE || rankd_reconnect(client, &why)))
            ck_abort_msg("%s", why.message);
        if (!status && ++answers[self] % 3 == 0) {
            rankd_region_destroy(region);
            region = NULL;
        }
    }
    rankd_region_destroy(region);
    return NULL;
}

START_TEST(threads_race_to_reconnect_while_regions_come_and_go) {
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, &answers[i]);
    for (int round = strcmp(engine_name, "cpu") ? 2 : 10; round; round--) {
        restart();
        for (size_t i = 0; i < THREADS; i++)
            for (unsigned enough = answers[i] + 5; answers[i] < enough;)
                usleep(500);
    }
    stopping = true;
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    await_mapping_count(0);
}
END_TEST

#if RK_HAVE_CUDA
#define ck_assert_cuda(call) ck_assert_int_eq((call), cudaSuccess)

START_TEST(gpu_memory_and_pins_outlive_the_daemon) {
    const size_t bytes = KEYS * sizeof(uint32_t);
    big_sort host = big_sort_create(client, KEYS), room = big_sort_create(client, 2);
    uint32_t *words = memset(rankd_region_data(room.region), 0, 3 * sizeof *words);
    void *allocated, *freed;
    rankd_region *virtual_memory;
    cudaStream_t stream;
    ck_assert_cuda(cudaStreamCreate(&stream));
    ck_assert_cuda(cudaMalloc(&allocated, 4 << 20));
    ck_assert_cuda(cudaMalloc(&freed, 4 << 20));
    ck_assert_ok(rankd_cuda_share(client, allocated, &error));
    ck_assert_ok(rankd_cuda_share(client, freed, &error));
    ck_assert_ok(rankd_region_create_cuda(client, 0, bytes, &virtual_memory, &error));
    ck_assert_ok(rankd_region_pin(room.region, &error));
    ck_assert_ok(rankd_fences_enable(client, &error));
    ck_assert_cuda(cudaMemcpy(allocated, host.args.keys, bytes, cudaMemcpyDefault));
    ck_assert_cuda(cudaDeviceSynchronize());

    restart();
    ck_assert_cuda(cudaFree(freed));
    ck_assert_ok(rankd_reconnect(client, &error));
    ck_assert_uint_eq(daemons_regions(), 4);
    rankd_sort_args args = host.args;
    args.keys = allocated;
    args.out_keys = rankd_region_data(virtual_memory);
    rankd_fence fence = {words, words + 1, words + 2, 1, 1};
    rankd_request *request = submit_fenced(&args, fence);
    ck_assert_ok(rankd_fence_enqueue(&fence, stream, &error));
    ck_assert_cuda(cudaStreamSynchronize(stream));
    ck_assert_ok(rankd_wait(request, NULL, &error));
    ck_assert_cuda(cudaMemcpy(host.args.out_keys, args.out_keys, bytes, cudaMemcpyDefault));
    assert_sorted(&host.args);

    rankd_cuda_unshare(client, allocated);
    ck_assert_cuda(cudaFree(allocated));
    rankd_region_destroy(virtual_memory);
    rankd_region_destroy(host.region);
    rankd_region_destroy(room.region);
}
END_TEST
#endif

void add_tests(Suite *suite) {
    TCase *tests = test_case(suite, "reconnect");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, every_live_region_is_registered_again);
    tcase_add_test(tests, a_healthy_connection_and_its_requests_are_left_alone);
    tcase_add_test(tests, fences_and_the_descriptor_outlive_the_daemon);
    tcase_add_test(tests, a_failure_names_its_cause_and_can_be_mended);
    tcase_add_test(tests, a_daemon_that_is_stopping_is_left_for_its_successor);
    tcase_add_test(tests, threads_race_to_reconnect_while_regions_come_and_go);
#if RK_HAVE_CUDA
    if (strcmp(engine_name, "cuda") == 0)
        tcase_add_test(tests, gpu_memory_and_pins_outlive_the_daemon);
#endif
}
