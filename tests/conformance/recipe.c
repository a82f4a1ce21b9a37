/* Seeded random sort and top-k requests. */
#include "tests/conformance/recipe.h"

#include "proto/base/size.h"
#include "tests/conformance/trial.h"

#include <stdlib.h>

/* Keeps the padding of many short rows beside a long one within reason. */
#define MAX_RESULTS ((uint64_t)1 << 22)

static uint64_t draw_below(uint64_t *random, uint64_t bound) {
    return keygen_next(random) % bound;
}

uint64_t draw_scaled(uint64_t *random, unsigned bits) {
    uint64_t bound = (uint64_t)1 << draw_below(random, bits + 1);
    return bound / 2 + draw_below(random, bound - bound / 2);
}

static uint64_t draw_k(uint64_t *random, uint64_t length) {
    switch (draw_below(random, 12)) {
    case 0:
        return 1022 + draw_below(random, 5);
    case 1:
        return 2000 + draw_below(random, 7000);
    case 2:
        return draw_below(random, length + 1);
    case 3:
        return length - (length > 0) + draw_below(random, 3);
    case 4:
        return draw_below(random, 4) ? 2 * length + 7 : UINT64_MAX >> draw_below(random, 34);
    case 5:
    case 6:
        return draw_scaled(random, 10);
    default:
        return 1 + draw_below(random, 64);
    }
}

recipe recipe_draw_rows(rk_opcode code, uint64_t rows, uint64_t length, uint64_t *random) {
    static const rankd_dtype index_types[] = {RANKD_DTYPE_UNSET, RANKD_I32, RANKD_I32, RANKD_I64};
    recipe plan = {.code = code, .layout = LAYOUT_ROWS, .rows = rows, .length = length};
    plan.seed = keygen_next(random);
    plan.kind = (keygen_kind)draw_below(random, KEYGEN_KIND_COUNT);
    plan.dtype = (rankd_dtype)(RANKD_U8 + draw_below(random, DTYPE_COUNT));
    plan.index_type = index_types[draw_below(random, RK_COUNT(index_types))];
    plan.value_bytes = 1U << draw_below(random, 5);
    plan.outputs = 1 + (unsigned)draw_below(random, code == RK_OP_SORT ? 7 : 15);
    plan.larger_first = draw_below(random, 2);
    plan.in_place = draw_below(random, 3) ? 0 : (unsigned)draw_below(random, 8);
    plan.k = draw_k(random, length);
    plan.per_row_k = draw_below(random, 5) == 0;
    plan.spare_width = draw_below(random, 4) ? 0 : draw_scaled(random, 6);
    plan.requirements = (unsigned)draw_below(random, REQUIREMENT_COUNT + 5);
    return plan;
}

recipe recipe_draw(rk_opcode code, unsigned bits, uint64_t *random) {
    layout shape = (layout)draw_below(random, LAYOUT_COUNT);
    uint64_t length = draw_scaled(random, bits);
    length = rk_max(length, draw_scaled(random, bits));
    uint64_t most_rows = ((uint64_t)1 << bits) / (shape == LAYOUT_TINY_AND_HUGE ? 8 : length + 1);
    uint64_t rows = draw_below(random, 50) ? 1 + draw_scaled(random, 12) % (most_rows + 1) : 0;
    recipe plan = recipe_draw_rows(code, shape == LAYOUT_ARRAY ? 1 : rows, length, random);
    plan.layout = shape;
    plan.padding = plan.seed % 3 ? 0 : (unsigned)(plan.seed / 3 % PADDING_MIXES);
    return plan;
}

/* A request with its control arrays, which is all that a planner needs. */
typedef struct draft {
    request asked;
    int64_t *offsets, *row_k;
    int32_t *starts, *lengths, *shifts, *table, *table_rows;
    uint64_t span, longest;
} draft;

static uint64_t draw_segment(const recipe *plan, uint64_t row, uint64_t *random) {
    if (row == plan->seed % plan->rows)
        return plan->length;
    if (plan->layout == LAYOUT_TINY_AND_HUGE)
        return draw_below(random, rk_min(plan->length, 4) + 1);
    return draw_below(random, 5) ? draw_below(random, plan->length + 1) : 0;
}

static rankd_shape draft_shape(draft *made, const recipe *plan, uint64_t *random) {
    made->longest = plan->length;
    if (plan->layout < LAYOUT_SEGMENTS) {
        uint64_t gap = plan->layout == LAYOUT_STRIDED_ROWS ? 1 + draw_scaled(random, 6) : 0;
        made->span = plan->rows * (plan->length + gap);
        if (plan->layout == LAYOUT_ARRAY)
            return rankd_array(plan->length);
        return rankd_rows(plan->rows, plan->length, gap ? plan->length + gap : 0);
    }
    bool promises_longest = draw_below(random, 4);
    made->offsets = allocate((plan->rows + 1) * sizeof *made->offsets);
    made->offsets[0] = (int64_t)draw_scaled(random, 4);
    for (uint64_t row = 0; row < plan->rows; row++)
        made->offsets[row + 1] = made->offsets[row] + (int64_t)draw_segment(plan, row, random);
    made->span = (uint64_t)made->offsets[plan->rows] + draw_scaled(random, 4);
    rankd_shape shape = rankd_segments(made->offsets, plan->rows, made->span);
    shape.longest = promises_longest ? plan->length : 0;
    return shape;
}

static void *wanted_if(unsigned outputs) {
    return outputs ? job_wanted : NULL;
}

static rankd_sort_args draft_sort(const recipe *plan, rankd_shape shape) {
    return (rankd_sort_args){
        .size = sizeof(rankd_sort_args),
        .shape = shape,
        .dtype = plan->dtype,
        .index_type = plan->index_type,
        .value_bytes = plan->outputs & OUT_VALUES ? plan->value_bytes : 0,
        .descending = plan->larger_first,
        .keys = job_wanted,
        .values = wanted_if(plan->outputs & OUT_VALUES),
        .out_keys = wanted_if(plan->outputs & OUT_KEYS),
        .out_indices = wanted_if(plan->outputs & OUT_INDICES),
        .out_values = wanted_if(plan->outputs & OUT_VALUES),
    };
}

static void set_requirements(rankd_topk_args *topk, unsigned number) {
    static const struct {
        rankd_determinism determinism;
        rankd_tie_break tie_break;
    } pairs[] = {
        {RANKD_DETERMINISM_GPU_TO_GPU, RANKD_TIE_BREAK_PREFER_SMALLER_INDEX},
        {RANKD_DETERMINISM_GPU_TO_GPU, RANKD_TIE_BREAK_PREFER_LARGER_INDEX},
        {RANKD_DETERMINISM_GPU_TO_GPU, RANKD_TIE_BREAK_UNSPECIFIED},
        {RANKD_DETERMINISM_RUN_TO_RUN, RANKD_TIE_BREAK_UNSPECIFIED},
        {RANKD_DETERMINISM_NOT_GUARANTEED, RANKD_TIE_BREAK_UNSPECIFIED},
    };
    if (number >= REQUIREMENT_COUNT)
        return;
    topk->determinism = pairs[number / 3].determinism;
    topk->tie_break = pairs[number / 3].tie_break;
    topk->ordering = (rankd_ordering)(RANKD_ORDERING_STABLE_SORTED + number % 3);
}

/* Numbers up to `most`, and a few that are out of range. */
static int32_t *draw_numbers(uint64_t count, uint64_t most, uint64_t *random) {
    const int32_t wild[] = {-1, INT32_MIN, INT32_MAX, (int32_t)most + 1};
    int32_t *numbers = allocate((count + 1) * sizeof *numbers);
    for (uint64_t i = 0; i < count; i++)
        numbers[i] = draw_below(random, 12) ? (int32_t)draw_below(random, most + 1)
                                            : wild[draw_below(random, RK_COUNT(wild))];
    return numbers;
}

/* The table is often too narrow for the row. */
static rankd_pages draft_pages(draft *made, const recipe *plan, uint64_t *random) {
    rankd_pages pages = {.size = draw_below(random, 3) ? (uint64_t)1 << draw_below(random, 9) : 0};
    pages.width =
        (plan->length - plan->length / 8 * draw_below(random, 2)) / rk_max(pages.size, 1) + 1;
    pages.stride = draw_below(random, 5) ? pages.width + draw_below(random, 3) : 0;
    uint64_t count = plan->rows;
    if (plan->padding & WITH_PAGE_ROWS) {
        pages.count = count = 1 + draw_below(random, plan->rows + 1);
        pages.rows = made->table_rows = draw_numbers(plan->rows, count - 1, random);
    }
    pages.table = made->table = draw_numbers(count * pages.stride + pages.width, 1 << 20, random);
    return pages;
}

static void draft_padding(draft *made, const recipe *plan, rankd_topk_args *topk,
                          uint64_t *random) {
    if (plan->padding & WITH_STARTS)
        topk->starts = made->starts = draw_numbers(plan->rows, plan->length / 3, random);
    if (plan->padding & WITH_LENGTHS)
        topk->lengths = made->lengths = draw_numbers(plan->rows, plan->length, random);
    if (plan->padding & WITH_SHIFTS)
        topk->shifts = made->shifts = draw_numbers(plan->rows, plan->length / 4, random);
    if (plan->padding & (WITH_PAGES | WITH_PAGE_ROWS))
        topk->pages = draft_pages(made, plan, random);
}

static rankd_topk_args draft_topk(draft *made, const recipe *plan, rankd_shape shape,
                                  uint64_t *random) {
    uint64_t k = plan->k;
    uint64_t widest = rk_max(MAX_RESULTS / (plan->rows + 1), 1);
    if (rk_min(k, made->longest) > widest)
        k = widest;
    /* A width of 0 would stand for k. */
    uint64_t width = rk_max(rk_min(k, made->longest), k > 0) + plan->spare_width;
    if (k > width && shape.offsets) {
        /* Unless it is promised that no segment is longer, k might not fit the width. */
        shape.longest = made->longest;
        if (!made->longest)
            k = width;
    }
    rankd_topk_args topk = {
        .size = sizeof topk,
        .shape = shape,
        .dtype = plan->dtype,
        .index_type = plan->index_type,
        .value_bytes = plan->outputs & OUT_VALUES ? plan->value_bytes : 0,
        .smallest = !plan->larger_first,
        .k = k,
        .width = width == k ? 0 : width,
        .keys = job_wanted,
        .values = wanted_if(plan->outputs & OUT_VALUES),
        .out_keys = wanted_if(plan->outputs & OUT_KEYS),
        .out_indices = wanted_if(plan->outputs & OUT_INDICES),
        .out_values = wanted_if(plan->outputs & OUT_VALUES),
        .out_counts = wanted_if(plan->outputs & OUT_COUNTS),
    };
    set_requirements(&topk, plan->requirements);
    if (plan->per_row_k) {
        k = rk_min(k, INT64_MAX);
        topk.row_k = made->row_k = allocate((plan->rows + 1) * sizeof *made->row_k);
        for (uint64_t row = 0; row < plan->rows; row++)
            made->row_k[row] =
                (int64_t)(draw_below(random, 3) ? draw_below(random, rk_min(k, width) + 1) : k);
        topk.k = 0;
        topk.width = width;
    }
    if (!shape.offsets)
        draft_padding(made, plan, &topk, random);
    return topk;
}

static draft draft_make(const recipe *plan) {
    uint64_t random = plan->seed;
    draft made = {
        .asked = {.data = keygen_name(plan->kind), .seed = plan->seed, .route = plan->route}};
    rankd_shape shape = draft_shape(&made, plan, &random);
    if (plan->code == RK_OP_SORT) {
        made.asked.operation = &rk_sort_operation;
        made.asked.args.sort = draft_sort(plan, shape);
    } else {
        made.asked.operation = &rk_topk_operation;
        made.asked.args.topk = draft_topk(&made, plan, shape, &random);
    }
    return made;
}

static void draft_free(draft *made) {
    free(made->offsets);
    free(made->row_k);
    free(made->starts);
    free(made->lengths);
    free(made->shifts);
    free(made->table);
    free(made->table_rows);
}

void recipe_run(const recipe *plan) {
    draft made = draft_make(plan);
    void *keys = allocate(made.span * rankd_dtype_bytes(plan->dtype) + 1), *values = NULL;
    keygen_fill(keys, plan->dtype, made.span, plan->kind, plan->seed);
    if (plan->outputs & OUT_VALUES) {
        uint64_t words = made.span * plan->value_bytes / sizeof(uint64_t) + 1;
        values = allocate(words * sizeof(uint64_t));
        keygen_fill(values, RANKD_U64, words, KEYGEN_RANDOM_BITS, ~plan->seed);
    }
    if (plan->code == RK_OP_SORT) {
        rankd_sort_args *sort = &made.asked.args.sort;
        sort->keys = keys;
        sort->values = values;
        if (plan->in_place & plan->outputs & OUT_KEYS)
            sort->out_keys = keys;
        if (plan->in_place & OUT_VALUES)
            sort->out_values = values;
    } else {
        made.asked.args.topk.keys = keys;
        made.asked.args.topk.values = values;
    }
    trial_run(&made.asked);
    free(keys);
    free(values);
    draft_free(&made);
}

bool recipe_is_accepted(const recipe *plan) {
    draft made = draft_make(plan);
    bool accepted = trial_accepts(&made.asked, plan->route);
    draft_free(&made);
    return accepted;
}

uint64_t recipe_plan_hash(const recipe *plan) {
    draft made = draft_make(plan);
    uint64_t hash = trial_plan_hash(&made.asked);
    draft_free(&made);
    return hash;
}
