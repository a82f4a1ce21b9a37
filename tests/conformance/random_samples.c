/* Seeded random sampling, each test sweeping one dimension and leaving the rest to chance. */
#include "proto/base/error.h"
#include "proto/base/size.h"
#include "tests/conformance/ledger.h"
#include "tests/conformance/recipe.h"
#include "tests/conformance/sample_recipe.h"
#include "tests/conformance/suite.h"
#include "tests/conformance/trial.h"
#include "tests/oracle/oracle.h"

#include <inttypes.h>
#include <math.h>

#define FILTERS (GIVES(TEMPERATURE) | GIVES(MIN_P) | GIVES(TOP_K) | GIVES(TOP_P) | GIVES(FLAGS))
#define EVERYTHING (~(rk_array_set)0)

static const backend *tested;
static bool small;

/* Draws any recipe of up to about 2^bits logits. Racecheck is slow on every row, however short. */
static sample_recipe draw_any(unsigned bits, uint64_t *random) {
    uint64_t vocabulary = 1 + draw_scaled(random, bits);
    uint64_t rows = 1 + draw_scaled(random, small ? 4 : 9) % (((uint64_t)1 << bits) / vocabulary);
    return sample_recipe_draw(rows, vocabulary, random);
}

START_TEST(random_samples_are_right) {
    uint64_t random = suite_stream(__func__);
    for (unsigned i = 0; i < (small ? 12 : 300); i++) {
        sample_recipe plan = draw_any(i % 4 ? 12 : small ? 16 : 19, &random);
        sample_recipe_run(&plan);
    }
}
END_TEST

/* Makes it a request to verify about as many logits. */
static void add_drafts(sample_recipe *plan) {
    plan->verifies = true;
    plan->rows = rk_ceil_div(plan->rows, plan->drafts + 1);
}

START_TEST(random_drafts_are_verified) {
    uint64_t random = suite_stream(__func__);
    for (unsigned i = 0; i < (small ? 12 : 200); i++) {
        sample_recipe plan = draw_any(i % 16 ? 12 : small ? 13 : 17, &random);
        plan.faulty |= i % 3 == 0;
        if (i % 2)
            plan.arrays |= GIVES(REPETITION) | GIVES(FREQUENCY) | GIVES(OUT_COUNTS);
        add_drafts(&plan);
        sample_recipe_run(&plan);
    }
}
END_TEST

/* In a small vocabulary, a long path has each token many times. */
START_TEST(any_number_of_drafts_is_verified) {
    static const uint64_t shapes[][3] = {{2, RANKD_MAX_DRAFTS, 7},
                                         {3, RANKD_MAX_DRAFTS, 700},
                                         {4, 31, 300},
                                         {4, 32, 3000},
                                         {3, 64, 40},
                                         {3000, 3, 11},
                                         {1, 3, 151936},
                                         {9, 3, 32000}};
    uint64_t random = suite_stream(__func__);
    for (size_t i = 0; i < (small ? 1 : RK_COUNT(shapes)); i++) {
        sample_recipe plan = sample_recipe_draw(shapes[i][0], shapes[i][2], &random);
        plan.verifies = true;
        plan.drafts = small ? 33 : shapes[i][1];
        plan.kind = LOGITS_PEAKED;
        plan.faulty = plan.rows > 100;
        plan.arrays |= GIVES(SEED) | GIVES(FREQUENCY) | GIVES(OUT_COUNTS) | GIVES(OUT_NODES);
        sample_recipe_run(&plan);
    }
}
END_TEST

/* A guess that suits ordinary logits must not change the answer on any others. */
START_TEST(every_kind_of_logits_is_right_at_the_size_of_a_model) {
    static const uint64_t vocabularies[] = {32000, 50257, 128256, 151936};
    uint64_t random = suite_stream(__func__);
    for (unsigned i = 0; i < 2 * LOGITS_MIXED; i++) {
        uint64_t vocabulary = vocabularies[keygen_next(&random) % RK_COUNT(vocabularies)];
        sample_recipe plan = sample_recipe_draw(300000 / vocabulary + 1, vocabulary, &random);
        plan.kind = i / 2;
        plan.per_row = true;
        plan.arrays = i % 2 ? plan.arrays | FILTERS : GIVES(TOP_P) | GIVES(SEED);
        sample_recipe_run(&plan);
    }
}
END_TEST

START_TEST(every_mix_of_flags_is_right_with_every_mix_of_filters) {
    enum { FLAG_MIXES = RANKD_SAMPLE_ALL_FLAGS + 1 };
    const uint64_t step = small ? 37 : 1; /* from one row's mix to the next's */
    static const unsigned kinds[] = {KEYGEN_SIXTEEN_VALUES, KEYGEN_NORMAL, KEYGEN_ZIPF};
    uint64_t random = suite_stream(__func__);
    for (unsigned i = 0; i < (small ? 1 : RK_COUNT(kinds)); i++) {
        uint64_t vocabulary = (uint64_t)45 << 5 * i / 2;
        sample_recipe plan = sample_recipe_draw(8 * FLAG_MIXES / step, vocabulary, &random);
        plan.kind = kinds[i];
        plan.arrays = GIVES(SEED) | GIVES(ASKED);
        plan.asked_n = 30;
        batch made;
        sample_recipe_make(&plan, &made);
        batch_want_all(&made, 12);
        batch_want_survivors(&made, 25);
        for (uint64_t row = 0; row < plan.rows; row++) {
            uint64_t filters = row * step / FLAG_MIXES;
            batch_set(&made, RK_SAMPLE_FLAGS, row, row * step % FLAG_MIXES);
            batch_set(&made, RK_SAMPLE_TEMPERATURE, row, keygen_next(&random) % 2 ? 0.8 : 2.5);
            batch_set(&made, RK_SAMPLE_MIN_P, row, filters & 1 ? 0.02 : 0);
            batch_set(&made, RK_SAMPLE_TOP_K, row, filters & 2 ? 2 + keygen_next(&random) % 40 : 0);
            batch_set(&made, RK_SAMPLE_TOP_P, row, filters & 4 ? 0.85 : 1);
        }
        trial_run(&made.asked);
        batch_fini(&made);
    }
}
END_TEST

START_TEST(any_number_of_top_tokens_is_right) {
    static const uint64_t counts[] = {1, 20, 33, 257, 1025, 4097, 20010, 20011, UINT64_MAX};
    uint64_t random = suite_stream(__func__);
    for (size_t i = 0; i < RK_COUNT(counts); i += small ? 4 : 1) {
        sample_recipe plan = sample_recipe_draw(small ? 2 : 8, 20011, &random);
        plan.arrays |= GIVES(FLAGS) | GIVES(OUT_TOP_TOKENS) | GIVES(OUT_TOP_LOGPROBS);
        plan.per_row = true;
        plan.top_n = counts[i];
        sample_recipe_run(&plan);
    }
}
END_TEST

START_TEST(vocabularies_beside_powers_of_two_are_right) {
    uint64_t random = suite_stream(__func__);
    for (unsigned bits = 1; bits <= 18; bits++) {
        for (uint64_t step = 0; step < 3; step++) {
            uint64_t vocabulary = ((uint64_t)1 << bits) + step - 1;
            sample_recipe plan = sample_recipe_draw(bits < 15 ? 9 : 2, vocabulary, &random);
            sample_recipe_run(&plan);
        }
    }
}
END_TEST

/* One route may divide a row in many ways, by the vocabulary and by the number of rows. */
START_TEST(long_rows_are_right_however_they_are_divided) {
    static const uint64_t batches[][2] = {{10, 262144}, {20, 151936}, {67, 128256}, {270, 16000}};
    uint64_t random = suite_stream(__func__);
    for (uint64_t vocabulary = 3000; vocabulary < 700000; vocabulary += vocabulary / 3) {
        sample_recipe plan = sample_recipe_draw(2, vocabulary, &random);
        plan.arrays |= GIVES(TOP_P);
        sample_recipe_run(&plan);
    }
    for (size_t i = 0; i < RK_COUNT(batches); i++) {
        sample_recipe plan = sample_recipe_draw(batches[i][0], batches[i][1], &random);
        plan.arrays = i % 2 ? EVERYTHING : FILTERS | GIVES(SEED);
        plan.kind = LOGITS_MIXED;
        plan.per_row = true;
        plan.top_n = 20;
        sample_recipe_run(&plan);
    }
}
END_TEST

/* The Gumbel draw first tries top-p without finding its cut: on the CPU with rough sums, and on a
 * GPU a few times. A small top_p or many ties force both to find it after all. */
START_TEST(the_gumbel_draw_is_right_however_top_p_is_settled) {
    uint64_t random = suite_stream(__func__);
    for (unsigned kind = 0; kind < LOGITS_MIXED; kind += small ? 5 : 1) {
        sample_recipe plan =
            sample_recipe_draw(small ? 24 : 300, 1500 + draw_scaled(&random, 13), &random);
        plan.kind = kind;
        plan.arrays = GIVES(SEED) | GIVES(POSITION);
        plan.per_row = true;
        batch made;
        sample_recipe_make(&plan, &made);
        for (uint64_t row = 0; row < plan.rows; row++) {
            uint64_t others = row % 2 ? keygen_next(&random) % RANKD_SAMPLE_FINAL_LOGPROBS : 0;
            batch_set(&made, RK_SAMPLE_FLAGS, row, RANKD_SAMPLE_GUMBEL | others);
            batch_set(&made, RK_SAMPLE_TOP_P, row, (double)(keygen_next(&random) % 101) / 100);
            batch_set(&made, RK_SAMPLE_TEMPERATURE, row, row % 3 ? 1 : 4);
            batch_set(&made, RK_SAMPLE_MIN_P, row, row % 5 ? 0 : 0.01);
        }
        trial_run(&made.asked);
        batch_fini(&made);
    }
}
END_TEST

/* Equal logits make the weights sum to 2^63. */
START_TEST(the_largest_vocabulary_is_right) {
    uint64_t random = suite_stream(__func__);
    for (unsigned equal = 0; equal < 2; equal++) {
        sample_recipe plan = sample_recipe_draw(1, RANKD_MAX_VOCABULARY, &random);
        plan.kind = equal ? KEYGEN_ALL_EQUAL : LOGITS_FLAT;
        plan.dtype = equal ? RANKD_BF16 : RANKD_F32;
        plan.arrays = GIVES(SEED);
        plan.faulty = false;
        batch made;
        sample_recipe_make(&plan, &made);
        batch_want_all(&made, 3);
        batch_set_all(&made, RK_SAMPLE_TOP_P, 0.95);
        batch_set_all(&made, RK_SAMPLE_FLAGS, RANKD_SAMPLE_FINAL_LOGPROBS);
        trial_run(&made.asked);
        batch_fini(&made);
    }
}
END_TEST

static void run_in_slices(const sample_recipe *plan, const uint64_t *sizes, size_t count) {
    batch made;
    sample_recipe_make(plan, &made);
    trial_run(&made.asked);
    for (uint64_t first = 1; count--; first += *sizes++) {
        request slice = batch_slice(&made, first, *sizes);
        trial_run(&slice);
    }
    batch_fini(&made);
}

/* The oracle sees one row at a time, so agreeing with it shows that the slot and the batch do not
 * matter. */
START_TEST(rows_are_right_in_any_slot_of_any_batch) {
    static const uint64_t sizes[] = {1, 2, 7, 8, 33, 65, 300, 1025, 4097, 66000, 28000};
    uint64_t random = suite_stream(__func__);
    sample_recipe plan = sample_recipe_draw(100000, 19, &random);
    plan.arrays = EVERYTHING;
    plan.kind = LOGITS_MIXED;
    plan.per_row = plan.faulty = true;
    plan.top_n = plan.kept_n = plan.asked_n = 3;
    run_in_slices(&plan, sizes, RK_COUNT(sizes));
    plan.rows = 160;
    plan.vocabulary = 32003;
    plan.arrays = FILTERS | GIVES(SEED) | GIVES(POSITION) | GIVES(OUT_STATUS);
    run_in_slices(&plan, sizes, 6);
}
END_TEST

/* A recipe with one of its numbers left open. */
typedef struct sweep {
    sample_recipe *plan;
    uint64_t *number;
} sweep;

static uint64_t sweep_hash(const void *context, uint64_t at) {
    const sweep *line = context;
    *line->number = at;
    request outline = sample_recipe_outline(line->plan);
    return trial_plan_hash(&outline);
}

static void sweep_run(const void *context, uint64_t at) {
    const sweep *line = context;
    *line->number = at;
    sample_recipe_run(line->plan);
}

static void sweep_boundaries(sample_recipe *plan, uint64_t *number, uint64_t most) {
    trial_visit_boundaries(1, most, &(sweep){plan, number}, sweep_hash, sweep_run);
    sweep_run(&(sweep){plan, number}, most / 4);
}

START_TEST(both_sides_of_each_boundary_between_sampling_routes_are_right) {
    enum { MOST_LOGITS = 1 << 21 };
    uint64_t random = suite_stream(__func__);
    for (unsigned i = 0; i < 3; i++) {
        sample_recipe plan = sample_recipe_draw(2, 1, &random);
        plan.dtype = (rankd_dtype)(RANKD_F16 + i);
        plan.arrays = i == 1 ? EVERYTHING : FILTERS | GIVES(SEED);
        plan.top_n = 5;
        sweep_boundaries(&plan, &plan.vocabulary, MOST_LOGITS / plan.rows);
        plan.vocabulary = (uint64_t)1100 << 2 * i;
        sweep_boundaries(&plan, &plan.rows, MOST_LOGITS / plan.vocabulary);
        plan.rows = 2;
        plan.arrays |= GIVES(OUT_TOP_TOKENS);
        sweep_boundaries(&plan, &plan.top_n, plan.vocabulary);
    }
}
END_TEST

/* Uses small shapes, and larger ones only if the route cannot serve those. */
static void exercise_route(const char *route, bool verifies, uint64_t *random) {
    enum { DRAWS_PER_SIZE = 400, MOST_BITS = 23 };
    unsigned left = small ? 4 : LOGITS_KIND_COUNT;
    for (unsigned bits = small || verifies ? 15 : 17; left && bits <= MOST_BITS; bits++) {
        for (unsigned draw = 0; left && draw < DRAWS_PER_SIZE; draw++) {
            sample_recipe plan = draw_any(bits, random);
            if (verifies)
                add_drafts(&plan);
            plan.route = route;
            plan.kind = LOGITS_KIND_COUNT - left;
            request outline = sample_recipe_outline(&plan);
            if (!trial_accepts(&outline, route))
                continue;
            sample_recipe_run(&plan);
            left--;
        }
    }
}

START_TEST(each_sampling_route_is_right_on_every_kind_of_logits) {
    uint64_t random = suite_stream(__func__);
    for (const char *const *route = tested->routes(RK_OP_SAMPLE); *route; route++)
        exercise_route(*route, false, &random);
    for (const char *const *route = tested->routes(RK_OP_VERIFY); *route; route++)
        exercise_route(*route, true, &random);
    ledger_audit(&rk_sample_operation);
    ledger_audit(&rk_verify_operation);
}
END_TEST

enum { DRAWS = 20000, DRAWN_FROM = 32 };

/* Pearson's chi-squared test of the tokens of a batch whose rows have one distribution. It fails by
 * chance once in three million. */
static rankd_status fit_reference(const void *context, const rk_args *answer, rankd_error *why) {
    (void)context;
    enum { LEAST_EXPECTED = 20, RARE = DRAWN_FROM };
    double chances[DRAWN_FROM], expected[DRAWN_FROM + 1] = {0}, seen[DRAWN_FROM + 1] = {0};
    oracle_distribution(&answer->sample, 0, chances);
    for (size_t token = 0; token < DRAWN_FROM; token++)
        expected[chances[token] * DRAWS < LEAST_EXPECTED ? RARE : token] += chances[token] * DRAWS;
    for (size_t row = 0; row < DRAWS; row++) {
        int64_t token = ((const int64_t *)answer->sample.out_tokens)[row];
        if (chances[token] == 0)
            return rk_fail(why, RANKD_INTERNAL, "the reference rules out token %" PRId64, token);
        seen[expected[token] > 0 ? token : RARE]++;
    }
    double statistic = 0, freedom = -1;
    for (size_t bin = 0; bin <= RARE; bin++) {
        if (expected[bin] == 0)
            continue;
        statistic += pow(seen[bin] - expected[bin], 2) / expected[bin];
        freedom++;
    }
    /* Wilson and Hilferty's approximation, at five standard deviations. */
    double variance = 2 / (9 * freedom),
           limit = freedom * pow(1 - variance + 5 * sqrt(variance), 3);
    return statistic < limit
               ? RANKD_OK
               : rk_fail(why, RANKD_INTERNAL, "chi-square is %g, past %g", statistic, limit);
}

START_TEST(draws_follow_the_reference_distribution) {
    static const struct {
        double temperature, min_p, top_k, top_p;
        unsigned flags;
    } settings[] = {
        {1, 0, 0, 1, 0},
        {0.6, 0, 0, 0.9, 0},
        {2, 0.3, 20, 0.8, 0},
        {1.3, 0, 6, 1, RANKD_SAMPLE_KEEP_TIES},
        {1, 0.3, 0, 0.8, RANKD_SAMPLE_MIN_P_LAST},
        {1, 0, 12, 0.7, RANKD_SAMPLE_TOP_P_WHOLE},
        {0.5, 0.05, 0, 0.9, RANKD_SAMPLE_TEMPERATURE_LAST},
    };
    uint64_t random = suite_stream(__func__);
    for (size_t round = 0; round < 2 * RK_COUNT(settings); round++) {
        const size_t i = round / 2;
        batch made;
        batch_init(&made, RANKD_F32, rankd_rows(DRAWS, DRAWN_FROM, 0), keygen_next(&random));
        made.asked.demand = fit_reference;
        batch_set_all(&made, RK_SAMPLE_TEMPERATURE, settings[i].temperature);
        batch_set_all(&made, RK_SAMPLE_MIN_P, settings[i].min_p);
        batch_set_all(&made, RK_SAMPLE_TOP_K, settings[i].top_k);
        batch_set_all(&made, RK_SAMPLE_TOP_P, settings[i].top_p);
        batch_set_all(&made, RK_SAMPLE_FLAGS,
                      settings[i].flags | (round % 2 ? RANKD_SAMPLE_GUMBEL : 0));
        batch_set_all(&made, i % 2 ? RK_SAMPLE_SEED : RK_SAMPLE_POSITION, keygen_next(&random));
        for (uint64_t row = 0; row < DRAWS; row++) {
            batch_set(&made, i % 2 ? RK_SAMPLE_POSITION : RK_SAMPLE_SEED, row, row);
            for (uint64_t token = 0; token < DRAWN_FROM; token++)
                batch_set_logit(&made, row, token, (double)(token * 5 % 8) / 2);
        }
        trial_run(&made.asked);
        batch_fini(&made);
    }
}
END_TEST

void add_random_samples(TCase *tests, scale size, const backend *engine) {
    tested = engine;
    small = size == SCALE_SMALL;
    tcase_add_test(tests, random_samples_are_right);
    tcase_add_test(tests, random_drafts_are_verified);
    tcase_add_test(tests, any_number_of_drafts_is_verified);
    tcase_add_test(tests, every_mix_of_flags_is_right_with_every_mix_of_filters);
    tcase_add_test(tests, any_number_of_top_tokens_is_right);
    tcase_add_test(tests, the_gumbel_draw_is_right_however_top_p_is_settled);
    if (!small) {
        tcase_add_test(tests, every_kind_of_logits_is_right_at_the_size_of_a_model);
        tcase_add_test(tests, vocabularies_beside_powers_of_two_are_right);
        tcase_add_test(tests, long_rows_are_right_however_they_are_divided);
        tcase_add_test(tests, the_largest_vocabulary_is_right);
        tcase_add_test(tests, rows_are_right_in_any_slot_of_any_batch);
        tcase_add_test(tests, draws_follow_the_reference_distribution);
    }
    if (engine->plan && !small)
        tcase_add_test(tests, both_sides_of_each_boundary_between_sampling_routes_are_right);
    if (engine->plan)
        tcase_add_test(tests, each_sampling_route_is_right_on_every_kind_of_logits);
}
