/* Planning the GPU kernels, for GPUs that are only described. */
#include "kernels/cuda/cuda_kernels.h"
#include "kernels/cuda/sample/plan.h"
#include "proto/base/size.h"
#include "tests/support/runner.h"

#include <string.h>

static uint8_t marks[RK_CUDA_MARK_BYTES];
static const rankd_gpu h100 = {90, 132, 227 << 10, true, marks};
static const rankd_gpu a100 = {80, 108, 163 << 10, false, NULL};

static int64_t somewhere; /* planning reads no array */

static rankd_topk_args topk(uint64_t rows, uint64_t length, uint64_t k) {
    return (rankd_topk_args){.size = sizeof(rankd_topk_args),
                             .shape = rankd_rows(rows, length, 0),
                             .dtype = RANKD_F32,
                             .k = k,
                             .keys = &somewhere,
                             .out_indices = &somewhere};
}

static rankd_sort_args sort(uint64_t rows, uint64_t length) {
    return (rankd_sort_args){.size = sizeof(rankd_sort_args),
                             .shape = rankd_rows(rows, length, 0),
                             .dtype = RANKD_U32,
                             .keys = &somewhere,
                             .out_keys = &somewhere};
}

static rankd_plan plan_topk(const rankd_gpu *gpu, rankd_topk_args args) {
    rankd_plan plan;
    rankd_error error;
    ck_assert_msg(!rankd_topk_plan(gpu, &args, &plan, &error), "%s", error.message);
    return plan;
}

static rankd_plan plan_sort(rankd_sort_args args) {
    rankd_plan plan;
    rankd_error error;
    ck_assert_msg(!rankd_sort_plan(&h100, &args, &plan, &error), "%s", error.message);
    return plan;
}

static rankd_status force(const rankd_gpu *gpu, rankd_topk_args given, const char *route,
                          rankd_plan *plan, rankd_error *error) {
    rk_args args;
    ck_assert(!rk_args_load(&rk_topk_operation, &given, &args, NULL));
    ck_assert(!rk_args_trust(&rk_topk_operation, &args, NULL));
    return rk_cuda_plan(gpu, RK_OP_TOPK, &args, route, plan, error);
}

static const struct {
    uint64_t rows, length, k;
    const char *on_h100, *on_a100;
} topk_routes[] = {
    {1, 128256, 50, "cluster", "split"},   {64, 128256, 50, "cluster", "stream"},
    {256, 128256, 50, "stream", "stream"}, {1, 5000, 50, "block", "block"},
    {1, 1 << 28, 100, "split", "split"},   {16384, 256, 8, "warp", "warp"},
    {3, 20, 1000, "warp", "warp"},         {1, 1ULL << 33, 0, "warp", "warp"},
    {16384, 257, 8, "block", "block"},     {16384, 256, 33, "block", "block"},
    {1024, 128256, 65, "sieve", "sieve"},  {1, 1 << 22, 2048, "sieve", "sift"},
    {1, 1ULL << 31, 1, "radix", "radix"},  {4096, 8192, 2048, "block", "block"},
    {1, 1 << 28, 65536, "sift", "sift"},   {64, 131072, 65536, "radix", "radix"},
};

START_TEST(each_shape_of_topk_gets_the_route_made_for_it) {
    rankd_topk_args args = topk(topk_routes[_i].rows, topk_routes[_i].length, topk_routes[_i].k);
    ck_assert_str_eq(plan_topk(&h100, args).route, topk_routes[_i].on_h100);
    ck_assert_str_eq(plan_topk(&a100, args).route, topk_routes[_i].on_a100);
}
END_TEST

START_TEST(a_batch_of_logits_is_read_once_and_needs_no_scratch) {
    for (uint64_t rows = 1; rows <= 1024; rows++) {
        rankd_plan plan = plan_topk(&h100, topk(rows, 128256, 50));
        ck_assert(plan.reads_once);
        ck_assert_uint_eq(plan.scratch_bytes, 0);
    }
}
END_TEST

START_TEST(every_route_can_be_forced_and_takes_little_scratch_for_a_small_k) {
    for (const char *const *route = rk_cuda_routes(RK_OP_TOPK); *route; route++) {
        rankd_plan plan;
        const uint64_t length = strcmp(*route, "warp") ? 1 << 18 : 256;
        ck_assert(!force(&h100, topk(4, length, 8), *route, &plan, NULL));
        ck_assert_str_eq(plan.route, *route);
        ck_assert_uint_lt(plan.scratch_bytes, RK_MIB(1));
    }
}
END_TEST

START_TEST(a_route_that_cannot_serve_is_refused_by_name) {
    rankd_plan plan;
    rankd_error error;
    ck_assert_int_eq(force(&a100, topk(1, 128256, 50), "cluster", &plan, &error),
                     RANKD_UNSUPPORTED);
    ck_assert_contains(error.message, "sm_80");
    ck_assert_int_eq(force(&h100, topk(1, 256, 33), "warp", &plan, &error), RANKD_UNSUPPORTED);
    ck_assert_int_eq(force(&h100, topk(1, 9, 1), "scenic", &plan, &error), RANKD_UNSUPPORTED);
    ck_assert_contains(error.message, "scenic");
}
END_TEST

START_TEST(a_large_unsorted_k_needs_no_room_for_a_sort) {
    rankd_topk_args sorted = topk(1, 1 << 24, 1 << 20), unsorted = sorted;
    unsorted.ordering = RANKD_ORDERING_UNSORTED;
    ck_assert_uint_lt(2 * plan_topk(&h100, unsorted).scratch_bytes,
                      plan_topk(&h100, sorted).scratch_bytes);
}
END_TEST

START_TEST(each_shape_of_sort_gets_the_route_made_for_it) {
    static const int64_t offsets[1];
    rankd_sort_args ragged = sort(100000, 4096);
    ragged.shape = (rankd_shape){RANKD_LAYOUT_SEGMENTS, 100000, 1 << 20, 0, offsets, 4096};
    ck_assert_str_eq(plan_sort(sort(65536, 256)).route, "warp");
    ck_assert_str_eq(plan_sort(sort(1000, 4096)).route, "block");
    ck_assert_str_eq(plan_sort(ragged).route, "mixed");
    ck_assert_str_eq(plan_sort(sort(2, 1 << 15)).route, "cluster");
    ck_assert_str_eq(plan_sort(sort(2, 1 << 19)).route, "grid");
    ck_assert_str_eq(plan_sort(sort(64, 1 << 18)).route, "levels");
    ck_assert_str_eq(plan_sort(sort(1, 1ULL << 33)).route, "levels");
}
END_TEST

START_TEST(one_row_of_32_bit_keys_takes_passes_with_at_most_one_payload) {
    rankd_sort_args args = sort(1, 1 << 25);
    ck_assert_str_eq(plan_sort(args).route, "passes");
    args.out_indices = &somewhere;
    ck_assert_str_eq(plan_sort(args).route, "long-passes");
    args.shape = rankd_array(1 << 20);
    ck_assert_str_eq(plan_sort(args).route, "passes");
    args.values = args.out_values = &somewhere;
    args.value_bytes = 4;
    ck_assert_str_eq(plan_sort(args).route, "grid");
}
END_TEST

/* The daemon sorts a long row's pieces in the scratch that it planned for the longest. */
START_TEST(a_shorter_row_never_needs_more_scratch) {
    rankd_sort_args args = sort(1, 0);
    args.dtype = _i % 2 ? RANKD_F64 : RANKD_F32;
    args.out_indices = _i / 2 ? &somewhere : NULL;
    uint64_t bytes = 0;
    for (uint64_t length = 1; length < 1ULL << 32; length += length / 1024 + 1) {
        args.shape = rankd_array(length);
        const uint64_t more = plan_sort(args).scratch_bytes;
        ck_assert_uint_ge(more, bytes);
        bytes = more;
    }
}
END_TEST

START_TEST(scratch_that_cannot_be_counted_is_refused) {
    rankd_sort_args args = sort(2, 1ULL << 59);
    rankd_plan plan;
    ck_assert_int_eq(rankd_sort_plan(&h100, &args, &plan, NULL), RANKD_TOO_LARGE);
}
END_TEST

START_TEST(a_launch_refuses_missing_scratch_and_the_plan_of_another_operation) {
    static uint32_t keys[50000];
    rankd_sort_args args = sort(1, RK_COUNT(keys));
    args.keys = args.out_keys = keys;
    rankd_error error;
    rankd_plan plan = plan_sort(args);
    ck_assert_int_eq(rankd_sort_launch(&plan, &args, NULL, NULL, &error), RANKD_INVALID_ARGUMENT);
    ck_assert_contains(error.message, "scratch");
    plan = plan_topk(&h100, topk(1, 9, 1));
    ck_assert_int_eq(rankd_sort_launch(&plan, &args, NULL, NULL, &error), RANKD_INVALID_ARGUMENT);
    ck_assert_contains(error.message, "not made for");
}
END_TEST

static rankd_plan plan_sample(const rankd_gpu *gpu, uint64_t rows, uint64_t vocabulary,
                              rk_args *args) {
    rankd_sample_args given = {.size = sizeof given,
                               .shape = rankd_rows(rows, vocabulary, 0),
                               .dtype = RANKD_BF16,
                               .logits = &somewhere,
                               .out_tokens = &somewhere};
    rankd_plan plan;
    ck_assert(!rk_args_load(&rk_sample_operation, &given, args, NULL));
    ck_assert(!rankd_sample_plan(gpu, &given, &plan, NULL));
    return plan;
}

static const struct {
    const rankd_gpu *gpu;
    uint64_t rows, vocabulary;
    const char *route;
    bool reads_once, needs_scratch;
} sample_routes[] = {
    {&h100, 1, 128256, "cluster", true, false},
    {&h100, 8, 262144, "cluster", true, false},
    {&h100, 256, 262144, "stream", true, true},
    {&h100, 4096, 1000, "block", true, false},
    {&h100, 1, RANKD_MAX_VOCABULARY, "cluster", false, false},
    {&a100, 1, 20000, "block", true, false},
    {&a100, 64, 128256, "stream", false, true},
};

START_TEST(large_batches_of_logits_are_streamed_and_others_tiled) {
    rk_args args;
    rankd_plan plan = plan_sample(sample_routes[_i].gpu, sample_routes[_i].rows,
                                  sample_routes[_i].vocabulary, &args);
    ck_assert_str_eq(plan.route, sample_routes[_i].route);
    ck_assert_int_eq(plan.reads_once, sample_routes[_i].reads_once);
    ck_assert_int_eq(plan.scratch_bytes > 0, sample_routes[_i].needs_scratch);
}
END_TEST

static uint64_t sample_key(uint64_t rows, uint64_t vocabulary) {
    rk_args args;
    rankd_plan plan = plan_sample(&h100, rows, vocabulary, &args);
    return rk_cuda_share_key(&plan, RK_OP_SAMPLE, &args);
}

static const struct {
    float temperature;
    int64_t top_k;
    uint32_t flags;
    bool has_flags, on_host, streams, tiles;
} sample_steps[] = {
    {0, 0, .on_host = true, .streams = true},
    {1, 50, .on_host = true, .streams = true, .tiles = true},
    {1, 1024, .on_host = true, .tiles = true},
    {1, 0, 0, .has_flags = true, .on_host = true, .tiles = true},
    {1, 0, RANKD_SAMPLE_GUMBEL, .has_flags = true, .on_host = true, .streams = true, .tiles = true},
    {1, 50, .tiles = true},
    {1, 0, .has_flags = true, .tiles = true},
};

START_TEST(a_launch_streams_only_rows_that_seem_to_suit_it) {
    const rankd_sample_args args = {
        .shape = rankd_rows(256, 128256, 0),
        .dtype = RANKD_BF16,
        .temperature = {&sample_steps[_i].temperature, 0},
        .top_k = {&sample_steps[_i].top_k, 0},
        .flags = {sample_steps[_i].has_flags ? &sample_steps[_i].flags : NULL, 0}};
    const rk_array_set on_host = sample_steps[_i].on_host ? ~(rk_array_set)0 : 0;
    rk_sample_job job = rk_cuda_sample_job(&args, on_host);
    rk_cuda_sample_plan plan;
    ck_assert(rk_cuda_plan_sample(&h100, &args, RK_CUDA_BEST_ROUTE, &plan, &(rankd_plan){0}));
    const rk_cuda_sample_steps steps = rk_cuda_forecast(&plan, &args, on_host, &job);
    ck_assert_int_eq(steps.streams, sample_steps[_i].streams);
    ck_assert_int_eq(steps.tiles, sample_steps[_i].tiles);
    ck_assert_int_eq(job.has_marks, !sample_steps[_i].on_host);
}
END_TEST

/* Forecasts a launch whose top_k lies in GPU memory, and then marks its first `suited` rows as its
 * kernel would. Returns whether it streamed. */
static bool launch_with_hidden_k(const rankd_gpu *gpu, uint64_t rows, uint64_t vocabulary,
                                 uint64_t suited) {
    static const int64_t unread;
    const rankd_sample_args args = {
        .shape = rankd_rows(rows, vocabulary, 0), .dtype = RANKD_BF16, .top_k = {&unread, 1}};
    rk_sample_job job = rk_cuda_sample_job(&args, 0);
    rk_cuda_sample_plan plan;
    ck_assert(rk_cuda_plan_sample(gpu, &args, RK_CUDA_BEST_ROUTE, &plan, &(rankd_plan){0}));
    const bool streams = rk_cuda_forecast(&plan, &args, 0, &job).streams;
    ck_assert_int_eq(job.has_marks, gpu->marks != NULL);
    for (uint64_t row = 0; job.has_marks && row < rows; row += 1ULL << job.marks.spacing_log2) {
        ck_assert_uint_lt(row >> job.marks.spacing_log2, RK_MOST_MARKS);
        job.marks.suited[row >> job.marks.spacing_log2] = row < suited;
    }
    return streams;
}

START_TEST(parameters_in_gpu_memory_are_forecast_from_the_last_launch_like_this_one) {
    ck_assert(!launch_with_hidden_k(&h100, 256, 128256, 256));
    ck_assert(!launch_with_hidden_k(&h100, 256, 151936, 0)); /* another model's */
    ck_assert(launch_with_hidden_k(&h100, 1000, 128256, 0));
    ck_assert(!launch_with_hidden_k(&h100, 256, 128256, 0));
    memset(marks, 0, sizeof marks);
}
END_TEST

START_TEST(only_a_large_batch_is_streamed_if_some_rows_would_be_left_over) {
    launch_with_hidden_k(&h100, 256, 128256, 240);
    ck_assert(launch_with_hidden_k(&h100, 256, 128256, 128));
    ck_assert(!launch_with_hidden_k(&h100, 256, 128256, 0));
    launch_with_hidden_k(&h100, 64, 128256, 64);
    ck_assert(launch_with_hidden_k(&h100, 64, 128256, 63));
    ck_assert(!launch_with_hidden_k(&h100, 64, 128256, 0));
    memset(marks, 0, sizeof marks);
}
END_TEST

START_TEST(without_memory_for_marks_hidden_parameters_take_tiles) {
    launch_with_hidden_k(&a100, 256, 128256, 256);
    ck_assert(!launch_with_hidden_k(&a100, 256, 128256, 256));
}
END_TEST

START_TEST(sampling_jobs_share_a_launch_if_they_share_a_vocabulary) {
    ck_assert_uint_ne(sample_key(1, 128256), 0);
    ck_assert_uint_eq(sample_key(1, 128256), sample_key(20, 128256));
    ck_assert_uint_ne(sample_key(1, 128256), sample_key(1, 128257));
    ck_assert_uint_eq(sample_key(0, 128256), 0);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("cuda plan");
    TCase *tests = test_case(suite, "plan");
    tcase_add_loop_test(tests, each_shape_of_topk_gets_the_route_made_for_it, 0,
                        RK_COUNT(topk_routes));
    tcase_add_test(tests, a_batch_of_logits_is_read_once_and_needs_no_scratch);
    tcase_add_test(tests, every_route_can_be_forced_and_takes_little_scratch_for_a_small_k);
    tcase_add_test(tests, a_route_that_cannot_serve_is_refused_by_name);
    tcase_add_test(tests, a_large_unsorted_k_needs_no_room_for_a_sort);
    tcase_add_test(tests, each_shape_of_sort_gets_the_route_made_for_it);
    tcase_add_test(tests, one_row_of_32_bit_keys_takes_passes_with_at_most_one_payload);
    tcase_add_loop_test(tests, a_shorter_row_never_needs_more_scratch, 0, 4);
    tcase_add_test(tests, scratch_that_cannot_be_counted_is_refused);
    tcase_add_test(tests, a_launch_refuses_missing_scratch_and_the_plan_of_another_operation);
    tcase_add_loop_test(tests, large_batches_of_logits_are_streamed_and_others_tiled, 0,
                        RK_COUNT(sample_routes));
    tcase_add_loop_test(tests, a_launch_streams_only_rows_that_seem_to_suit_it, 0,
                        RK_COUNT(sample_steps));
    tcase_add_test(tests, parameters_in_gpu_memory_are_forecast_from_the_last_launch_like_this_one);
    tcase_add_test(tests, only_a_large_batch_is_streamed_if_some_rows_would_be_left_over);
    tcase_add_test(tests, without_memory_for_marks_hidden_parameters_take_tiles);
    tcase_add_test(tests, sampling_jobs_share_a_launch_if_they_share_a_vocabulary);
    return test_run(suite, CK_FORK_GETENV);
}
