/* librankd_kernels as a program links it: shared, beside the program's own CUDA runtime. */
#include "proto/base/size.h"
#include "tests/oracle/keygen.h"
#include "tests/oracle/oracle.h"
#include "tests/support/runner.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <rankd_kernels.h>
#include <string.h>

enum { ROWS = 4, LENGTH = 50257, K = 40, REPLAYS = 5 };

/* In pinned host memory. */
static struct {
    float keys[ROWS * LENGTH], sorted[ROWS * LENGTH], temperature[ROWS], top_p;
    int64_t top_k[ROWS], best[ROWS * K], tokens[ROWS];
    uint64_t seeds[ROWS], position;
} * pinned;

static rankd_gpu *gpu;
static rankd_error error;

#define ck_assert_works(call) ck_assert_msg((call) == RANKD_OK, "%s", error.message)

static rankd_sample_args sampling(void) {
    return (rankd_sample_args){.size = sizeof(rankd_sample_args),
                               .shape = rankd_rows(ROWS, LENGTH, 0),
                               .dtype = RANKD_F32,
                               .logits = pinned->keys,
                               .position = {&pinned->position, 0},
                               .out_tokens = pinned->tokens,
                               .out_seeds = pinned->seeds};
}

START_TEST(only_the_public_names_are_exported) {
    ck_assert_ptr_nonnull(dlsym(RTLD_DEFAULT, "rankd_sample_launch"));
    ck_assert_ptr_nonnull(dlsym(RTLD_DEFAULT, "rankd_verify_launch"));
    ck_assert_ptr_nonnull(dlsym(RTLD_DEFAULT, "rankd_row_status_name"));
    ck_assert_ptr_null(dlsym(RTLD_DEFAULT, "rk_cuda_launch"));
    ck_assert_ptr_null(dlsym(RTLD_DEFAULT, "cudaLaunchKernelExC"));
}
END_TEST

START_TEST(a_graph_replays_every_operation_on_new_inputs) {
    rankd_sample_args sample = sampling();
    sample.temperature = (rankd_f32s){pinned->temperature, 1};
    sample.top_k = (rankd_i64s){pinned->top_k, 1};
    sample.top_p = (rankd_f32s){&pinned->top_p, 0};
    rankd_sort_args sort = {.size = sizeof sort,
                            .shape = sample.shape,
                            .dtype = RANKD_F32,
                            .keys = pinned->keys,
                            .out_keys = pinned->sorted};
    rankd_topk_args topk = {.size = sizeof topk,
                            .shape = sample.shape,
                            .dtype = RANKD_F32,
                            .k = K,
                            .keys = pinned->keys,
                            .out_indices = pinned->best};
    rankd_plan plans[3];
    ck_assert_works(rankd_sort_plan(gpu, &sort, &plans[0], &error));
    ck_assert_works(rankd_topk_plan(gpu, &topk, &plans[1], &error));
    ck_assert_works(rankd_sample_plan(gpu, &sample, &plans[2], &error));
    void *scratch = NULL;
    ck_assert(!cudaMalloc(&scratch, plans[0].scratch_bytes + plans[1].scratch_bytes +
                                        plans[2].scratch_bytes));

    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    ck_assert(!cudaStreamCreate(&stream));
    ck_assert(!cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    ck_assert_works(rankd_sort_launch(&plans[0], &sort, scratch, stream, &error));
    ck_assert_works(rankd_topk_launch(&plans[1], &topk, scratch, stream, &error));
    ck_assert_works(rankd_sample_launch(&plans[2], &sample, scratch, stream, &error));
    ck_assert(!cudaStreamEndCapture(stream, &graph));
    ck_assert(!cudaGraphInstantiate(&replay, graph, 0));

    for (int step = 0; step < REPLAYS; step++) {
        keygen_fill(pinned->keys, RANKD_F32, (uint64_t)ROWS * LENGTH, KEYGEN_NORMAL,
                    test_seed() + step);
        pinned->position = (uint64_t)step;
        pinned->top_p = step % 2 ? 0.9F : 1;
        for (int row = 0; row < ROWS; row++) {
            pinned->temperature[row] = (float)((row + step) % 3);
            pinned->top_k[row] = (row + step) % 2 ? K : 0;
        }
        ck_assert(!cudaGraphLaunch(replay, stream) && !cudaStreamSynchronize(stream));
        ck_assert_msg(oracle_judge_sort(&sort, &error), "%s", error.message);
        ck_assert_msg(oracle_judge_topk(&topk, &error), "%s", error.message);
        ck_assert_msg(oracle_judge_sample(&sample, &error), "%s", error.message);
    }
    ck_assert(!cudaGraphExecDestroy(replay) && !cudaGraphDestroy(graph));
    ck_assert(!cudaStreamDestroy(stream) && !cudaFree(scratch));
}
END_TEST

static uint64_t first_seed(uint64_t entropy) {
    rankd_sample_args sample = sampling();
    sample.entropy = entropy;
    rankd_plan plan;
    ck_assert_works(rankd_sample_plan(gpu, &sample, &plan, &error));
    ck_assert_works(rankd_sample_launch(&plan, &sample, NULL, NULL, &error));
    ck_assert(!cudaDeviceSynchronize());
    return pinned->seeds[0];
}

START_TEST(each_launch_has_fresh_seeds_unless_it_is_given_entropy) {
    uint64_t fresh = first_seed(0), given = first_seed(7);
    ck_assert_uint_ne(first_seed(0), fresh);
    ck_assert_uint_eq(first_seed(7), given);
}
END_TEST

enum { MANY = 200 };

/* In pinned host memory. */
static struct {
    float logits[MANY * LENGTH];
    int64_t top_k, tokens[MANY];
    uint64_t seeds[MANY];
} * batch;

static rankd_sample_args large_batch(int64_t top_k) {
    keygen_fill(batch->logits, RANKD_F32, RK_COUNT(batch->logits), KEYGEN_NORMAL, test_seed());
    batch->top_k = top_k;
    return (rankd_sample_args){.size = sizeof(rankd_sample_args),
                               .shape = rankd_rows(MANY, LENGTH, 0),
                               .dtype = RANKD_F32,
                               .logits = batch->logits,
                               .top_k = {&batch->top_k, 0},
                               .out_tokens = batch->tokens,
                               .out_seeds = batch->seeds};
}

static void judge_batch(const rankd_sample_args *sample) {
    ck_assert(!cudaDeviceSynchronize());
    ck_assert_msg(oracle_judge_sample(sample, &error), "%s", error.message);
    memset(batch->tokens, 0xff, sizeof batch->tokens);
}

START_TEST(a_large_batch_is_sampled_even_without_its_scratch) {
    const rankd_sample_args sample = large_batch(K);
    rankd_plan plan;
    ck_assert_works(rankd_sample_plan(gpu, &sample, &plan, &error));
    ck_assert_uint_gt(plan.scratch_bytes, 0);
    ck_assert_works(rankd_sample_launch(&plan, &sample, NULL, NULL, &error));
    judge_batch(&sample);
}
END_TEST

/* Launches a batch with one top_k, and then captures a launch and replays it with the other.
 * Streaming takes two kernels, and tiles one. */
START_TEST(a_launch_follows_the_last_and_is_right_when_that_misleads_it) {
    const bool streams = _i % 2;
    const rankd_sample_args sample = large_batch(streams ? K : 0);
    rankd_gpu *own = NULL;
    rankd_plan plan;
    ck_assert_works(rankd_gpu_open(0, &own, &error));
    ck_assert_works(rankd_sample_plan(own, &sample, &plan, &error));
    rankd_gpu_close(own); /* the plan and the graph outlive it */
    void *scratch = NULL;
    ck_assert(!cudaMalloc(&scratch, plan.scratch_bytes));
    ck_assert_works(rankd_sample_launch(&plan, &sample, scratch, NULL, &error));
    judge_batch(&sample);

    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t replay;
    size_t kernels = 0;
    ck_assert(!cudaStreamCreate(&stream));
    ck_assert(!cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    ck_assert_works(rankd_sample_launch(&plan, &sample, scratch, stream, &error));
    ck_assert(!cudaStreamEndCapture(stream, &graph));
    ck_assert(!cudaGraphGetNodes(graph, NULL, &kernels) &&
              !cudaGraphInstantiate(&replay, graph, 0));
    ck_assert_uint_eq(kernels, 1 + streams);

    batch->top_k = streams ? 0 : K;
    ck_assert(!cudaGraphLaunch(replay, stream));
    judge_batch(&sample);
    ck_assert(!cudaGraphExecDestroy(replay) && !cudaGraphDestroy(graph));
    ck_assert(!cudaStreamDestroy(stream) && !cudaFree(scratch));
}
END_TEST

int main(void) {
    int devices = 0;
    bool have_gpu = !cudaGetDeviceCount(&devices) && devices;
    Suite *suite = suite_create("librankd_kernels");
    TCase *tests = test_case(suite, "library");
    tcase_add_test(tests, only_the_public_names_are_exported);
    if (have_gpu) {
        if (rankd_gpu_open(0, &gpu, NULL) || cudaMallocHost((void **)&pinned, sizeof *pinned) ||
            cudaMallocHost((void **)&batch, sizeof *batch))
            return 1;
        tcase_add_test(tests, a_graph_replays_every_operation_on_new_inputs);
        tcase_add_test(tests, each_launch_has_fresh_seeds_unless_it_is_given_entropy);
        tcase_add_test(tests, a_large_batch_is_sampled_even_without_its_scratch);
        tcase_add_loop_test(tests, a_launch_follows_the_last_and_is_right_when_that_misleads_it, 0,
                            3);
    }
    int status = test_run(suite, CK_NOFORK);
    rankd_gpu_close(gpu);
    return status || have_gpu ? status : test_skip("there is no GPU");
}
