/* Random requests to the CUDA engine with too little memory for them, so that they run in pieces.
 * A machine with one GPU gives that to several engines. */
#include "daemon/engine/cuda/gpu_set.h"
#include "proto/base/error.h"
#include "tests/conformance/ledger.h"
#include "tests/conformance/recipe.h"
#include "tests/conformance/sample_recipe.h"
#include "tests/conformance/suite.h"
#include "tests/conformance/trial.h"
#include "tests/oracle/oracle.h"

#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALONE, ONE_GPU, ALL_GPUS, SETTING_COUNT };
enum { ENGINES = 3, HOME = 1 };
/* A little more than the scratch that two streams need for a sort, however few its keys. */
#define LEAST_LIMIT_BYTES RK_KIB(256)

static rk_engine *engines[ENGINES];
static cudaStream_t stream;
static sem_t finished;

static const char *const routes[] = {"pieces", "runs", "spilled-runs"};
static unsigned taken[ORACLE_OPERATIONS][RK_COUNT(routes)];

static rk_gpu_state *state_of(size_t engine) {
    return ((rk_cuda_device *)engines[engine])->state;
}

static void note_done(void *context, rk_job *done) {
    (void)context, (void)done;
    sem_post(&finished);
}

static void copy(void *to, const void *from, uint64_t bytes) {
    ck_assert_int_eq(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), cudaSuccess);
    ck_assert_int_eq(cudaStreamSynchronize(stream), cudaSuccess);
}

static char *mirror(const block *original, rk_place place) {
    void *made = original->memory;
    if (place == RK_PLACE_DEVICE)
        ck_assert_int_eq(cudaMalloc(&made, original->bytes), cudaSuccess);
    else if (place == RK_PLACE_PINNED)
        ck_assert_int_eq(cudaMallocHost(&made, original->bytes), cudaSuccess);
    if (made != original->memory)
        copy(made, original->memory, original->bytes);
    return made;
}

static void unmirror(const block *original, rk_place place, char *made) {
    if (made == original->memory)
        return;
    copy(original->memory, made, original->bytes);
    (place == RK_PLACE_DEVICE ? cudaFree : cudaFreeHost)(made);
}

/* Arrays on a GPU keep a job to that one. */
static rk_place place_of_block(variant way, uint64_t seed, size_t index) {
    uint64_t kinds = way.setting == ALL_GPUS ? RK_PLACE_DEVICE : RK_PLACE_COUNT;
    return (rk_place)((seed >> 2 * index % 56 & 0xff) % kinds);
}

static rankd_status make_job(const job *work, char *const *mirrors, const rk_place *places,
                             rk_job *made, rankd_error *error) {
    const rk_operation *operation = work->request->operation;
    rk_args given = work->args;
    job_relocate(work, mirrors, &given);
    *made = (rk_job){.operation = operation, .client = 1, .size_class = RK_LARGE};
    if (rk_args_load(operation, &given, &made->args, error))
        return error->status;
    operation->measure(&made->args, made->extents);
    for (size_t i = 0; i < operation->array_count; i++) {
        if (!rk_args_get(operation, &made->args, i))
            made->extents[i].bytes = 0;
        else if (made->extents[i].bytes)
            made->places[i] = places[work->home[i]];
        if (made->extents[i].bytes && operation->arrays[i].role == RK_CONTROL)
            made->control_copies[i] = allocate(made->extents[i].bytes);
    }
    return RANKD_OK;
}

/* A memory limit between nearly all that the job needs and a thirtieth of it. It is never too small
 * for one row of logits, for one padded row, or for a job that cannot be cut. */
static uint64_t choose_limit(const job *work, const rk_job *made, uint64_t seed) {
    static const uint64_t percents[] = {97, 80, 60, 30, 10, 3};
    rk_job whole = *made, row;
    rk_cuda_layout laid;
    whole.args = work->normal;
    memset(whole.control_copies, 0, sizeof whole.control_copies);
    ck_assert(rk_cuda_lay_out(state_of(HOME)->gpu, &whole, &laid));
    uint64_t limit = rk_cuda_layout_bytes(&laid) * percents[seed % RK_COUNT(percents)] / 100;
    if (!whole.operation->ranks_rows)
        return rk_cuda_layout_bytes(&laid);
    const rk_opcode code = whole.operation->code;
    if (code == RK_OP_SORT || (code == RK_OP_TOPK && !rk_topk_is_padded(&whole.args.topk)))
        return rk_max(limit, LEAST_LIMIT_BYTES);
    rk_job_take_rows(&whole, 0, 1, &row);
    ck_assert(rk_cuda_lay_out(state_of(HOME)->gpu, &row, &laid));
    /* The engine copies row_k, even from a GPU, which this layout does not count. */
    return rk_max(limit,
                  rk_cuda_layout_bytes(&laid) + (code == RK_OP_TOPK ? RK_CUDA_ALIGNMENT : 0));
}

static void constrain(variant way, uint64_t limit_bytes) {
    rk_gpu_set_trim(state_of(HOME)->set);
    for (size_t i = 0; i < ENGINES; i++) {
        rk_pool_set_limit(&state_of(i)->pool, limit_bytes);
        state_of(i)->lent = way.setting == ALONE || (way.setting == ONE_GPU && i != HOME);
    }
}

static rankd_status run(variant way, job *work, choice *chosen, rankd_error *error) {
    uint64_t random = work->request->seed + way.setting, seed = keygen_next(&random);
    char *mirrors[RK_MAX_ARRAYS] = {0};
    rk_place places[RK_MAX_ARRAYS] = {0};
    for (size_t i = 0; i < RK_MAX_ARRAYS; i++)
        if (work->blocks[i].memory)
            mirrors[i] = mirror(&work->blocks[i], places[i] = place_of_block(way, seed, i));
    rk_job made;
    if (!make_job(work, mirrors, places, &made, error)) {
        constrain(way, choose_limit(work, &made, keygen_next(&random)));
        engines[HOME]->calls->submit(engines[HOME], &made);
        sem_wait(&finished);
        *error = made.error;
        snprintf(chosen->route, sizeof chosen->route, "%s", made.route);
        for (size_t i = 0; i < RK_COUNT(routes); i++)
            taken[made.operation->code][i] += strcmp(chosen->route, routes[i]) == 0;
    }
    for (size_t i = 0; i < RK_MAX_ARRAYS; i++) {
        unmirror(&work->blocks[i], places[i], mirrors[i]);
        free(made.control_copies[i]);
    }
    return error->status;
}

START_TEST(any_shape_is_right) {
    uint64_t random = suite_stream(tcase_name());
    for (unsigned i = 0; i < 120; i++) {
        recipe plan = recipe_draw(i % 2 ? RK_OP_SORT : RK_OP_TOPK, 17, &random);
        recipe_run(&plan);
    }
}
END_TEST

START_TEST(long_rows_of_every_kind_and_layout_are_right) {
    uint64_t random = suite_stream(tcase_name());
    for (unsigned i = 0; i < 2 * KEYGEN_KIND_COUNT * LAYOUT_COUNT; i++) {
        layout shape = (layout)(i / 2 % LAYOUT_COUNT);
        uint64_t rows = shape == LAYOUT_ARRAY ? 1 : shape == LAYOUT_TINY_AND_HUGE ? 3000 : 2;
        recipe plan = recipe_draw_rows(i % 2 ? RK_OP_SORT : RK_OP_TOPK, rows,
                                       30000 + draw_scaled(&random, 17), &random);
        plan.layout = shape;
        plan.kind = (keygen_kind)(i / 2 / LAYOUT_COUNT);
        recipe_run(&plan);
    }
}
END_TEST

START_TEST(ties_across_runs_keep_every_requirement) {
    static const keygen_kind tied[] = {KEYGEN_SIXTEEN_VALUES, KEYGEN_SPECIALS, KEYGEN_ALL_EQUAL};
    static const uint64_t ks[] = {1, 700, 40000, 90000};
    uint64_t random = suite_stream(tcase_name());
    for (unsigned i = 0; i < REQUIREMENT_COUNT * RK_COUNT(ks); i++) {
        recipe plan = recipe_draw_rows(RK_OP_TOPK, 1, 80000, &random);
        plan.dtype = i % 2 ? RANKD_F32 : RANKD_I64;
        plan.requirements = i % REQUIREMENT_COUNT;
        plan.k = ks[i / REQUIREMENT_COUNT];
        plan.kind = tied[keygen_next(&random) % RK_COUNT(tied)];
        plan.outputs |= OUT_INDICES;
        recipe_run(&plan);
    }
}
END_TEST

START_TEST(sampling_is_right) {
    uint64_t random = suite_stream(tcase_name());
    for (unsigned i = 0; i < 40; i++) {
        sample_recipe plan =
            sample_recipe_draw(2 + draw_scaled(&random, 6), 1 + draw_scaled(&random, 11), &random);
        plan.verifies = i % 8 == 7;
        sample_recipe_run(&plan);
    }
}
END_TEST

START_TEST(every_way_of_cutting_a_job_was_taken) {
    for (rk_opcode code = 0; code < ORACLE_OPERATIONS; code++)
        printf("operation %d: %u in pieces, %u in runs, %u in spilled runs\n", (int)code,
               taken[code][0], taken[code][1], taken[code][2]);
    ck_assert(taken[RK_OP_SORT][0] && taken[RK_OP_SORT][1] && taken[RK_OP_SORT][2]);
    ck_assert(taken[RK_OP_TOPK][0] && taken[RK_OP_TOPK][2] && taken[RK_OP_SAMPLE][0]);
    ck_assert(!taken[RK_OP_VERIFY][0]);
    for (size_t i = 0; i < ENGINES; i++)
        ck_assert_uint_gt(engines[i]->calls->memory(engines[i]).allocations, 0);
}
END_TEST

static Suite *make_suite(void) {
    static const char *const settings[] = {
        [ALONE] = "one stream", [ONE_GPU] = "one GPU", [ALL_GPUS] = "three GPUs"};
    static const backend in_pieces = {.name = "pieces",
                                      .settings = settings,
                                      .setting_count = SETTING_COUNT,
                                      .thorough_keys = 1 << 20,
                                      .run = run};
    ledger_open(&in_pieces);
    trial_open(&in_pieces);
    Suite *suite = suite_create(in_pieces.name);
    suite_add_trials(suite, any_shape_is_right);
    suite_add_trials(suite, long_rows_of_every_kind_and_layout_are_right);
    suite_add_trials(suite, ties_across_runs_keep_every_requirement);
    suite_add_trials(suite, sampling_is_right);
    tcase_add_test(test_case(suite, "routes"), every_way_of_cutting_a_job_was_taken);
    return suite;
}

int main(void) {
    int devices = 0;
    if (cudaGetDeviceCount(&devices) || !devices)
        return test_skip("there is no GPU");
    rk_gpu_list gpus = {.count = ENGINES};
    for (int i = 0; i < ENGINES; i++)
        gpus.items[i] = (uint64_t)(i % devices);
    rk_engine_config config = {.memory_limit_bytes = RK_MIB(1), .done = note_done};
    unsigned count;
    rankd_error error = {0};
    sem_init(&finished, 0, 0);
    if (rk_cuda_engines_create(&config, &gpus, engines, &count, &error) || count < ENGINES ||
        cudaSetDevice(state_of(HOME)->ordinal) ||
        cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, 0)) {
        fprintf(stderr, "cannot start %d engines: %s\n", ENGINES, error.message);
        return EXIT_FAILURE;
    }
    int result = test_run(make_suite(), CK_NOFORK);
    cudaStreamDestroy(stream);
    for (size_t i = 0; i < ENGINES; i++)
        engines[i]->calls->destroy(engines[i]);
    return result;
}
