/* The oracle accepts what the contract allows, and rejects each kind of wrong answer. */
#include "tests/oracle/decode.h"
#include "tests/oracle/keygen.h"
#include "tests/oracle/oracle.h"
#include "tests/support/runner.h"

#include <string.h>

enum { LENGTH = 5, KEYS = 1, INDICES = 2, VALUES = 4 };

/* Equal keys differ in their bits, so that every output can show a wrong choice among them. */
static const float keys[LENGTH] = {-0.0F, NAN, +0.0F, -0.0F, -1};
static const uint8_t values[LENGTH] = {10, 11, 12, 13, 14};

static struct {
    float keys[LENGTH];
    int64_t indices[LENGTH], count;
    uint8_t values[LENGTH];
} out;
static rankd_error why;

/* Fills every output with the items that the digits name, and padding after them. */
static void plant(const char *digits) {
    memset(&out, 0, sizeof out);
    memset(out.indices, -1, sizeof out.indices);
    for (; digits[out.count]; out.count++) {
        int index = digits[out.count] - '0';
        out.indices[out.count] = index;
        out.keys[out.count] = keys[index];
        out.values[out.count] = values[index];
    }
}

static bool judge_sort(unsigned outputs, bool descending) {
    rankd_sort_args args = {.shape = rankd_array(LENGTH),
                            .dtype = RANKD_F32,
                            .value_bytes = 1,
                            .descending = descending,
                            .keys = keys,
                            .values = values,
                            .out_keys = outputs & KEYS ? out.keys : NULL,
                            .out_indices = outputs & INDICES ? out.indices : NULL,
                            .out_values = outputs & VALUES ? out.values : NULL};
    return oracle_judge_sort(&args, &why);
}

static bool judge_top_three(unsigned outputs, rankd_tie_break tie_break, rankd_ordering ordering) {
    rankd_topk_args args = {.shape = rankd_array(LENGTH),
                            .dtype = RANKD_F32,
                            .value_bytes = 1,
                            .determinism = RANKD_DETERMINISM_GPU_TO_GPU,
                            .tie_break = tie_break,
                            .ordering = ordering,
                            .k = 3,
                            .width = 4,
                            .keys = keys,
                            .values = values,
                            .out_keys = outputs & KEYS ? out.keys : NULL,
                            .out_indices = outputs & INDICES ? out.indices : NULL,
                            .out_values = outputs & VALUES ? out.values : NULL,
                            .out_counts = &out.count};
    return oracle_judge_topk(&args, &why);
}

START_TEST(only_the_stable_sort_is_accepted) {
    static const char *const wrong[] = {"42031", "40321", "04231", "14023", "40233", "44023"};
    for (unsigned outputs = 1; outputs < 8; outputs++) {
        plant("40231");
        ck_assert_msg(judge_sort(outputs, false), "%s", why.message);
        ck_assert(!judge_sort(outputs, true));
        plant("10234");
        ck_assert_msg(judge_sort(outputs, true), "%s", why.message);
        for (size_t i = 0; i < sizeof wrong / sizeof *wrong; i++) {
            plant(wrong[i]);
            ck_assert_msg(!judge_sort(outputs, false), "%s passed as %u", wrong[i], outputs);
        }
    }
}
END_TEST

START_TEST(a_sort_with_one_spoilt_output_is_rejected) {
    plant("40231");
    out.keys[4] = -NAN;
    ck_assert(!judge_sort(KEYS, false) && !judge_sort(KEYS | INDICES, false));
    plant("40231");
    out.keys[0] = -2;
    ck_assert(!judge_sort(KEYS, false));
    out.values[2] = 0;
    ck_assert(!judge_sort(INDICES | VALUES, false));
    out.indices[0] = LENGTH;
    ck_assert(!judge_sort(INDICES, false));
    ck_assert_contains(why.message, "out of range");
}
END_TEST

START_TEST(each_requirement_accepts_exactly_its_answers) {
    /* By tie-break, then by ordering. */
    static const char *const allowed[3][3] = {
        {"102", "102 120", "102 120 012 021 201 210"},
        {"123", "123 132", "123 132 213 231 312 321"},
        {"102 103 123", "102 120 103 130 123 132",
         "102 120 012 021 201 210 103 130 013 031 301 310 123 132 213 231 312 321"},
    };
    for (int n = 0; n < LENGTH * LENGTH * LENGTH; n++) {
        char digits[] = {(char)('0' + n / 25), (char)('0' + n / 5 % 5), (char)('0' + n % 5), '\0'};
        plant(digits);
        for (int i = 0; i < 9; i++) {
            bool right = strstr(allowed[i / 3][i % 3], digits);
            for (unsigned outputs = INDICES; outputs < 8; outputs++)
                ck_assert_msg(judge_top_three(outputs, 1 + i / 3, 1 + i % 3) == right,
                              "%s, requirements %d, outputs %u", digits, i, outputs);
        }
    }
}
END_TEST

START_TEST(winning_keys_alone_must_have_bits_that_winners_have) {
    plant("103");
    ck_assert(judge_top_three(KEYS, RANKD_TIE_BREAK_UNSPECIFIED, RANKD_ORDERING_STABLE_SORTED));
    ck_assert(!judge_top_three(KEYS, RANKD_TIE_BREAK_UNSET, RANKD_ORDERING_UNSORTED));
    plant("122");
    ck_assert(!judge_top_three(KEYS, RANKD_TIE_BREAK_UNSPECIFIED, RANKD_ORDERING_UNSORTED));
}
END_TEST

START_TEST(wrong_padding_and_counts_are_rejected) {
    plant("102");
    out.keys[3] = -0.0F;
    out.indices[3] = 0;
    out.values[3] = 1;
    for (unsigned output = KEYS; output <= VALUES; output *= 2) {
        ck_assert(!judge_top_three(output, RANKD_TIE_BREAK_UNSET, RANKD_ORDERING_UNSET));
        ck_assert_contains(why.message, "position 3");
    }
    plant("102");
    out.count = 4;
    ck_assert(!judge_top_three(INDICES, RANKD_TIE_BREAK_UNSET, RANKD_ORDERING_UNSET));
    ck_assert_contains(why.message, "count is 4");
}
END_TEST

START_TEST(generated_keys_decode_to_what_was_asked_for) {
    enum { COUNT = 200 };
    uint64_t made[COUNT];
    for (rankd_dtype dtype = RANKD_U8; dtype <= RANKD_F64; dtype++) {
        keygen_fill(made, dtype, COUNT, KEYGEN_ASCENDING, test_seed());
        for (uint64_t i = 1; i < COUNT; i++)
            ck_assert_int_lt(
                oracle_compare(oracle_decode(made, dtype, i - 1), oracle_decode(made, dtype, i)),
                0);
        keygen_set(made, dtype, 0, 100);
        oracle_number number = oracle_decode(made, dtype, 0);
        ck_assert(number.value + number.lower_half == 100);
    }
}
END_TEST

/* Seed 0 draws 0.88 of the way through the weights: the last of the two tokens that tie. */
START_TEST(a_sample_with_one_spoilt_output_is_rejected) {
    const float minus_ln_2 = -(float)M_LN2;
    struct {
        int32_t token, status, rank, top_tokens[3];
        float logprob, top_logprobs[3];
        uint64_t seed;
    } answer = {2, RANKD_ROW_OK, 2, {0, 2, -1}, minus_ln_2, {minus_ln_2, minus_ln_2, -INFINITY}, 0};
    rankd_sample_args args = {.shape = rankd_array(3),
                              .dtype = RANKD_F32,
                              .index_type = RANKD_I32,
                              .logits = (float[]){5, -INFINITY, 5},
                              .seed = {&(uint64_t){0}, 0},
                              .out_tokens = &answer.token,
                              .out_status = &answer.status,
                              .out_seeds = &answer.seed,
                              .out_logprobs = &answer.logprob,
                              .out_ranks = &answer.rank,
                              .top_n = 3,
                              .out_top_tokens = answer.top_tokens,
                              .out_top_logprobs = answer.top_logprobs};
    rankd_error reason;
    ck_assert_msg(oracle_judge_sample(&args, &reason), "%s", reason.message);
    for (size_t bit = 0; bit < 8 * sizeof answer; bit++) {
        ((unsigned char *)&answer)[bit / 8] ^= 1U << bit % 8;
        ck_assert_msg(!oracle_judge_sample(&args, &reason), "bit %zu does not matter", bit);
        ((unsigned char *)&answer)[bit / 8] ^= 1U << bit % 8;
    }
}
END_TEST

int main(void) {
    Suite *suite = suite_create("oracle");
    TCase *tests = test_case(suite, "judging");
    tcase_add_test(tests, only_the_stable_sort_is_accepted);
    tcase_add_test(tests, a_sort_with_one_spoilt_output_is_rejected);
    tcase_add_test(tests, each_requirement_accepts_exactly_its_answers);
    tcase_add_test(tests, winning_keys_alone_must_have_bits_that_winners_have);
    tcase_add_test(tests, wrong_padding_and_counts_are_rejected);
    tcase_add_test(tests, a_sample_with_one_spoilt_output_is_rejected);
    tcase_add_test(tests, generated_keys_decode_to_what_was_asked_for);
    return test_run(suite, CK_FORK_GETENV);
}
