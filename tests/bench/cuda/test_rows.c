/* The benchmark's threaded keys, and its judge of long rows against planted faults. */
#include "tests/bench/cuda/keys.h"
#include "tests/bench/cuda/long_row.h"
#include "tests/support/runner.h"

#include <stdlib.h>
#include <string.h>

enum { LENGTH = 70000, K = 100, THREADS_MEET = 1 << 16 };

static uint32_t keys[LENGTH], out_keys[LENGTH];
static int64_t out_indices[LENGTH];
static rankd_error why;

static int compare_places(const void *left, const void *right, void *direction) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    int order = *(int *)direction * ((keys[a] > keys[b]) - (keys[a] < keys[b]));
    return order ? order : (a > b) - (a < b);
}

static void sort_stably(keygen_kind kind, int direction) {
    keygen_fill(keys, RANKD_U32, LENGTH, kind, 1);
    for (int64_t i = 0; i < LENGTH; i++)
        out_indices[i] = i;
    qsort_r(out_indices, LENGTH, sizeof *out_indices, compare_places, &direction);
    for (size_t at = 0; at < LENGTH; at++)
        out_keys[at] = keys[out_indices[at]];
}

static void swap_outputs(size_t a, size_t b) {
    int64_t index = out_indices[a];
    out_indices[a] = out_indices[b];
    out_indices[b] = index;
    out_keys[a] = keys[out_indices[a]];
    out_keys[b] = keys[out_indices[b]];
}

static bool sort_passes(bool with_indices) {
    rankd_sort_args args = {.shape = rankd_array(LENGTH), .dtype = RANKD_U32, .keys = keys};
    args.out_keys = out_keys;
    args.out_indices = with_indices ? out_indices : NULL;
    return judge_long_sort(&args, &why);
}

static bool topk_passes(rankd_ordering ordering) {
    rankd_topk_args args = {.shape = rankd_array(LENGTH), .dtype = RANKD_U32, .k = K, .keys = keys};
    args.out_keys = out_keys;
    args.out_indices = out_indices;
    args.ordering = ordering;
    if (ordering != RANKD_ORDERING_STABLE_SORTED)
        args.tie_break = RANKD_TIE_BREAK_UNSPECIFIED;
    return judge_long_topk(&args, &why);
}

START_TEST(threads_make_the_keys_that_one_would) {
    enum { ROWS = 9 };
    int64_t offsets[ROWS + 1];
    lay_out_rows(offsets, ROWS, 1, 16, LENGTH - ROWS * 16);
    ck_assert_int_gt(offsets[ROWS], THREADS_MEET);
    fill_rows(keys, RANKD_F32, _i, offsets, ROWS);
    for (uint64_t row = 0; row < ROWS; row++)
        keygen_fill(out_keys + offsets[row], RANKD_F32, offsets[row + 1] - offsets[row], _i,
                    row + 1);
    ck_assert_mem_eq(keys, out_keys, offsets[ROWS] * sizeof *keys);
}
END_TEST

START_TEST(a_sort_fails_out_of_order_or_with_a_foreign_key) {
    sort_stably(KEYGEN_NORMAL, 1);
    ck_assert(sort_passes(_i));
    swap_outputs(THREADS_MEET - 1, THREADS_MEET);
    ck_assert(!sort_passes(_i));
    swap_outputs(THREADS_MEET - 1, THREADS_MEET);
    out_keys[LENGTH - 1]++;
    ck_assert(!sort_passes(_i));
}
END_TEST

START_TEST(a_sort_fails_if_it_is_not_stable) {
    sort_stably(KEYGEN_SIXTEEN_VALUES, 1);
    ck_assert(sort_passes(true));
    swap_outputs(0, 1);
    ck_assert(!sort_passes(true));
}
END_TEST

START_TEST(a_topk_fails_with_a_loser_or_a_repeat) {
    sort_stably(KEYGEN_NORMAL, -1);
    ck_assert(topk_passes(_i));
    swap_outputs(0, 1);
    ck_assert_int_eq(topk_passes(_i), _i == RANKD_ORDERING_UNSORTED);
    swap_outputs(0, 1);
    swap_outputs(K - 1, K);
    ck_assert(!topk_passes(_i));
    out_keys[K - 1] = out_keys[K - 2];
    out_indices[K - 1] = out_indices[K - 2];
    ck_assert(!topk_passes(_i));
}
END_TEST

START_TEST(only_the_stable_topk_minds_which_ties_win) {
    sort_stably(KEYGEN_SIXTEEN_VALUES, -1);
    ck_assert(topk_passes(_i));
    swap_outputs(K - 1, K);
    ck_assert_int_eq(topk_passes(_i), _i != RANKD_ORDERING_STABLE_SORTED);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("benchmark rows");
    TCase *tests = test_case(suite, "rows");
    tcase_add_loop_test(tests, threads_make_the_keys_that_one_would, 0, KEYGEN_KIND_COUNT);
    tcase_add_loop_test(tests, a_sort_fails_out_of_order_or_with_a_foreign_key, 0, 2);
    tcase_add_test(tests, a_sort_fails_if_it_is_not_stable);
    tcase_add_loop_test(tests, a_topk_fails_with_a_loser_or_a_repeat, RANKD_ORDERING_STABLE_SORTED,
                        RANKD_ORDERING_UNSORTED + 1);
    tcase_add_loop_test(tests, only_the_stable_topk_minds_which_ties_win,
                        RANKD_ORDERING_STABLE_SORTED, RANKD_ORDERING_UNSORTED + 1);
    return test_run(suite, CK_FORK_GETENV);
}
