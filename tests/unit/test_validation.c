/* What makes the arguments of an operation valid, and that each refusal names its cause. */
#include "proto/ops/operation.h"
#include "tests/support/runner.h"

#include <string.h>

static int64_t memory[64];
static rankd_sort_args sort;
static rankd_topk_args topk;
static rankd_sample_args sample;
static rankd_verify_args verify;
static rk_args loaded;
static rankd_error error;

static void start_valid(void) {
    sort = (rankd_sort_args){.size = sizeof sort,
                             .shape = rankd_array(8),
                             .dtype = RANKD_F32,
                             .keys = memory,
                             .out_keys = memory + 16};
    topk = (rankd_topk_args){.size = sizeof topk,
                             .shape = rankd_rows(2, 4, 0),
                             .dtype = RANKD_F32,
                             .k = 2,
                             .keys = memory,
                             .out_indices = memory + 16};
    sample = (rankd_sample_args){.size = sizeof sample,
                                 .shape = rankd_rows(2, 4, 0),
                                 .dtype = RANKD_F32,
                                 .logits = memory,
                                 .out_tokens = memory + 16};
    verify = sample;
    verify.drafts = (rankd_drafts){1, .tokens = {memory + 24, .width = 1}};
}

static rankd_status validate(const rk_operation *operation, const void *given) {
    error = (rankd_error){0};
    rankd_status status = rk_args_load(operation, given, &loaded, &error);
    if (!status)
        status = rk_args_inspect(operation, &loaded, &error);
    return status ? status : rk_args_check_memory(operation, &loaded, &error);
}

/* Each makes one change to valid arguments, checks the outcome, and undoes the change. */
#define EXPECT(operation, change, expected, cause)                                       \
    do {                                                                                 \
        (void)(change);                                                                  \
        ck_assert_int_eq(validate(&rk_##operation##_operation, &(operation)), expected); \
        ck_assert_contains(error.message, cause);                                        \
        start_valid();                                                                   \
    } while (0)
#define REFUSES(operation, change, cause) EXPECT(operation, change, RANKD_INVALID_ARGUMENT, cause)
#define ACCEPTS(operation, change) EXPECT(operation, change, RANKD_OK, "")

START_TEST(defaults_are_filled_in) {
    ck_assert_int_eq(validate(&rk_topk_operation, &topk), RANKD_OK);
    ck_assert_uint_eq(loaded.topk.shape.stride, 4);
    ck_assert_uint_eq(loaded.topk.shape.longest, 4);
    ck_assert_uint_eq(loaded.topk.width, 2);
    ck_assert_int_eq(loaded.topk.index_type, RANKD_I64);
    ck_assert_int_eq(loaded.topk.determinism, RANKD_DETERMINISM_GPU_TO_GPU);
    ck_assert_int_eq(loaded.topk.tie_break, RANKD_TIE_BREAK_PREFER_SMALLER_INDEX);
    ck_assert_int_eq(loaded.topk.ordering, RANKD_ORDERING_STABLE_SORTED);
}
END_TEST

START_TEST(a_struct_size_that_no_release_had_is_refused) {
    REFUSES(sort, sort.size = 0, "size field is 0");
    REFUSES(topk, topk.size = 16, "size field is 16");
    REFUSES(sort, sort.size = 1 << 20, "size field is 1048576");
    ck_assert_int_eq(validate(&rk_sort_operation, NULL), RANKD_INVALID_ARGUMENT);
    ck_assert_contains(error.message, "NULL");
}
END_TEST

START_TEST(an_older_struct_gets_defaults_for_the_fields_it_lacks) {
    size_t older[] = {2 * sizeof(size_t), 7}, ours[] = {1, 1, 1};
    ck_assert_int_eq(rk_struct_load(ours, sizeof ours, sizeof older, older, "x", NULL), RANKD_OK);
    ck_assert_mem_eq(ours, ((size_t[]){sizeof ours, 7, 0}), sizeof ours);
}
END_TEST

START_TEST(a_newer_struct_loads_unless_it_sets_a_new_field) {
    struct {
        rankd_sort_args known;
        uint64_t added;
    } newer = {sort, 0};
    newer.known.size = sizeof newer;
    ck_assert_int_eq(validate(&rk_sort_operation, &newer), RANKD_OK);
    newer.added = 1;
    ck_assert_int_eq(validate(&rk_sort_operation, &newer), RANKD_UNSUPPORTED);
    ck_assert_contains(error.message, "predates");
}
END_TEST

START_TEST(a_shape_must_fit_its_layout) {
    REFUSES(sort, sort.shape.rows = 2, "layout is one array");
    REFUSES(sort, sort.shape.offsets = memory, "layout is not segments");
    REFUSES(sort, sort.shape = rankd_rows(2, 4, 3), "stride is 3");
    REFUSES(sort, sort.shape = rankd_segments(NULL, 1, 4), "offsets are missing");
    sort.shape = rankd_segments((const int64_t[]){0, 4}, 1, 4);
    REFUSES(sort, sort.shape.stride = 4, "segments have none");
    ACCEPTS(sort, sort.shape = rankd_rows(0, 4, 0));
    ACCEPTS(sort, sort.shape = rankd_rows(4, 0, 0));
}
END_TEST

START_TEST(offsets_must_not_fall_or_leave_the_keys) {
    const int64_t negative[] = {-1, 2, 3}, falling[] = {0, 3, 2}, valid[] = {1, 1, 7};
    REFUSES(sort, sort.shape = rankd_segments(negative, 2, 8), "offsets[0] is -1");
    REFUSES(sort, sort.shape = rankd_segments(falling, 2, 8), "offsets[2] is 2, after 3");
    REFUSES(sort, sort.shape = rankd_segments(valid, 2, 6), "past the end of 6");
    ACCEPTS(sort, sort.shape = rankd_segments(valid, 2, 7));
    ck_assert_uint_eq(loaded.sort.shape.longest, 6);
}
END_TEST

START_TEST(an_unknown_enum_value_is_named) {
    REFUSES(sort, sort.dtype = RANKD_DTYPE_UNSET, "dtype is missing");
    REFUSES(sort, sort.dtype = 13, "dtype is 13");
    REFUSES(sort, sort.index_type = RANKD_U32, "index_type is 5");
    REFUSES(sort, sort.shape.layout = 4, "layout is 4");
    REFUSES(topk, topk.determinism = 4, "determinism is 4");
    REFUSES(topk, topk.tie_break = -1, "tie_break is -1");
    REFUSES(topk, topk.ordering = 9, "ordering is 9");
}
END_TEST

START_TEST(only_five_pairings_and_the_default_are_valid) {
    static const bool valid[4][4] = {{1, 0, 0, 0}, {0, 1, 1, 1}, {0, 0, 0, 1}, {0, 0, 0, 1}};
    topk.determinism = _i / 4;
    if (valid[_i / 4][_i % 4])
        ACCEPTS(topk, topk.tie_break = _i % 4);
    else
        REFUSES(topk, topk.tie_break = _i % 4, "give neither, or gpu_to_gpu with");
}
END_TEST

START_TEST(a_missing_array_is_named) {
    REFUSES(sort, sort.keys = NULL, "keys are missing");
    REFUSES(sort, sort.out_keys = NULL, "no output");
    REFUSES(topk, topk.out_indices = NULL, "no output");
    REFUSES(sort, sort.values = memory, "values is given without out_values");
    REFUSES(topk, topk.out_values = memory + 32, "out_values is given without values");
    sort.values = memory;
    sort.out_values = memory + 32;
    REFUSES(sort, sort.value_bytes = 3, "value_bytes is 3");
}
END_TEST

START_TEST(the_width_must_hold_every_rows_results) {
    const int64_t uneven[] = {1, 3}, negative[] = {1, -2};
    REFUSES(topk, topk.width = 1, "k is 2 but the output's width is 1");
    ACCEPTS(topk, (topk.k = 1000, topk.width = 4));
    REFUSES(topk, topk.row_k = uneven, "both k and row_k");
    ACCEPTS(topk, (topk.k = 0, topk.width = 3, topk.row_k = uneven));
    REFUSES(topk, (topk.k = 0, topk.width = 2, topk.row_k = uneven), "row_k[1] is 3");
    REFUSES(topk, (topk.k = 0, topk.width = 2, topk.row_k = negative), "row_k[1] is -2");
}
END_TEST

START_TEST(padded_rows_need_rows_and_a_whole_page_table) {
    const int32_t *numbers = (const int32_t *)(memory + 32);
    const int64_t offsets[] = {0, 4, 8};
    ACCEPTS(topk, (topk.starts = topk.lengths = topk.shifts = numbers));
    ACCEPTS(topk, (topk.pages = (rankd_pages){numbers, 2, 2, 64, numbers, 1}));
    REFUSES(topk, (topk.lengths = numbers, topk.shape = rankd_segments(offsets, 2, 8)), "segments");
    REFUSES(topk, (topk.starts = numbers, topk.shape.length = 1ULL << 31), "fewer than 2^31");
    REFUSES(topk, topk.pages.size = 4, "pages.table is missing");
    REFUSES(topk, (topk.pages = (rankd_pages){numbers, 2, 2, .size = 3}), "pages.size is 3");
    REFUSES(topk, (topk.pages = (rankd_pages){numbers, 2, .stride = 1}), "pages.stride is 1");
    REFUSES(topk, (topk.pages = (rankd_pages){numbers, 2, 2, .count = 1}), "pages.rows is missing");
    REFUSES(topk, topk.lengths = (const int32_t *)topk.out_indices, "overlaps lengths");
}
END_TEST

START_TEST(sizes_that_would_wrap_are_refused) {
    const uint64_t huge = (uint64_t)1 << 62;
    EXPECT(sort, sort.shape.length = huge, RANKD_TOO_LARGE, "keys");
    EXPECT(sort, sort.shape = rankd_rows(5, 1, huge), RANKD_TOO_LARGE, "keys");
    EXPECT(sort, sort.shape = rankd_segments(memory, UINT64_MAX, 0), RANKD_TOO_LARGE, "offsets");
    EXPECT(topk, topk.k = 2 * huge, RANKD_TOO_LARGE, "out_indices");
}
END_TEST

START_TEST(i32_indices_reach_2_to_the_31_keys_and_no_more) {
    topk.index_type = RANKD_I32;
    topk.shape = rankd_array((uint64_t)1 << 31);
    ck_assert_int_eq(rk_args_load(&rk_topk_operation, &topk, &loaded, NULL), RANKD_OK);
    REFUSES(topk, topk.shape.length++, "2147483649 keys overflows i32");
}
END_TEST

START_TEST(arrays_must_be_aligned_to_their_elements) {
    char *bytes = (char *)memory;
    ACCEPTS(topk, topk.keys = bytes + 4);
    REFUSES(topk, topk.keys = bytes + 1, "keys is misaligned");
    REFUSES(topk, topk.out_indices = bytes + 132, "out_indices is misaligned");
    ACCEPTS(sort, (sort.value_bytes = 16, sort.values = bytes, sort.out_values = bytes + 264));
}
END_TEST

START_TEST(an_output_may_overlap_only_to_sort_in_place) {
    char *bytes = (char *)memory;
    ACCEPTS(sort, sort.out_keys = bytes);
    ACCEPTS(sort, sort.out_keys = bytes + 32);
    REFUSES(sort, sort.out_keys = bytes + 4, "out_keys overlaps keys");
    REFUSES(sort, sort.out_keys = bytes + 28, "out_keys overlaps keys");
    REFUSES(sort, sort.out_indices = bytes, "out_indices overlaps keys");
    REFUSES(sort, sort.out_indices = memory + 17, "overlaps out_indices");
    REFUSES(topk, topk.out_keys = bytes, "out_keys overlaps keys");
}
END_TEST

START_TEST(arrays_in_different_spaces_never_overlap) {
    rk_location at[RK_MAX_ARRAYS] = {0};
    ck_assert_int_eq(validate(&rk_topk_operation, &topk), RANKD_OK);
    rk_extent extents[RK_MAX_ARRAYS];
    rk_topk_operation.measure(&loaded, extents);
    ck_assert_int_eq(rk_args_check_extents(&rk_topk_operation, &loaded, extents, at, NULL),
                     RANKD_INVALID_ARGUMENT);
    for (size_t i = 0; i < RK_MAX_ARRAYS; i++)
        at[i].space = i;
    ck_assert_int_eq(rk_args_check_extents(&rk_topk_operation, &loaded, extents, at, NULL),
                     RANKD_OK);
}
END_TEST

START_TEST(logits_are_rows_of_floats_within_the_largest_vocabulary) {
    ACCEPTS(sample, sample.dtype = RANKD_BF16);
    REFUSES(sample, sample.dtype = RANKD_F64, "dtype is f64");
    REFUSES(sample, sample.dtype = RANKD_DTYPE_UNSET, "dtype is missing");
    REFUSES(sample, sample.dtype = 99, "dtype is unknown");
    REFUSES(sample, sample.index_type = RANKD_U8, "index_type");
    REFUSES(sample, sample.shape = rankd_segments(memory + 32, 1, 4), "segments");
    REFUSES(sample, sample.shape.stride = 3, "stride");
    REFUSES(sample, sample.shape.length = 0, "vocabulary is empty");
    REFUSES(sample, sample.logits = NULL, "logits are missing");
    ACCEPTS(sample, (sample.shape.rows = 0, sample.logits = sample.out_tokens = NULL));
    sample.shape = rankd_array(RANKD_MAX_VOCABULARY);
    ck_assert_int_eq(rk_args_load(&rk_sample_operation, &sample, &loaded, NULL), RANKD_OK);
    EXPECT(sample, sample.shape.length++, RANKD_TOO_LARGE, "8388609 tokens");
}
END_TEST

START_TEST(a_mask_must_cover_the_vocabulary) {
    const int32_t *words = (const int32_t *)(memory + 32);
    sample.shape = rankd_array(32);
    ACCEPTS(sample, sample.mask = ((rankd_mask){words, 1, 0}));
    sample.shape = rankd_array(33);
    REFUSES(sample, sample.mask = ((rankd_mask){words, 1, 0}), "33 tokens need 2");
    REFUSES(sample, sample.mask = ((rankd_mask){words, 2, 1}), "stride is 1");
    REFUSES(sample, sample.mask.width = 1, "no words");
}
END_TEST

START_TEST(a_list_is_whole_or_absent) {
    const void *data = memory + 32;
    ACCEPTS(sample, sample.bias = ((rankd_bias){data, data, data, 1}));
    ACCEPTS(sample, sample.history.offsets = data);
    REFUSES(sample, sample.bias = ((rankd_bias){NULL, data, data, 1}), "bias is incomplete");
    REFUSES(sample, sample.bias = ((rankd_bias){data, data, NULL, 1}), "bias is incomplete");
    REFUSES(sample, sample.history = ((rankd_history){data, NULL, data, 1}), "history is");
    REFUSES(sample, sample.history.length = 1, "history is incomplete");
}
END_TEST

START_TEST(sampled_outputs_must_be_there_and_apart_from_the_inputs) {
    REFUSES(sample, sample.out_tokens = NULL, "out_tokens is missing");
    REFUSES(sample, sample.top_n = 1, "top_n is given without");
    ACCEPTS(sample, (sample.top_n = 1000000, sample.out_top_tokens = memory + 32));
    ck_assert_uint_eq(loaded.sample.top_n, 4);
    REFUSES(sample, sample.out_tokens = memory + 3, "overlaps");
    REFUSES(sample, sample.top_k = ((rankd_i64s){memory + 8, 8}), "overlaps");
    REFUSES(sample, sample.seed.values = (const void *)((char *)memory + 4), "misaligned");
}
END_TEST

START_TEST(strides_of_parameters_that_would_wrap_are_refused) {
    const void *data = memory + 32;
    sample.top_k = (rankd_i64s){data, UINT64_MAX / 8 + 1};
    ck_assert_int_ne(validate(&rk_sample_operation, &sample), RANKD_OK);
    ck_assert_contains(error.message, "top_k");
    start_valid();
    sample.mask = (rankd_mask){data, 1, UINT64_MAX};
    ck_assert_int_ne(validate(&rk_sample_operation, &sample), RANKD_OK);
    ck_assert_contains(error.message, "mask");
}
END_TEST

START_TEST(an_engines_tables_are_whole_and_have_no_rival) {
    const void *data = memory + 32;
    ACCEPTS(sample, sample.slots = ((rankd_slots){data, .count = 1}));
    ck_assert_int_eq(loaded.sample.slots.dtype, RANKD_I64);
    REFUSES(sample, sample.slots.values = data, "slots are incomplete");
    REFUSES(sample, sample.slots.count = 1, "slots are incomplete");
    REFUSES(sample, sample.slots = ((rankd_slots){data, RANKD_U32, 1}), "dtype is u32");
    REFUSES(sample, sample.counts = ((rankd_counts){data, .stride = 3}), "stride is 3");
    REFUSES(sample, sample.counts.prompt.words = data, "4 tokens need 1");
    REFUSES(sample, (sample.counts.generated = data, sample.history.offsets = data),
            "both history and counts");
    REFUSES(sample, (sample.top_k.values = data, sample.top_k_i32.values = data), "both top_k");
    REFUSES(sample, (sample.seed.values = data, sample.seed_i32.values = data), "both seed");
    REFUSES(sample, (sample.position.values = data, sample.position_i32.values = data),
            "both position");
}
END_TEST

START_TEST(a_parameter_has_a_value_for_each_slot_and_a_position_for_each_row) {
    const rankd_slots slots = {memory + 32, RANKD_I32, 9};
    ACCEPTS(sample,
            (sample.slots = slots, sample.position = (rankd_u64s){(void *)(memory + 8), 1}));
    REFUSES(sample, (sample.slots = slots, sample.top_k = (rankd_i64s){memory + 8, 1}),
            "out_tokens overlaps top_k");
}
END_TEST

START_TEST(asked_and_kept_tokens_need_their_outputs) {
    const rankd_integers asked = {memory + 32, .width = 2};
    REFUSES(sample, sample.asked = asked, "without out_asked_logprobs");
    REFUSES(sample, (sample.asked.width = 1, sample.out_asked_logprobs = (void *)(memory + 40)),
            "no values");
    ACCEPTS(sample, sample.kept_n = 3);
    ck_assert_uint_eq(loaded.sample.kept_n, 0);
    ACCEPTS(sample, (sample.kept_n = UINT64_MAX, sample.out_kept_tokens = memory + 32));
    ck_assert_uint_eq(loaded.sample.kept_n, 4);
}
END_TEST

START_TEST(drafts_must_fit_the_rows_of_logits) {
    const void *data = memory + 32;
    ACCEPTS(verify, verify.drafts = ((rankd_drafts){.requests = 2}));
    ACCEPTS(verify, (verify.drafts.tokens.width = 3, verify.drafts.starts = data));
    ACCEPTS(verify, verify.drafts.requests = verify.shape.rows = 0);
    REFUSES(sample, sample.drafts = verify.drafts, "are for verify");
    REFUSES(sample, sample.out_counts = memory + 32, "are for verify");
    REFUSES(verify, verify.drafts.requests = 0, "requests is 0");
    REFUSES(verify, verify.drafts.tokens.width = 2, "need 3 rows of logits each, but there are 2");
    REFUSES(verify, verify.drafts.requests = (1ULL << 63) + 1, "need 2 rows");
    REFUSES(verify, (verify.drafts.requests = 3, verify.drafts.starts = data), "only 2 rows");
    REFUSES(verify, verify.drafts.tokens.values = NULL, "no values");
    REFUSES(verify, verify.drafts.parents = ((rankd_integers){data, .width = 2}), "2 parents");
    EXPECT(verify, verify.drafts.tokens.width = 256, RANKD_TOO_LARGE, "it may have 255");
}
END_TEST

int main(void) {
    Suite *suite = suite_create("validation");
    TCase *tests = test_case(suite, "arguments");
    tcase_add_checked_fixture(tests, start_valid, NULL);
    tcase_add_test(tests, defaults_are_filled_in);
    tcase_add_test(tests, a_struct_size_that_no_release_had_is_refused);
    tcase_add_test(tests, an_older_struct_gets_defaults_for_the_fields_it_lacks);
    tcase_add_test(tests, a_newer_struct_loads_unless_it_sets_a_new_field);
    tcase_add_test(tests, a_shape_must_fit_its_layout);
    tcase_add_test(tests, offsets_must_not_fall_or_leave_the_keys);
    tcase_add_test(tests, an_unknown_enum_value_is_named);
    tcase_add_loop_test(tests, only_five_pairings_and_the_default_are_valid, 0, 16);
    tcase_add_test(tests, a_missing_array_is_named);
    tcase_add_test(tests, the_width_must_hold_every_rows_results);
    tcase_add_test(tests, padded_rows_need_rows_and_a_whole_page_table);
    tcase_add_test(tests, sizes_that_would_wrap_are_refused);
    tcase_add_test(tests, i32_indices_reach_2_to_the_31_keys_and_no_more);
    tcase_add_test(tests, arrays_must_be_aligned_to_their_elements);
    tcase_add_test(tests, an_output_may_overlap_only_to_sort_in_place);
    tcase_add_test(tests, arrays_in_different_spaces_never_overlap);
    tcase_add_test(tests, logits_are_rows_of_floats_within_the_largest_vocabulary);
    tcase_add_test(tests, a_mask_must_cover_the_vocabulary);
    tcase_add_test(tests, a_list_is_whole_or_absent);
    tcase_add_test(tests, sampled_outputs_must_be_there_and_apart_from_the_inputs);
    tcase_add_test(tests, strides_of_parameters_that_would_wrap_are_refused);
    tcase_add_test(tests, an_engines_tables_are_whole_and_have_no_rival);
    tcase_add_test(tests, a_parameter_has_a_value_for_each_slot_and_a_position_for_each_row);
    tcase_add_test(tests, asked_and_kept_tokens_need_their_outputs);
    tcase_add_test(tests, drafts_must_fit_the_rows_of_logits);
    return test_run(suite, CK_FORK_GETENV);
}
