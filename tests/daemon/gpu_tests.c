/* GPU memory and fences on a real stream. Each test is a process of its own, which starts CUDA
 * after it has started the daemon. */
#include "proto/base/size.h"
#include "tests/daemon/fixture.h"
#include "tests/oracle/keygen.h"
#include "tests/oracle/oracle.h"

#include <cuda_runtime_api.h>
#include <grp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define ck_assert_cuda(call) ck_assert_int_eq((call), cudaSuccess)

static void copy(void *to, const void *from, size_t bytes) {
    ck_assert_cuda(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
    ck_assert_cuda(cudaDeviceSynchronize());
}

static char *allocate_shared(size_t bytes) {
    void *data;
    ck_assert_cuda(cudaMalloc(&data, bytes));
    ck_assert_ok(rankd_cuda_share(client, data, &error));
    return data;
}

static rankd_status try_top_one(const void *keys, int64_t *index) {
    rankd_topk_args args = {.size = sizeof args,
                            .shape = rankd_array(3),
                            .dtype = RANKD_F32,
                            .k = 1,
                            .keys = keys,
                            .out_indices = index};
    return rankd_topk(client, &args, NULL, NULL, &error);
}

static void assert_finds_best(void *keys, int64_t best) {
    float host[3] = {0};
    int64_t index = -1;
    host[best] = 1;
    copy(keys, host, sizeof host);
    ck_assert_ok(try_top_one(keys, &index));
    ck_assert_int_eq(index, best);
}

/* Every operation, with `count` keys and all its arrays at `gpu`, against a mirror on the host. */
static void check_operations(char *gpu, size_t count) {
    enum { ROWS = 4, K = 20 };
    size_t keys_at = 64, out_at = keys_at + count * sizeof(float), bytes = 2 * out_at;
    char *host = calloc(1, bytes);
    int64_t length = (int64_t)count / ROWS;
    memcpy(host, (int64_t[]){0, 5, 5, length, ROWS * length, 7}, 6 * sizeof(int64_t));
    keygen_fill(host + keys_at, RANKD_F32, count, KEYGEN_NORMAL, test_seed());
    copy(gpu, host, bytes);

    const float top_p = 0.9F;
    rankd_sort_args sort[2];
    rankd_topk_args topk[2];
    rankd_sample_args sample[2];
    for (size_t side = 0; side < 2; side++) {
        char *base = side ? host : gpu;
        sort[side] = (rankd_sort_args){.size = sizeof *sort,
                                       .shape = rankd_segments((int64_t *)base, ROWS, count),
                                       .dtype = RANKD_F32,
                                       .keys = base + keys_at,
                                       .out_keys = base + out_at};
        topk[side] = (rankd_topk_args){.size = sizeof *topk,
                                       .shape = rankd_rows(ROWS, count / ROWS, 0),
                                       .dtype = RANKD_F32,
                                       .k = K,
                                       .keys = base + keys_at,
                                       .out_indices = base + out_at};
        sample[side] = (rankd_sample_args){.size = sizeof *sample,
                                           .shape = topk[side].shape,
                                           .dtype = RANKD_F32,
                                           .logits = base + keys_at,
                                           .top_p = {&top_p, 0},
                                           .seed = {(uint64_t *)base + 2, 1},
                                           .out_tokens = base + out_at};
    }
    ck_assert_ok(rankd_sort(client, sort, NULL, NULL, &error));
    copy(host, gpu, bytes);
    ck_assert_msg(oracle_judge_sort(&sort[1], &error), "%s", error.message);
    ck_assert_ok(rankd_topk(client, topk, NULL, NULL, &error));
    copy(host, gpu, bytes);
    ck_assert_msg(oracle_judge_topk(&topk[1], &error), "%s", error.message);
    ck_assert_ok(rankd_sample(client, sample, NULL, NULL, &error));
    copy(host, gpu, bytes);
    ck_assert_msg(oracle_judge_sample(&sample[1], &error), "%s", error.message);

    sort[0].shape = sort[1].shape = rankd_array(count);
    sort[0].out_keys = (void *)sort[0].keys;
    ck_assert_ok(rankd_sort(client, sort, NULL, NULL, &error));
    copy(host + out_at, gpu + keys_at, count * sizeof(float));
    ck_assert_msg(oracle_judge_sort(&sort[1], &error), "%s", error.message);
    free(host);
}

START_TEST(every_operation_works_in_both_kinds_of_gpu_memory) {
    start();
    char *by_handle = allocate_shared(RK_MIB(40));
    rankd_region *own, *lent;
    ck_assert_ok(rankd_region_create_cuda(client, 0, RK_MIB(39), &own, &error));
    for (size_t count = 4096; count <= RK_MIB(4); count *= 1024) {
        check_operations(by_handle + 4096, count);
        check_operations(rankd_region_data(own), count);
    }

    rankd_client *owner = client;
    client = connect_client();
    ck_assert_fails(rankd_region_import_cuda(client, rankd_region_fd(own), rankd_region_data(own),
                                             2 * rankd_region_size(own), &lent, &error),
                    RANKD_INVALID_ARGUMENT, "exact size");
    ck_assert_fails(rankd_region_import_cuda(client, daemon_process.log_fd, rankd_region_data(own),
                                             rankd_region_size(own), &lent, &error),
                    RANKD_INVALID_ARGUMENT, "importing");
    ck_assert_ok(rankd_region_import_cuda(client, rankd_region_fd(own), rankd_region_data(own),
                                          rankd_region_size(own), &lent, &error));
    assert_finds_best(rankd_region_data(lent), 2);
    ck_assert_ok(rankd_cuda_share(client, by_handle, &error));
    rankd_close(owner);
    assert_finds_best(by_handle, 1);
    rankd_region_destroy(lent);
    rankd_region_destroy(own);
    stop();
}
END_TEST

START_TEST(an_address_that_is_freed_and_used_again_is_never_taken_for_the_old) {
    start_with((const char *[]){"--max-regions", "2", NULL});
    int64_t index;
    for (int64_t round = 0; round < 12; round++) {
        void *keys;
        ck_assert_cuda(cudaMalloc(&keys, round % 2 ? RK_MIB(4) : 256));
        if (round)
            ck_assert_fails(try_top_one(keys, &index), RANKD_INVALID_ARGUMENT, "not shared");
        ck_assert_ok(rankd_cuda_share(client, keys, &error));
        ck_assert_ok(rankd_cuda_share(client, (char *)keys + 100, &error));
        assert_finds_best(keys, round % 3);
        if (round < 4)
            rankd_cuda_unshare(client, keys);
        ck_assert_cuda(cudaFree(keys));
    }

    char *first = allocate_shared(256), *second = allocate_shared(256);
    assert_finds_best(second, 2);
    assert_finds_best(first, 1);
    ck_assert_fails(try_top_one(first, (int64_t *)first + 1), RANKD_INVALID_ARGUMENT, "overlaps");
    ck_assert_fails(rankd_cuda_share(client, &index, &error), RANKD_INVALID_ARGUMENT, "not in GPU");
    void *pooled;
    ck_assert_cuda(cudaMallocAsync(&pooled, 256, NULL));
    ck_assert_fails(rankd_cuda_share(client, pooled, &error), RANKD_UNSUPPORTED, "cannot export");
    stop();
}
END_TEST

enum { STEPS = 40, VOCABULARY = 1000 };

typedef struct decoding {
    uint32_t ready, done[STEPS], status[STEPS];
    float logits[STEPS][VOCABULARY];
    int64_t tokens[STEPS];
} decoding;

/* One buffer serves every step, so a token is right only if the fences order the two processes. */
static rankd_request *queue_step(decoding *host, char *gpu, uint32_t step, cudaStream_t stream) {
    static const float greedy = 0;
    rankd_sample_args args = {.size = sizeof args,
                              .shape = rankd_array(VOCABULARY),
                              .dtype = RANKD_F32,
                              .logits = gpu + 256,
                              .temperature = {&greedy, 0},
                              .out_tokens = gpu};
    rankd_options options = {
        .size = sizeof options,
        .fence = {&host->ready, &host->done[step], &host->status[step], step + 1, 1}};
    rankd_request *request;
    host->logits[step][(size_t)step * 7] = 1;
    ck_assert_ok(rankd_sample_submit(client, &args, &options, &request, &error));
    ck_assert_cuda(cudaMemcpyAsync(gpu + 256, host->logits[step], sizeof host->logits[step],
                                   cudaMemcpyDefault, stream));
    ck_assert_ok(rankd_fence_enqueue(&options.fence, stream, &error));
    ck_assert_cuda(
        cudaMemcpyAsync(&host->tokens[step], gpu, sizeof(int64_t), cudaMemcpyDefault, stream));
    return request;
}

START_TEST(a_stream_runs_through_its_fences_and_outlives_the_daemon) {
    start();
    char *gpu = allocate_shared(RK_MIB(1));
    cudaStream_t stream;
    rankd_region *region;
    ck_assert_cuda(cudaStreamCreate(&stream));
    ck_assert_ok(rankd_region_create(client, sizeof(decoding), &region, &error));
    decoding *host = rankd_region_data(region);
    ck_assert_fails(
        rankd_fence_enqueue(&(rankd_fence){&host->ready, host->done, host->status, 1, 1}, stream,
                            &error),
        RANKD_INVALID_ARGUMENT, "must be pinned");
    ck_assert_ok(rankd_region_pin(region, &error));
    ck_assert_ok(rankd_fences_enable(client, &error));
    for (uint32_t step = 0; step < STEPS - 1; step++)
        queue_step(host, gpu, step, stream);
    ck_assert_cuda(cudaStreamSynchronize(stream));
    for (int64_t step = 0; step < STEPS - 1; step++)
        ck_assert(host->status[step] == RANKD_OK && host->tokens[step] == step * 7);

    pause_daemon();
    queue_step(host, gpu, STEPS - 1, stream);
    kill(daemon_process.pid, SIGKILL);
    ck_assert_cuda(cudaStreamSynchronize(stream));
    ck_assert_uint_eq(host->status[STEPS - 1], RANKD_UNAVAILABLE);
    test_daemon_stop(&daemon_process);
    rankd_close(client);
    rankd_region_destroy(region);
}
END_TEST

/* Leaves a fence waiting and sorts running in its GPU memory. */
static void work_and_die(void) {
    client = connect_client();
    char *gpu = allocate_shared(RK_GIB(1));
    rankd_region *region;
    ck_assert_ok(rankd_region_create(client, sizeof(decoding), &region, &error));
    ck_assert_ok(rankd_region_pin(region, &error));
    ck_assert_ok(rankd_fences_enable(client, &error));
    decoding *host = rankd_region_data(region);
    rankd_sort_args args = {.size = sizeof args,
                            .shape = rankd_array(RK_MIB(256)),
                            .dtype = RANKD_U32,
                            .keys = gpu,
                            .out_keys = gpu};
    rankd_options fenced = {.size = sizeof fenced,
                            .fence = {&host->ready, host->done, host->status, 1, 1}};
    rankd_request *request;
    for (int i = 0; i < 100; i++)
        ck_assert_ok(rankd_sort_submit(client, &args, i ? NULL : &fenced, &request, &error));
    assert_serves(client);
    usleep(100000);
    raise(SIGKILL);
}

START_TEST(a_client_that_dies_with_gpu_memory_in_use_harms_nobody) {
    start();
    pid_t child = fork();
    if (!child)
        work_and_die();
    int status;
    waitpid(child, &status, 0);
    ck_assert(WIFSIGNALED(status));
    await_mapping_count(0);
    stop();
}
END_TEST

START_TEST(reconnecting_shares_gpu_memory_again) {
    start();
    rankd_region *region;
    char *kept = allocate_shared(RK_MIB(4)), *freed = allocate_shared(RK_MIB(4));
    ck_assert_ok(rankd_region_create_cuda(client, 0, 1, &region, &error));
    test_daemon killed = daemon_process;
    kill(killed.pid, SIGKILL);
    waitpid(killed.pid, NULL, 0);
    ck_assert_cuda(cudaFree(freed));
    ck_assert(test_daemon_start(
        &daemon_process, (const char *[]){"--engine", "cuda", "--listen", killed.address, NULL}));
    ck_assert_ok(rankd_reconnect(client, &error));
    assert_finds_best(kept, 1);
    assert_finds_best(rankd_region_data(region), 2);
    rankd_region_destroy(region);
    stop();
    ck_assert_int_eq(rmdir(killed.folder), 0);
}
END_TEST

START_TEST(another_user_can_share_gpu_memory) {
    enum { NOBODY = 65534 };
    start_with((const char *[]){"--socket-mode", "0666", NULL});
    ck_assert_int_eq(chmod(daemon_process.folder, 0755), 0);
    pid_t child = fork();
    if (!child) {
        ck_assert(!setgroups(0, NULL) && !setgid(NOBODY) && !setuid(NOBODY));
        client = connect_client();
        rankd_region *region;
        assert_finds_best(allocate_shared(RK_MIB(4)), 1);
        ck_assert_ok(rankd_region_create_cuda(client, 0, 1, &region, &error));
        assert_finds_best(rankd_region_data(region), 2);
        _exit(EXIT_SUCCESS);
    }
    int status;
    waitpid(child, &status, 0);
    ck_assert_int_eq(status, 0);
    stop();
}
END_TEST

START_TEST(the_default_budget_follows_a_model_that_fills_the_gpu) {
    start();
    size_t free_bytes, total_bytes;
    void *model;
    ck_assert_cuda(cudaMemGetInfo(&free_bytes, &total_bytes));
    ck_assert_cuda(cudaMalloc(&model, free_bytes - RK_GIB(1)));
    big_sort sort = big_sort_create(client, RK_MIB(64));
    sort.args.shape = rankd_rows(64, RK_MIB(1), 0);
    ck_assert_ok(rankd_sort(client, &sort.args, NULL, NULL, &error));
    ck_assert_cuda(cudaMemGetInfo(&free_bytes, &total_bytes));
    ck_assert_uint_gt(free_bytes, RK_MIB(400));
    size_t last_row = (size_t)63 * RK_MIB(1) * sizeof(uint32_t);
    sort.args.shape = rankd_array(RK_MIB(1));
    sort.args.keys = (const char *)sort.args.keys + last_row;
    sort.args.out_keys = (char *)sort.args.out_keys + last_row;
    assert_sorted(&sort.args);
    rankd_region_destroy(sort.region);
    stop();
}
END_TEST

void add_gpu_tests(Suite *suite) {
    TCase *gpu = test_case(suite, "gpu");
    tcase_add_test(gpu, every_operation_works_in_both_kinds_of_gpu_memory);
    tcase_add_test(gpu, an_address_that_is_freed_and_used_again_is_never_taken_for_the_old);
    tcase_add_test(gpu, a_stream_runs_through_its_fences_and_outlives_the_daemon);
    tcase_add_test(gpu, a_client_that_dies_with_gpu_memory_in_use_harms_nobody);
    tcase_add_test(gpu, reconnecting_shares_gpu_memory_again);
    if (!geteuid() && !getenv("CUDA_MPS_PIPE_DIRECTORY")) /* MPS serves one user at a time */
        tcase_add_test(gpu, another_user_can_share_gpu_memory);
    tcase_add_test(test_case(suite, "full"), the_default_budget_follows_a_model_that_fills_the_gpu);
}
