/* Seeded random requests, each test sweeping one dimension and leaving the rest to chance. */
#include "proto/base/size.h"
#include "tests/conformance/recipe.h"
#include "tests/conformance/suite.h"
#include "tests/conformance/trial.h"

static const backend *tested;
static bool small;

static void run_random(rk_opcode code, unsigned count, unsigned bits, uint64_t *random) {
    for (unsigned i = 0; i < count; i++) {
        recipe plan = recipe_draw(code, bits, random);
        recipe_run(&plan);
    }
}

START_TEST(random_sorts_are_right) {
    uint64_t random = suite_stream(tcase_name());
    run_random(RK_OP_SORT, small ? 8 : 200, 12, &random);
    run_random(RK_OP_SORT, small ? 0 : 60, 18, &random);
}
END_TEST

START_TEST(random_topks_are_right) {
    uint64_t random = suite_stream(tcase_name());
    run_random(RK_OP_TOPK, small ? 12 : 400, 12, &random);
    run_random(RK_OP_TOPK, small ? 0 : 120, 19, &random);
}
END_TEST

/* Uses small shapes, and larger ones only if the route cannot serve those. */
static void exercise_route(rk_opcode code, const char *route, uint64_t *random) {
    enum { DRAWS_PER_SIZE = 400, MOST_BITS = 23 };
    unsigned left = small ? KEYGEN_KIND_COUNT : 3 * KEYGEN_KIND_COUNT;
    for (unsigned bits = small ? 15 : 17; left && bits <= MOST_BITS; bits++) {
        for (unsigned draw = 0; left && draw < DRAWS_PER_SIZE; draw++) {
            recipe plan = recipe_draw(code, bits, random);
            plan.route = route;
            plan.kind = (keygen_kind)(left % KEYGEN_KIND_COUNT);
            plan.outputs |= draw % 2 ? OUT_INDICES : OUT_KEYS;
            if (!plan.rows || !plan.length || !plan.k || !recipe_is_accepted(&plan))
                continue;
            recipe_run(&plan);
            left--;
        }
    }
}

START_TEST(each_route_is_right_on_every_kind_of_data) {
    uint64_t random = suite_stream(tcase_name());
    for (rk_opcode code = 0; code <= RK_OP_TOPK; code++)
        for (const char *const *route = tested->routes(code); *route; route++)
            exercise_route(code, *route, &random);
}
END_TEST

START_TEST(every_type_orders_every_kind_of_data) {
    uint64_t random = suite_stream(tcase_name());
    for (unsigned i = 0; i < 2 * DTYPE_COUNT * KEYGEN_KIND_COUNT; i++) {
        uint64_t length = 200 + draw_scaled(&random, 14);
        recipe plan = recipe_draw_rows(i % 2 ? RK_OP_SORT : RK_OP_TOPK, 2, length, &random);
        plan.dtype = (rankd_dtype)(RANKD_U8 + i / 2 % DTYPE_COUNT);
        plan.kind = (keygen_kind)(i / 2 / DTYPE_COUNT);
        plan.outputs |= OUT_KEYS;
        recipe_run(&plan);
    }
}
END_TEST

START_TEST(every_requirement_holds_among_ties) {
    static const struct {
        uint64_t rows, length, k;
    } sizes[] = {{9, 29, 5}, {3, 1500, 200}, {2, 40000, 50}, {1, 70000, 3000}};
    static const keygen_kind tied[] = {KEYGEN_SIXTEEN_VALUES, KEYGEN_SPECIALS, KEYGEN_ALL_EQUAL,
                                       KEYGEN_ZIPF, KEYGEN_MOSTLY_LOWEST};
    uint64_t random = suite_stream(tcase_name());
    for (unsigned i = 0; i < 2 * REQUIREMENT_COUNT; i++) {
        for (size_t s = 0; s < RK_COUNT(sizes); s++) {
            recipe plan = recipe_draw_rows(RK_OP_TOPK, sizes[s].rows, sizes[s].length, &random);
            plan.k = sizes[s].k;
            plan.kind = tied[keygen_next(&random) % RK_COUNT(tied)];
            plan.requirements = i / 2;
            plan.larger_first = i % 2;
            plan.outputs |= OUT_INDICES;
            recipe_run(&plan);
        }
    }
}
END_TEST

START_TEST(every_mix_of_outputs_works_in_every_layout) {
    uint64_t random = suite_stream(tcase_name());
    for (rk_opcode code = 0; code <= RK_OP_TOPK; code++) {
        unsigned mixes = code == RK_OP_SORT ? OUT_COUNTS : 2 * OUT_COUNTS;
        for (unsigned outputs = 1; outputs < mixes; outputs++) {
            for (layout shape = 0; shape < LAYOUT_COUNT; shape++) {
                uint64_t rows = shape == LAYOUT_ARRAY ? 1 : 5;
                recipe plan = recipe_draw_rows(code, rows, 9 + draw_scaled(&random, 13), &random);
                plan.layout = shape;
                plan.outputs = outputs;
                plan.value_bytes = 1U << (shape + outputs) % 5;
                recipe_run(&plan);
            }
        }
    }
}
END_TEST

/* A sort guesses its digits from a few keys, and the guess must not change the answer. */
START_TEST(columns_and_skewed_keys_sort_right) {
    static const rankd_dtype dtypes[] = {RANKD_F32, RANKD_I64, RANKD_I32, RANKD_F64};
    uint64_t random = suite_stream(tcase_name());
    for (unsigned kind = 0; kind < KEYGEN_COLUMNS_END; kind++) {
        for (unsigned i = 0; i < (small ? 1 : RK_COUNT(dtypes)) && kind != KEYGEN_KIND_COUNT; i++) {
            uint64_t length = small ? 12000 : 20000 + draw_scaled(&random, 21);
            recipe plan = recipe_draw_rows(RK_OP_SORT, 1, length, &random);
            plan.kind = (keygen_kind)kind;
            plan.dtype = dtypes[(kind + i) % RK_COUNT(dtypes)];
            recipe_run(&plan);
        }
    }
}
END_TEST

/* The GPU takes these by a pass for each byte that varies, with kernels for each mix of outputs. */
START_TEST(one_row_of_32_bit_keys_is_right_with_each_payload) {
    static const rankd_dtype dtypes[] = {RANKD_F32, RANKD_I32, RANKD_U32};
    static const unsigned outputs[] = {OUT_KEYS, OUT_KEYS | OUT_VALUES, OUT_KEYS | OUT_INDICES,
                                       OUT_VALUES, OUT_INDICES};
    uint64_t random = suite_stream(tcase_name());
    for (unsigned i = 0; i < RK_COUNT(outputs) * KEYGEN_COLUMNS_END; i++) {
        recipe plan = recipe_draw_rows(RK_OP_SORT, 1, 5000 + draw_scaled(&random, 17), &random);
        plan.layout = LAYOUT_ARRAY;
        plan.kind = (keygen_kind)(i / RK_COUNT(outputs));
        plan.dtype = dtypes[keygen_next(&random) % RK_COUNT(dtypes)];
        plan.outputs = outputs[i % RK_COUNT(outputs)];
        plan.value_bytes = sizeof(uint32_t);
        if (plan.kind != KEYGEN_KIND_COUNT)
            recipe_run(&plan);
    }
}
END_TEST

START_TEST(sorting_in_place_is_right_in_every_layout) {
    uint64_t random = suite_stream(tcase_name());
    for (layout shape = 0; shape < LAYOUT_COUNT; shape++) {
        for (uint64_t length = 25; length < 100000; length *= 7) {
            uint64_t rows = shape == LAYOUT_ARRAY ? 1 : 3;
            recipe plan = recipe_draw_rows(RK_OP_SORT, rows, length, &random);
            plan.layout = shape;
            plan.outputs |= OUT_KEYS;
            plan.in_place = OUT_KEYS | OUT_VALUES;
            recipe_run(&plan);
        }
    }
}
END_TEST

START_TEST(lengths_beside_powers_of_two_are_right) {
    enum { MOST_BITS = 21, LARGE_BITS = 18 };
    uint64_t random = suite_stream(tcase_name());
    for (unsigned bits = 0; bits <= MOST_BITS; bits++) {
        for (uint64_t step = 0; step < 3; step++) {
            for (rk_opcode code = 0; code <= RK_OP_TOPK; code++) {
                recipe plan = recipe_draw_rows(code, 1, ((uint64_t)1 << bits) + step - 1, &random);
                if (bits > LARGE_BITS) {
                    /* These keep the oracle's time linear. */
                    plan.outputs |= OUT_INDICES;
                    plan.k %= 10000;
                }
                recipe_run(&plan);
            }
        }
    }
}
END_TEST

START_TEST(more_rows_than_a_grid_dimension_holds_are_right) {
    uint64_t random = suite_stream(tcase_name());
    for (rk_opcode code = 0; code <= RK_OP_TOPK; code++) {
        for (layout shape = LAYOUT_ROWS; shape < LAYOUT_COUNT; shape++) {
            uint64_t length = shape == LAYOUT_TINY_AND_HUGE ? 300000 : 5;
            recipe plan = recipe_draw_rows(code, 66000, length, &random);
            plan.layout = shape;
            plan.k = 3;
            plan.spare_width = 0;
            recipe_run(&plan);
        }
    }
}
END_TEST

START_TEST(batches_of_logits_are_right) {
    static const uint64_t batches[] = {1, 8, 64, 256}, vocabularies[] = {128256, 50257};
    static const rankd_dtype dtypes[] = {RANKD_F32, RANKD_BF16};
    uint64_t random = suite_stream(tcase_name());
    for (unsigned i = 0; i < RK_COUNT(batches) * 4; i++) {
        recipe plan = {
            .code = RK_OP_TOPK,
            .seed = keygen_next(&random),
            .layout = LAYOUT_ROWS,
            .rows = batches[i / 4],
            .length = vocabularies[i / 2 % 2],
            .kind = KEYGEN_NORMAL,
            .dtype = dtypes[i % 2],
            .outputs = OUT_KEYS | OUT_INDICES,
            .larger_first = true,
            .k = 50,
            .requirements = REQUIREMENT_COUNT,
        };
        recipe_run(&plan);
    }
}
END_TEST

/* A guess that suits ordinary logits must not change the answer on any others. */
START_TEST(adversarial_logits_are_right) {
    uint64_t random = suite_stream(tcase_name());
    for (unsigned i = 0; i < 2 * KEYGEN_KIND_COUNT; i++) {
        recipe plan = recipe_draw_rows(RK_OP_TOPK, 1 + i % 3, 128256, &random);
        plan.kind = (keygen_kind)(i / 2);
        plan.dtype = i % 2 ? RANKD_BF16 : RANKD_F32;
        plan.outputs |= OUT_INDICES;
        plan.k = 50;
        recipe_run(&plan);
    }
}
END_TEST

/* A large k starts from a sample of the keys, and a misleading sample must not change the
 * answer. */
START_TEST(a_large_k_is_right_on_every_kind_of_data) {
    static const struct {
        uint64_t rows, length, k;
    } sizes[] = {{1, 128256, 1024}, {40, 8192, 2048}, {1, 1 << 19, 3000}};
    uint64_t random = suite_stream(tcase_name());
    for (unsigned i = 0; i < RK_COUNT(sizes) * KEYGEN_KIND_COUNT; i++) {
        size_t s = i % RK_COUNT(sizes);
        recipe plan = recipe_draw_rows(RK_OP_TOPK, sizes[s].rows, sizes[s].length, &random);
        plan.kind = (keygen_kind)(i / RK_COUNT(sizes));
        plan.outputs |= OUT_INDICES;
        plan.k = sizes[s].k;
        recipe_run(&plan);
    }
}
END_TEST

START_TEST(padded_rows_are_right_with_every_mix_of_starts_lengths_shifts_and_pages) {
    static const struct {
        uint64_t rows, length, k;
    } sizes[] = {{30, 100, 8}, {9, 3000, 512}, {5, 70001, 2048}, {3, 40000, 50}};
    uint64_t random = suite_stream(tcase_name());
    for (unsigned i = RK_COUNT(sizes); i < PADDING_MIXES * RK_COUNT(sizes); i++) {
        size_t s = i % RK_COUNT(sizes);
        recipe plan = recipe_draw_rows(RK_OP_TOPK, sizes[s].rows, sizes[s].length, &random);
        plan.layout = keygen_next(&random) % 2 ? LAYOUT_ROWS : LAYOUT_STRIDED_ROWS;
        plan.padding = i / RK_COUNT(sizes);
        plan.outputs |= OUT_INDICES;
        plan.k = sizes[s].k;
        recipe_run(&plan);
    }
}
END_TEST

/* These two types have kernels of their own on the GPU. */
START_TEST(the_types_of_attention_are_right_on_every_kind_of_data) {
    static const struct {
        uint64_t rows, length, k;
    } sizes[] = {{5, 8191, 512}, {2, 131075, 2048}, {140, 20011, 300}};
    uint64_t random = suite_stream(tcase_name());
    for (unsigned i = 0; i < 2 * RK_COUNT(sizes) * KEYGEN_KIND_COUNT; i++) {
        size_t s = i / 2 % RK_COUNT(sizes);
        recipe plan = recipe_draw_rows(RK_OP_TOPK, sizes[s].rows, sizes[s].length, &random);
        plan.dtype = i % 2 ? RANKD_BF16 : RANKD_F32;
        plan.kind = (keygen_kind)(i / 2 / RK_COUNT(sizes));
        plan.outputs |= OUT_INDICES;
        plan.k = sizes[s].k;
        recipe_run(&plan);
    }
}
END_TEST

/* Keys without indices or values may be counted instead of moved, if many share their leading
 * bits. */
START_TEST(bare_keys_are_right_on_every_route) {
    static const rankd_dtype dtypes[] = {RANKD_F32, RANKD_I32, RANKD_F64};
    uint64_t random = suite_stream(tcase_name());
    for (const char *const *route = tested->routes(RK_OP_SORT); *route; route++) {
        for (unsigned i = 0; i < RK_COUNT(dtypes) * KEYGEN_KIND_COUNT; i++) {
            recipe plan = recipe_draw_rows(RK_OP_SORT, 1, 90000, &random);
            plan.route = *route;
            plan.kind = (keygen_kind)(i / RK_COUNT(dtypes));
            plan.dtype = dtypes[i % RK_COUNT(dtypes)];
            plan.outputs = OUT_KEYS;
            if (recipe_is_accepted(&plan))
                recipe_run(&plan);
        }
    }
}
END_TEST

/* A recipe with one of its numbers left open. */
typedef struct sweep {
    recipe *plan;
    uint64_t *number;
} sweep;

static uint64_t sweep_hash(const void *context, uint64_t at) {
    const sweep *line = context;
    *line->number = at;
    return recipe_plan_hash(line->plan);
}

static void sweep_run(const void *context, uint64_t at) {
    const sweep *line = context;
    *line->number = at;
    recipe_run(line->plan);
}

static void sweep_boundaries(recipe *plan, uint64_t *number, uint64_t most) {
    plan->outputs |= OUT_INDICES;
    trial_visit_boundaries(0, most, &(sweep){plan, number}, sweep_hash, sweep_run);
}

START_TEST(both_sides_of_each_boundary_between_routes_are_right) {
    static const rankd_dtype dtypes[] = {RANKD_I8, RANKD_BF16, RANKD_F32, RANKD_F64};
    enum { MOST_KEYS = 1 << 21 };
    uint64_t random = suite_stream(tcase_name());
    for (size_t i = 0; i < RK_COUNT(dtypes); i++) {
        for (rk_opcode code = 0; code <= RK_OP_TOPK; code++) {
            recipe plan = recipe_draw_rows(code, 2, 0, &random);
            plan.dtype = dtypes[i];
            plan.k = 1 + draw_scaled(&random, 7);
            sweep_boundaries(&plan, &plan.length, MOST_KEYS / plan.rows);
            plan.length = (uint64_t)300 << 2 * i;
            sweep_boundaries(&plan, &plan.rows, MOST_KEYS / plan.length);
            plan.rows = 2;
            plan.length *= 4;
            sweep_boundaries(&plan, &plan.k, plan.length + 1);
        }
    }
}
END_TEST

void add_random_cases(Suite *suite, scale size, const backend *engine) {
    tested = engine;
    small = size == SCALE_SMALL;
    suite_add_trials(suite, random_sorts_are_right);
    suite_add_trials(suite, columns_and_skewed_keys_sort_right);
    suite_add_trials(suite, random_topks_are_right);
    if (engine->plan)
        suite_add_trials(suite, each_route_is_right_on_every_kind_of_data);
    if (small)
        return;
    suite_add_trials(suite, every_type_orders_every_kind_of_data);
    suite_add_trials(suite, every_requirement_holds_among_ties);
    suite_add_trials(suite, every_mix_of_outputs_works_in_every_layout);
    suite_add_trials(suite, one_row_of_32_bit_keys_is_right_with_each_payload);
    suite_add_trials(suite, sorting_in_place_is_right_in_every_layout);
    suite_add_trials(suite, lengths_beside_powers_of_two_are_right);
    suite_add_trials(suite, more_rows_than_a_grid_dimension_holds_are_right);
    suite_add_trials(suite, batches_of_logits_are_right);
    suite_add_trials(suite, adversarial_logits_are_right);
    suite_add_trials(suite, a_large_k_is_right_on_every_kind_of_data);
    suite_add_trials(suite,
                     padded_rows_are_right_with_every_mix_of_starts_lengths_shifts_and_pages);
    suite_add_trials(suite, the_types_of_attention_are_right_on_every_kind_of_data);
    if (!engine->plan)
        return;
    suite_add_trials(suite, bare_keys_are_right_on_every_route);
    suite_add_trials(suite, both_sides_of_each_boundary_between_routes_are_right);
}
