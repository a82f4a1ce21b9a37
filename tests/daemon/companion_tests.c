/* The companions and their chains, with the arrays in each kind of memory. */
#include "proto/base/size.h"
#include "tests/daemon/fixture.h"
#include "tests/oracle/oracle.h"
#include "tests/support/specimen.h"
#include "tests/support/worked.h"

#include <stdlib.h>

typedef enum placement { INLINE, SHARED, PAGEABLE, RESIDENT, PLACEMENT_COUNT } placement;

/* A small job and a large one take different ways through every engine. */
enum { SMALL = 600, LARGE = 600000, POISON = 0xee, ARENA_BYTES = 20 << 20 };
static const uint64_t lengths[] = {SMALL, LARGE};

/* Arrays are carved from `data`, and a test sees them through `mirror`. */
static struct {
    placement where;
    rankd_region *region;
    char *data, *mirror;
    size_t used_bytes;
} arena;

static void set_up(placement where) {
    start_with((const char *[]){where == PAGEABLE ? "--pinned-memory=0" : NULL, NULL});
    arena.where = where;
    arena.region = where == RESIDENT ? resident_create(client, ARENA_BYTES) : NULL;
    if (where == SHARED || where == PAGEABLE)
        ck_assert_ok(rankd_region_create(client, ARENA_BYTES, &arena.region, &error));
    arena.data = arena.region ? rankd_region_data(arena.region) : malloc(ARENA_BYTES);
    arena.mirror = where == RESIDENT ? malloc(ARENA_BYTES) : arena.data;
}

static void tear_down(void) {
    if (arena.where == INLINE || arena.where == RESIDENT)
        free(arena.mirror);
    rankd_region_destroy(arena.region);
    stop();
}

static void *seen(const void *array) {
    return arena.mirror + ((const char *)array - arena.data);
}

static void *carve(size_t bytes) {
    char *array = arena.data + arena.used_bytes;
    arena.used_bytes += rk_round_up(bytes, 8);
    ck_assert_uint_le(arena.used_bytes, ARENA_BYTES);
    memset(seen(array), POISON, bytes);
    return array;
}

static void upload(void) {
    if (arena.where == RESIDENT)
        ck_assert_ok(
            rankd_transfer(client, arena.data, arena.mirror, arena.used_bytes, NULL, &error));
}

static void download(void) {
    if (arena.where == RESIDENT)
        ck_assert_ok(
            rankd_transfer(client, arena.mirror, arena.data, arena.used_bytes, NULL, &error));
}

static bool is_untouched(const void *array, size_t from_byte, size_t to_byte) {
    const uint8_t *bytes = seen(array);
    while (from_byte < to_byte && bytes[from_byte] == POISON)
        from_byte++;
    return from_byte == to_byte;
}

/* Begins the arena anew with the keys i / run. */
static uint32_t *begin_with_keys(uint64_t length, uint32_t run) {
    arena.used_bytes = 0;
    uint32_t *keys = carve(length * sizeof *keys), *values = seen(keys);
    for (uint32_t i = 0; i < length; i++)
        values[i] = i / run;
    return keys;
}

/* The array counts up from `first`, and the rest of its room is as it was. */
static void assert_counts_up(const void *array, uint32_t first, uint64_t count, uint64_t room) {
    const uint32_t *values = seen(array);
    uint64_t right = 0;
    while (right < count && values[right] == first + right)
        right++;
    ck_assert_uint_eq(right, count);
    ck_assert(is_untouched(array, count * sizeof *values, room * sizeof *values));
}

static int64_t count_at(const int64_t *count) {
    return *(int64_t *)seen(count);
}

static int64_t *carve_count(int64_t value) {
    int64_t *count = carve(sizeof *count);
    *(int64_t *)seen(count) = value;
    return count;
}

static rankd_status run(rk_opcode code, const rk_args *args) {
    switch (code) {
#define X(CODE, name)  \
    case RK_OP_##CODE: \
        return rankd_##name(client, &args->name, NULL, NULL, &error);
        RK_OPERATION_TABLE(X)
#undef X
    }
    return RANKD_INTERNAL;
}

static void check_the_worked_example(rk_opcode code) {
    specimen made = specimen_create(code, 0, 0);
    arena.used_bytes = 0;
    char *inputs = carve(made.input_bytes), *outputs = carve(made.output_bytes);
    memcpy(seen(inputs), made.inputs, made.input_bytes);
    rk_args args = specimen_at(&made, inputs, outputs);
    upload();
    ck_assert_ok(run(code, &args));
    download();
    ck_assert_msg(specimen_judge(&made, seen(outputs), &error), "%s", error.message);
    for (size_t i = 0; i < made.operation->array_count; i++)
        if (specimen_is_output(&made, i))
            ck_assert(is_untouched(outputs + made.starts[i], made.filled[i], made.sizes[i]));
    specimen_destroy(&made);
}

static void check_that_outputs_end_at_their_counts(uint64_t length) {
    size_t bytes = length * sizeof(uint32_t);
    rankd_group_args group = {.size = sizeof group,
                              .shape = rankd_array(length),
                              .dtype = RANKD_U32,
                              .keys = begin_with_keys(length, 3)};
    group.out_keys = carve(bytes);
    group.out_count = carve_count(-1);
    upload();
    ck_assert_ok(rankd_group(client, &group, NULL, NULL, &error));
    download();
    ck_assert_int_eq(count_at(group.out_count), length / 3);
    assert_counts_up(group.out_keys, 0, length / 3, length);

    rankd_select_args select = {.size = sizeof select,
                                .shape = rankd_array(length),
                                .dtype = RANKD_U32,
                                .index_type = RANKD_I32,
                                .keys = begin_with_keys(length, 1)};
    select.first_test = (rankd_test){NULL, RANKD_COMPARISON_LESS, (uint32_t *)select.keys + 7};
    select.second_test = (rankd_test){NULL, RANKD_COMPARISON_LESS, select.keys}; /* none is */
    select.first.out_keys = carve(bytes);
    select.second.out_keys = carve(bytes);
    select.rest.out_indices = carve(bytes);
    upload();
    ck_assert_ok(rankd_select(client, &select, NULL, NULL, &error));
    download();
    assert_counts_up(select.first.out_keys, 0, 7, length);
    assert_counts_up(select.second.out_keys, 0, 0, length);
    assert_counts_up(select.rest.out_indices, 7, length - 7, length);
}

static void check_that_outputs_end_at_the_length_that_is_read(uint64_t length, uint64_t read) {
    rankd_sort_args sort = {.size = sizeof sort,
                            .shape = rankd_array(length),
                            .dtype = RANKD_U32,
                            .keys = begin_with_keys(length, 1)};
    sort.out_keys = carve(length * sizeof(uint32_t));
    sort.length_from = carve_count((int64_t)read);
    rankd_copy_args copy = {
        sizeof copy,     sort.shape, sizeof(uint32_t), sort.keys, carve(length * sizeof(uint32_t)),
        sort.length_from};
    upload();
    ck_assert_ok(rankd_sort(client, &sort, NULL, NULL, &error));
    ck_assert_ok(rankd_copy(client, &copy, NULL, NULL, &error));
    download();
    assert_counts_up(sort.out_keys, 0, read, length);
    assert_counts_up(copy.out_items, 0, read, length);
}

static void check_that_a_kernel_names_the_first_wrong_position(uint64_t length) {
    uint32_t *keys = begin_with_keys(length, 1), *values = seen(keys);
    values[417] = values[length - 1] = (uint32_t)length;
    values[length - 2] = UINT32_MAX;
    rankd_gather_args gather = {.size = sizeof gather,
                                .shape = rankd_array(length),
                                .other_length = length,
                                .index_type = RANKD_I32,
                                .item_bytes = 4,
                                .indices = keys,
                                .items = keys,
                                .out_items = carve(length * sizeof *keys)};
    rankd_merge_args merge = {.size = sizeof merge,
                              .shape = rankd_array(length - 5),
                              .other_length = 5,
                              .dtype = RANKD_U32,
                              .keys = keys,
                              .other_keys = keys,
                              .out_keys = gather.out_items};
    int64_t *offsets = carve(sizeof(int64_t[3]));
    memcpy(seen(offsets), (int64_t[]){0, 9, (int64_t)length - 1}, sizeof(int64_t[3]));
    rankd_reduce_args reduce = {.size = sizeof reduce,
                                .shape = rankd_segments(offsets, 2, length),
                                .dtype = RANKD_U32,
                                .values = keys,
                                .out_values = gather.out_items};
    upload();
    ck_assert_fails(rankd_gather(client, &gather, NULL, NULL, &error), RANKD_INVALID_ARGUMENT,
                    "indices[417]");
    ck_assert_fails(rankd_merge(client, &merge, NULL, NULL, &error), RANKD_INVALID_ARGUMENT,
                    "keys[418]");
    ck_assert_fails(rankd_reduce(client, &reduce, NULL, NULL, &error), RANKD_INVALID_ARGUMENT,
                    "offsets[2]");
    gather.shape.length = 417; /* the fault does not linger in the engine's scratch */
    ck_assert_ok(rankd_gather(client, &gather, NULL, NULL, &error));
    download();
    assert_counts_up(gather.out_items, 0, 417, 417);
}

START_TEST(outputs_are_right_wherever_they_lie) {
    set_up((placement)_i);
    for (rk_opcode code = ORACLE_OPERATIONS; code < RK_OP_COUNT; code++)
        check_the_worked_example(code);
    for (size_t i = 0; i < RK_COUNT(lengths); i++) {
        check_that_outputs_end_at_their_counts(lengths[i]);
        check_that_outputs_end_at_the_length_that_is_read(lengths[i], 0);
        check_that_outputs_end_at_the_length_that_is_read(lengths[i], lengths[i] - 77);
        check_that_a_kernel_names_the_first_wrong_position(lengths[i]);
    }
    tear_down();
}
END_TEST

/* Sorts keys, counts each, and takes the two highest counts. */
typedef struct tally {
    rankd_sort_args sort;
    rankd_group_args group;
    rankd_topk_args topk;
    rankd_status statuses[3];
} tally;

/* Key 5 is the commonest and key 2 the next, among keys that otherwise come in pairs. */
static tally tally_prepare(uint64_t length) {
    uint32_t *keys = begin_with_keys(length, 2), *values = seen(keys);
    memcpy(values + length - 6, (uint32_t[]){5, 2, 5, 5, 2, 5}, sizeof(uint32_t[6]));
    size_t bytes = length * sizeof *keys;
    tally job = {0};
    job.sort = (rankd_sort_args){.size = sizeof job.sort,
                                 .shape = rankd_array(length),
                                 .dtype = RANKD_U32,
                                 .keys = keys,
                                 .out_keys = keys};
    job.group = (rankd_group_args){.size = sizeof job.group,
                                   .shape = job.sort.shape,
                                   .dtype = RANKD_U32,
                                   .index_type = RANKD_I32,
                                   .keys = keys};
    job.group.out_keys = carve(bytes);
    job.group.out_lengths = carve(bytes);
    job.group.out_count = carve_count(-1);
    /* The poison past the count would win, as u32. */
    job.topk = (rankd_topk_args){.size = sizeof job.topk,
                                 .shape = job.sort.shape,
                                 .dtype = RANKD_U32,
                                 .k = 2,
                                 .keys = job.group.out_lengths,
                                 .length_from = job.group.out_count};
    job.topk.out_keys = carve(sizeof(uint32_t[2]));
    job.topk.out_values = carve(sizeof(uint32_t[2]));
    job.topk.values = job.group.out_keys;
    job.topk.value_bytes = sizeof *keys;
    return job;
}

static void tally_run(tally *job) {
    rankd_options options = {.size = sizeof options};
    rankd_request *steps[3];
    upload();
    ck_assert_ok(rankd_chain_create(client, &options.chain, &error));
    job->statuses[0] = rankd_sort_submit(client, &job->sort, &options, &steps[0], &error);
    job->statuses[1] = rankd_group_submit(client, &job->group, &options, &steps[1], &error);
    job->statuses[2] = rankd_topk_submit(client, &job->topk, &options, &steps[2], NULL);
    rankd_chain_destroy(options.chain);
    for (size_t i = RK_COUNT(steps); i--;)
        if (steps[i])
            job->statuses[i] = rankd_wait(steps[i], NULL, &error);
    download();
}

static void assert_pair(const void *array, uint32_t first, uint32_t second) {
    const uint32_t *pair = seen(array);
    ck_assert_uint_eq(pair[0], first);
    ck_assert_uint_eq(pair[1], second);
}

static void assert_ended(const tally *job, rankd_status sort, rankd_status group,
                         rankd_status topk) {
    ck_assert_int_eq(job->statuses[0], sort);
    ck_assert_int_eq(job->statuses[1], group);
    ck_assert_int_eq(job->statuses[2], topk);
    if (topk)
        ck_assert(count_at(job->group.out_count) == -1 && is_untouched(job->topk.out_keys, 0, 8));
}

START_TEST(a_chain_hands_its_results_on_until_a_step_fails) {
    set_up((placement)_i);
    for (size_t i = 0; i < RK_COUNT(lengths); i++) {
        tally job = tally_prepare(lengths[i]);
        tally_run(&job);
        assert_ended(&job, RANKD_OK, RANKD_OK, RANKD_OK);
        assert_pair(job.topk.out_values, 5, 2);
        assert_pair(job.topk.out_keys, 6, 4);
    }
    tally job = tally_prepare(SMALL);
    job.sort.length_from = carve_count(SMALL + 1); /* which only the daemon can find */
    tally_run(&job);
    assert_ended(&job, RANKD_INVALID_ARGUMENT, RANKD_ABORTED, RANKD_ABORTED);
    job = tally_prepare(SMALL);
    job.group.dtype = RANKD_DTYPE_UNSET; /* which the library finds */
    tally_run(&job);
    assert_ended(&job, RANKD_OK, RANKD_INVALID_ARGUMENT, RANKD_ABORTED);
    tear_down();
}
END_TEST

START_TEST(a_step_is_not_sent_with_stale_bytes) {
    set_up(INLINE);
    tally job = tally_prepare(SMALL);
    tally_run(&job);
    assert_ended(&job, RANKD_OK, RANKD_INVALID_ARGUMENT, RANKD_ABORTED);
    ck_assert_contains(error.message, "keys is sent now, but an earlier step has yet to write it");

    rankd_options options = {.size = sizeof options};
    ck_assert_ok(rankd_chain_create(client, &options.chain, &error));
    ck_assert_ok(rankd_group(client, &job.group, &options, NULL, &error));
    ck_assert_ok(rankd_topk(client, &job.topk, &options, NULL, &error));
    assert_pair(job.topk.out_values, 5, 2);
    rankd_chain_destroy(options.chain);
    tear_down();
}
END_TEST

START_TEST(the_longest_order_fits_a_request) {
    enum { BYTES = RANKD_MAX_ITEM_BYTES };
    static uint8_t records[2][BYTES];
    records[0][BYTES - 8] = 1;
    int64_t indices[2];
    rankd_sort_records_args args = {
        .size = sizeof args,
        .shape = rankd_array(2),
        .order = {.record_bytes = BYTES, .field_count = RANKD_MAX_FIELDS},
        .records = records,
        .out_indices = indices};
    for (uint32_t i = 0; i < RANKD_MAX_FIELDS; i++)
        args.order.fields[i] = (rankd_field){BYTES - 256 + 8 * i, 1, RANKD_F64, i % 2 == 0};
    start();
    ck_assert_ok(rankd_sort_records(client, &args, NULL, NULL, &error));
    ck_assert(indices[0] == 1 && indices[1] == 0);
    stop();
}
END_TEST

void add_companion_tests(Suite *suite) {
    TCase *tests = test_case(suite, "companions");
    tcase_set_tags(tests, "simulated");
    tcase_add_loop_test(tests, outputs_are_right_wherever_they_lie, INLINE, PLACEMENT_COUNT);
    tcase_add_loop_test(tests, a_chain_hands_its_results_on_until_a_step_fails, SHARED,
                        PLACEMENT_COUNT);
    tcase_add_test(tests, a_step_is_not_sent_with_stale_bytes);
    tcase_add_test(tests, the_longest_order_fits_a_request);
}
