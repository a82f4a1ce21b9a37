/* The GPU kernels on inputs that the host cannot check: any that change while they run, and
 * offsets, per-row k and promises that are wrong. The answers may be spoilt, but nothing else. */
#include "kernels/cuda/cuda_kernels.h"
#include "proto/base/size.h"
#include "tests/oracle/keygen.h"
#include "tests/support/runner.h"

#include <cuda_runtime_api.h>
#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { LENGTH = 60000, ROWS = 6, K = 20, LARGE_K = 1000, GUARD = 1024, ROUNDS = 8, LISTED = 64 };
enum { VOCABULARY = LENGTH / ROWS - 1, DRAFTS = 2, REQUESTS = ROWS / (DRAFTS + 1), SLOTS = 3 };
enum { UNWRITTEN = 0x5a, STALE = 0x77 }; /* the bytes that fill the outputs and the scratch */

/* In pinned host memory, so that the CPU can write it while a kernel reads. */
static struct {
    uint32_t keys[LENGTH];
    int64_t offsets[ROWS + 1], row_k[ROWS];
    int32_t starts[ROWS], lengths[ROWS];
    struct {
        float temperature[ROWS], top_p[ROWS], min_p[ROWS], bias[LISTED];
        int32_t mask[LENGTH / 32], tokens[LISTED], counts[LISTED];
        uint32_t flags[ROWS];
    } sampling;
    struct {
        int64_t slots[ROWS], drafts[ROWS];
        int32_t parents[ROWS], starts[REQUESTS + 1], asked[ROWS], counts[SLOTS * VOCABULARY];
        float frequency[ROWS];
    } tables;
    struct {
        uint32_t before[GUARD], keys[LENGTH], between[GUARD];
        int32_t indices[LENGTH];
        uint32_t after[GUARD];
    } out;
} * shared;

static rankd_gpu *gpu;
static atomic_bool rewriting;

static uint32_t word_of(uint32_t byte) {
    return byte * 0x01010101;
}

/* Alternates between zeros, NaNs and ordinary floats, so that no two counts agree. */
static void *rewrite_keys(void *unused) {
    static const uint32_t bases[] = {0x80000000, 0x7fc00000, 0x3f800000, 0xc0000000};
    volatile uint32_t *keys = shared->keys;
    for (uint32_t round = 0; rewriting; round++)
        for (uint32_t i = 0; i < LENGTH; i++)
            keys[i] = bases[round % RK_COUNT(bases)] + (round % 3 ? i : 0);
    return unused;
}

/* The blocks that share a row may each read another length. */
static void *rewrite_windows(void *unused) {
    static const int32_t numbers[] = {0, 3, 500, LENGTH / 4, LENGTH / 2, -1, INT32_MAX, INT32_MAX};
    volatile __typeof__(*shared) *live = shared;
    for (uint64_t state = test_seed(); rewriting;) {
        uint64_t bits = keygen_next(&state);
        live->starts[bits % 2] = numbers[bits >> 8 & 3];
        live->lengths[bits % 2] = numbers[bits >> 16 & 7];
    }
    return unused;
}

static void rewrite_tables(uint64_t bits) {
    volatile __typeof__(shared->tables) *live = &shared->tables;
    const uint64_t row = bits % ROWS, request = bits % (REQUESTS + 1);
    const int64_t wild = bits >> 59 ? 0 : (int64_t)(bits << 8) >> (bits >> 4 & 63);
    live->slots[row] = wild ? wild : (int64_t)((bits >> 10) % SLOTS);
    live->drafts[row] = wild ? wild : (int64_t)(bits >> 12 & 63) - 1;
    live->parents[row] = wild ? (int32_t)wild : (int32_t)((bits >> 18) % (row % DRAFTS + 1)) - 1;
    live->starts[request] = wild ? (int32_t)wild : (int32_t)request * (DRAFTS + 1);
    live->asked[row] = wild ? (int32_t)wild : (int32_t)((bits >> 20) % VOCABULARY);
    live->frequency[row] = (float)(bits >> 34 & 1);
    live->counts[(bits >> 36) % 64 * 467] = wild ? (int32_t)wild : (int32_t)(bits >> 42 & 3);
}

/* Valid most of the time, so that rows get past their checks, and never the same for long. */
static void *rewrite_sampling(void *unused) {
    static const float logits[] = {0, -INFINITY, 1e30F, -3, 7}, chances[] = {0, 0.3F, 0.99F, 1};
    static const int64_t ks[] = {0, 1, 50, 3000};
    volatile __typeof__(*shared) *live = shared;
    for (uint64_t state = test_seed(); rewriting;) {
        uint64_t bits = keygen_next(&state), row = bits % ROWS, entry = bits % LISTED;
        uint64_t first = keygen_next(&state) % LENGTH;
        bool wild = bits >> 54 == 0;
        for (uint64_t i = first; i < rk_min(first + 500, LENGTH); i++)
            ((volatile float *)live->keys)[i] =
                logits[(bits >> 8) % 5] + (float)(i & bits >> 12 & 63);
        live->sampling.temperature[row] = chances[bits >> 20 & 3];
        live->sampling.top_p[row] = chances[bits >> 22 & 3];
        live->sampling.min_p[row] = bits >> 24 & 3 ? 0 : 0.01F;
        live->sampling.flags[row] = bits >> 26 & RANKD_SAMPLE_ALL_FLAGS;
        live->row_k[row] = ks[bits >> 31 & 3];
        live->sampling.mask[first / 32] = (int32_t)(bits >> 16);
        live->sampling.tokens[entry] = wild ? (int32_t)bits : (int32_t)entry * 100;
        live->offsets[row + 1] = wild ? (int64_t)(bits << 20) : (int64_t)(row + 1) * LISTED / ROWS;
        ((volatile float *)live->keys)[first / 500] = wild ? NAN : 0;
        rewrite_tables(keygen_next(&state));
    }
    return unused;
}

static int64_t index_limit;       /* that no index may reach */
static size_t keys_to_be_written; /* without a gap, from the first on */

static void check_outputs(const char *route) {
    for (size_t i = 0; i < GUARD; i++)
        if (shared->out.before[i] != word_of(UNWRITTEN) ||
            shared->out.between[i] != word_of(UNWRITTEN) ||
            shared->out.after[i] != word_of(UNWRITTEN))
            ck_abort_msg("%s wrote outside its outputs", route);
    for (size_t i = 0; i < LENGTH; i++) {
        int32_t index = shared->out.indices[i];
        if ((shared->out.keys[i] & ~0x80000000U) == word_of(STALE))
            ck_abort_msg("%s let stale scratch reach key %zu", route, i);
        if (i < keys_to_be_written && shared->out.keys[i] == word_of(UNWRITTEN))
            ck_abort_msg("%s left key %zu unwritten", route, i);
        if ((uint32_t)index != word_of(UNWRITTEN) && (index < -1 || index >= index_limit))
            ck_abort_msg("%s gave index %d", route, index);
    }
}

static void run_every_route(const rk_operation *operation, const void *given) {
    rk_args args;
    rankd_error error;
    ck_assert_msg(!rk_args_load(operation, given, &args, &error), "%s", error.message);
    ck_assert_msg(!rk_args_trust(operation, &args, &error), "%s", error.message);
    index_limit = (int64_t)args.any.shape.length;
    int served = 0;
    for (const char *const *route = rk_cuda_routes(operation->code); *route; route++) {
        rankd_plan plan;
        if (rk_cuda_plan(gpu, operation->code, &args, *route, &plan, NULL))
            continue;
        served++;
        void *scratch = NULL;
        ck_assert(!cudaMalloc(&scratch, plan.scratch_bytes));
        for (int round = 0; round < ROUNDS; round++) {
            memset(&shared->out, UNWRITTEN, sizeof shared->out);
            ck_assert(!cudaMemset(scratch, STALE, plan.scratch_bytes));
            ck_assert_msg(!rk_cuda_launch(&plan, operation->code, &args, scratch, NULL, &error),
                          "%s", error.message);
            ck_assert_msg(!cudaDeviceSynchronize(), "%s faulted", *route);
            check_outputs(*route);
        }
        ck_assert(!cudaFree(scratch));
    }
    ck_assert_int_gt(served, 0);
}

static rankd_topk_args topk(rankd_shape shape, uint64_t k) {
    return (rankd_topk_args){.size = sizeof(rankd_topk_args),
                             .shape = shape,
                             .dtype = RANKD_F32,
                             .index_type = RANKD_I32,
                             .k = k,
                             .keys = shared->keys,
                             .out_keys = shared->out.keys,
                             .out_indices = shared->out.indices};
}

static rankd_sort_args sort(rankd_shape shape, bool indices) {
    return (rankd_sort_args){.size = sizeof(rankd_sort_args),
                             .shape = shape,
                             .dtype = RANKD_F32,
                             .index_type = RANKD_I32,
                             .keys = shared->keys,
                             .out_keys = shared->out.keys,
                             .out_indices = indices ? shared->out.indices : NULL};
}

START_TEST(keys_that_keep_changing_spoil_only_the_answer) {
    pthread_t writer;
    rewriting = true;
    ck_assert(!pthread_create(&writer, NULL, rewrite_keys, NULL));
    const rankd_topk_args topks[] = {topk(rankd_array(LENGTH), K),
                                     topk(rankd_array(LENGTH), LARGE_K),
                                     topk(rankd_rows(2, LENGTH / 2, 0), LENGTH / 4)};
    const rankd_sort_args sorts[] = {sort(rankd_array(LENGTH), false),
                                     sort(rankd_array(LENGTH), true),
                                     sort(rankd_rows(LENGTH / 1000, 1000, 0), true)};
    for (size_t i = 0; i < RK_COUNT(topks); i++)
        run_every_route(&rk_topk_operation, &topks[i]);
    keys_to_be_written = LENGTH;
    for (size_t i = 0; i < RK_COUNT(sorts); i++)
        run_every_route(&rk_sort_operation, &sorts[i]);
    keys_to_be_written = 0;
    rewriting = false;
    ck_assert(!pthread_join(writer, NULL));
}
END_TEST

START_TEST(starts_and_lengths_that_keep_changing_spoil_only_the_answer) {
    pthread_t writer;
    keygen_fill(shared->keys, RANKD_F32, LENGTH, KEYGEN_NORMAL, test_seed());
    rewriting = true;
    ck_assert(!pthread_create(&writer, NULL, rewrite_windows, NULL));
    rankd_topk_args args = topk(rankd_rows(2, LENGTH / 2, 0), _i ? LARGE_K : K);
    args.starts = shared->starts;
    args.lengths = shared->lengths;
    run_every_route(&rk_topk_operation, &args);
    rewriting = false;
    ck_assert(!pthread_join(writer, NULL));
}
END_TEST

/* The dense output is either of the two, and ends at a guard. */
static void add_tables(rankd_sample_args *args, bool as_logits) {
    enum { KEPT_N = 100 };
    float *dense = (float *)shared->out.keys + LENGTH - (size_t)ROWS * VOCABULARY;
    args->slots = (rankd_slots){shared->tables.slots, RANKD_I64, SLOTS};
    args->history = (rankd_history){0};
    args->counts = (rankd_counts){shared->tables.counts, VOCABULARY, args->mask};
    args->frequency = (rankd_f32s){shared->tables.frequency, 1};
    args->asked = (rankd_integers){shared->tables.asked, RANKD_I32, 1, 1};
    args->out_asked_logprobs = (float *)shared->out.keys;
    args->kept_n = KEPT_N;
    args->out_kept_tokens = shared->out.indices + 1000;
    *(as_logits ? &args->out_filtered_logits : &args->out_probabilities) = dense;
}

static void add_drafts(rankd_verify_args *args) {
    args->drafts = (rankd_drafts){REQUESTS,
                                  {shared->tables.drafts, RANKD_I64, DRAFTS, DRAFTS},
                                  {shared->tables.parents, RANKD_I32, DRAFTS, DRAFTS},
                                  shared->tables.starts};
    args->out_counts = shared->out.indices + 100;
    args->out_nodes = shared->out.indices + 200;
}

enum { EDITED = 1, TABLED = 2, VERIFIED = 4, MIXES = 8 };

START_TEST(a_token_is_in_range_whatever_changes_under_the_sampler) {
    enum { TOP_N = 300 };
    rankd_sample_args args = {
        .size = sizeof args,
        .shape = rankd_rows(ROWS, VOCABULARY, 0),
        .dtype = RANKD_F32,
        .index_type = RANKD_I32,
        .logits = shared->keys,
        .temperature = {shared->sampling.temperature, 1},
        .min_p = {shared->sampling.min_p, 1},
        .top_k = {shared->row_k, 1},
        .top_p = {shared->sampling.top_p, 1},
        .flags = {shared->sampling.flags, 1},
        .out_tokens = shared->out.indices,
        .top_n = TOP_N,
        .out_top_tokens = shared->out.indices + LENGTH - (size_t)ROWS * TOP_N, /* ends at a guard */
    };
    if (_i & EDITED) {
        const int32_t *tokens = shared->sampling.tokens;
        args.mask = (rankd_mask){shared->sampling.mask, VOCABULARY / 32 + 1, 0};
        args.bias = (rankd_bias){shared->offsets, tokens, shared->sampling.bias, LISTED};
        args.history = (rankd_history){shared->offsets, tokens, shared->sampling.counts, LISTED};
    }
    if (_i & TABLED)
        add_tables(&args, _i & EDITED);
    if (_i & VERIFIED)
        add_drafts(&args);
    memset(shared, 0, sizeof *shared);
    pthread_t writer;
    rewriting = true;
    ck_assert(!pthread_create(&writer, NULL, rewrite_sampling, NULL));
    for (int round = 0; round < ROUNDS; round++)
        run_every_route(_i & VERIFIED ? &rk_verify_operation : &rk_sample_operation, &args);
    rewriting = false;
    ck_assert(!pthread_join(writer, NULL));
}
END_TEST

/* Among the kinds of row that are streamed, so fast that a team's blocks read different ones. */
static void *rewrite_kinds_of_row(void *unused) {
    volatile __typeof__(*shared) *live = shared;
    for (uint64_t state = test_seed(); rewriting;) {
        const uint64_t bits = keygen_next(&state), row = bits & 1;
        live->sampling.temperature[row] = bits & 6 ? 0.7F : 0;
        live->sampling.top_p[row] = bits & 8 ? 0.8F : 1;
        live->sampling.flags[row] =
            RANKD_SAMPLE_GUMBEL | (bits & 16 ? RANKD_SAMPLE_TOP_P_WHOLE : 0);
        live->row_k[row] = bits & 32 ? K : 0;
    }
    return unused;
}

START_TEST(blocks_that_read_different_parameters_still_work_as_a_team) {
    enum { TOP_N = 5 };
    const rankd_sample_args args = {
        .size = sizeof args,
        .shape = rankd_rows(2, LENGTH / 2 - 1, 0),
        .dtype = RANKD_F32,
        .index_type = RANKD_I32,
        .logits = shared->keys,
        .temperature = {shared->sampling.temperature, 1},
        .top_k = {shared->row_k, 1},
        .top_p = {shared->sampling.top_p, 1},
        .flags = {shared->sampling.flags, 1},
        .out_tokens = shared->out.indices,
        .top_n = _i ? TOP_N : 0,
        .out_top_tokens = _i ? shared->out.indices + LENGTH - (size_t)2 * TOP_N : NULL,
    };
    memset(shared, 0, sizeof *shared);
    keygen_fill(shared->keys, RANKD_F32, LENGTH, KEYGEN_NORMAL, test_seed());
    pthread_t writer;
    rewriting = true;
    ck_assert(!pthread_create(&writer, NULL, rewrite_kinds_of_row, NULL));
    for (int round = 0; round < ROUNDS; round++)
        run_every_route(&rk_sample_operation, &args);
    rewriting = false;
    ck_assert(!pthread_join(writer, NULL));
}
END_TEST

/* The first request's rows begin at one row or the next, which lies differently in memory. */
static void *rewrite_starts(void *unused) {
    volatile int32_t *starts = shared->tables.starts;
    while (rewriting)
        starts[0] ^= 1;
    return unused;
}

START_TEST(every_filtered_logit_is_written_while_the_starts_change) {
    rankd_verify_args args = {
        .size = sizeof args,
        .shape = rankd_rows(ROWS, VOCABULARY, 0),
        .dtype = RANKD_F32,
        .index_type = RANKD_I32,
        .logits = shared->keys,
        .out_tokens = shared->out.indices,
        .out_filtered_logits = (float *)shared->out.keys,
    };
    add_drafts(&args);
    memset(shared, 0, sizeof *shared);
    for (int32_t request = 0; request <= REQUESTS; request++)
        shared->tables.starts[request] = request * (DRAFTS + 1);
    pthread_t writer;
    rewriting = true;
    ck_assert(!pthread_create(&writer, NULL, rewrite_starts, NULL));
    keys_to_be_written = (size_t)ROWS * VOCABULARY;
    for (int round = 0; round < ROUNDS; round++)
        run_every_route(&rk_verify_operation, &args);
    keys_to_be_written = 0;
    rewriting = false;
    ck_assert(!pthread_join(writer, NULL));
}
END_TEST

START_TEST(wrong_offsets_row_k_and_promises_are_clamped) {
    static const int64_t offsets[ROWS + 1] = {-7,        40000, 9,         INT64_MAX,
                                              INT64_MIN, 59990, LENGTH + 1};
    static const int64_t row_k[ROWS] = {INT64_MAX, 3, K + 1, 5, -1, K};
    memcpy(shared->offsets, offsets, sizeof offsets);
    memcpy(shared->row_k, row_k, sizeof row_k);
    keygen_fill(shared->keys, RANKD_F32, LENGTH, KEYGEN_NORMAL, test_seed());
    rankd_shape shape = rankd_segments(shared->offsets, ROWS, LENGTH);
    shape.longest = _i ? 100 : 0;

    rankd_topk_args selection = topk(shape, 0);
    selection.row_k = shared->row_k;
    selection.width = K;
    selection.out_indices = shared->out.indices + LENGTH - ROWS * K; /* ends at a guard */
    run_every_route(&rk_topk_operation, &selection);
    rankd_sort_args sorting = sort(shape, false);
    run_every_route(&rk_sort_operation, &sorting);
}
END_TEST

int main(void) {
    int devices = 0;
    if (cudaGetDeviceCount(&devices) || !devices)
        return test_skip("there is no GPU");
    if (rankd_gpu_open(0, &gpu, NULL) || cudaMallocHost((void **)&shared, sizeof *shared))
        return 1;
    Suite *suite = suite_create("cuda unchecked inputs");
    TCase *tests = test_case(suite, "unchecked");
    tcase_add_loop_test(tests, wrong_offsets_row_k_and_promises_are_clamped, 0, 2);
    tcase_add_test(tests, keys_that_keep_changing_spoil_only_the_answer);
    tcase_add_loop_test(tests, starts_and_lengths_that_keep_changing_spoil_only_the_answer, 0, 2);
    tcase_add_loop_test(tests, a_token_is_in_range_whatever_changes_under_the_sampler, 0, MIXES);
    tcase_add_loop_test(tests, blocks_that_read_different_parameters_still_work_as_a_team, 0, 2);
    tcase_add_test(tests, every_filtered_logit_is_written_while_the_starts_change);
    int status = test_run(suite, CK_NOFORK);
    rankd_gpu_close(gpu);
    return status;
}
