/* Top-k on the CPU. It is always deterministic, and prefers smaller indices unless it is told
 * otherwise, since neither costs anything here. */
#include "kernels/cpu/kernel.h"
#include "kernels/cpu/rows.h"
#include "kernels/cpu/select.h"
#include "kernels/cpu/split.h"
#include "kernels/padded_rows.h"
#include "proto/base/error.h"

#include <inttypes.h>
#include <string.h>

enum { ROUTE_ROWS, ROUTE_PARTS, ROUTE_SPLIT };
static const char *const routes[] = {
    [ROUTE_ROWS] = "rows", [ROUTE_PARTS] = "parts", [ROUTE_SPLIT] = "split", NULL};

/* Work is counted in keys scanned. */
enum {
    WORK_PER_THREAD = 1 << 20, /* about 100 us, against a wake-up of tens */
    RESULT_COST_KEYS = 128,
    MIN_PART_KEYS_PER_K = 16, /* below this, merging the parts' winners outweighs finding them */
    MIN_SPLIT_KEYS = 1 << 17,
    PADDING_PIECE = 1 << 20,   /* results between two checkpoints */
    MAX_UNCHECKED_WIDTH = 256, /* a whole batch of such rows is padded in a few milliseconds */
};

typedef struct topk_job {
    const rankd_topk_args *topk;
    const rk_team *team;
    rk_item_format format;
    rk_row_arrays arrays;
    rk_paging paging;
    bool sorted;
    uint64_t long_row;
    uint64_t longest_selected; /* of the rows that go through a selector */
    size_t max_selected_k;
    rk_shares selectors;
    rk_splitter splitter;
} topk_job;

/* How many results a row has room for: none if only the counts are wanted. */
static uint64_t output_width(const rankd_topk_args *topk) {
    return topk->out_keys || topk->out_indices || topk->out_values ? topk->width : 0;
}

static uint64_t max_k(const rankd_topk_args *topk) {
    uint64_t most = rk_min(output_width(topk), topk->shape.longest);
    return topk->row_k ? most : rk_min(most, topk->k);
}

/* A selector lies at the start of its own scratch, where another thread can absorb it. */
static rk_selector *take_selector(const topk_job *job, rk_scratch *scratch) {
    rk_selector *placed = rk_scratch_take(scratch, 1, sizeof *placed), measured;
    rk_selector_init(placed ? placed : &measured, &job->format, job->team, job->longest_selected,
                     job->max_selected_k, scratch);
    return placed;
}

static rk_selector *make_selector(const topk_job *job, size_t seat) {
    return take_selector(job, &(rk_scratch){rk_share(&job->selectors, seat), 0});
}

static void job_init(topk_job *job, const rk_cpu_plan *plan, const rankd_topk_args *topk,
                     const rk_team *team, rk_scratch *scratch) {
    const rankd_shape *shape = &topk->shape;
    *job = (topk_job){
        .topk = topk,
        .team = team,
        .format = rk_item_format_make(plan->cpu.isa, topk->dtype, !topk->smallest, shape->longest),
        .arrays = {topk->keys, topk->values, topk->out_keys, topk->out_indices, topk->out_values},
        .paging = RK_PAGING_OF(topk),
        .sorted = topk->ordering != RANKD_ORDERING_UNSORTED,
        .long_row = plan->long_row,
        .longest_selected = shape->longest,
    };
    job->format.index_bytes = (unsigned)rankd_dtype_bytes(topk->index_type);
    job->format.value_bytes = topk->value_bytes;
    if (topk->tie_break == RANKD_TIE_BREAK_PREFER_LARGER_INDEX)
        job->format.position_flip = job->format.position_mask;
    if (plan->route_index == ROUTE_SPLIT) {
        rk_splitter_init(&job->splitter, &job->format, team, shape->longest, scratch);
        job->longest_selected = shape->offsets ? job->long_row - 1 : 0;
    }
    job->max_selected_k = rk_min(max_k(topk), job->longest_selected);
    rk_scratch one_selector = {NULL, 0};
    take_selector(job, &one_selector);
    job->selectors = rk_shares_take(scratch, team->threads, one_selector.used_bytes);
}

/* The state of one row while it is being ranked. */
typedef struct row_pass {
    const topk_job *job;
    rk_row_arrays arrays;
    size_t length, k;
    rk_row_pages pages;
} row_pass;

/* Also writes the row's count. */
static row_pass begin_row(const topk_job *job, rk_row row) {
    const rankd_topk_args *topk = job->topk;
    if (topk->starts || topk->lengths) {
        rk_window window = rk_window_of(topk->starts, topk->lengths, row.index, (rk_u32)row.length);
        row.start += window.start;
        row.length = window.length;
    }
    uint64_t k = rk_min(topk->row_k ? (uint64_t)topk->row_k[row.index] : topk->k, row.length);
    uint64_t width = output_width(topk);
    if (topk->out_counts)
        topk->out_counts[row.index] = (int64_t)k;
    return (row_pass){job,
                      rk_row_arrays_at(&job->arrays, &job->format, row.start, row.index * width),
                      row.length, rk_min(k, width), rk_row_pages_of(&job->paging, row.index)};
}

static void pad(const row_pass *pass, uint64_t first) {
    const rk_item_format *format = &pass->job->format;
    uint64_t width = output_width(pass->job->topk);
    for (; first < width; first += PADDING_PIECE) {
        if (width > MAX_UNCHECKED_WIDTH && rk_team_stopped(pass->job->team))
            return;
        rk_row_arrays rest = rk_row_arrays_at(&pass->arrays, format, 0, first);
        size_t count = rk_min(PADDING_PIECE, width - first);
        if (rest.out_keys)
            memset(rest.out_keys, 0, count * format->key_bytes);
        if (rest.out_indices)
            memset(rest.out_indices, 0xff, count * format->index_bytes);
        if (rest.out_values)
            memset(rest.out_values, 0, count * format->value_bytes);
    }
}

static void map_indices(const row_pass *pass, size_t first, size_t end) {
    const rk_paging *paging = &pass->job->paging;
    int32_t *narrow = pass->arrays.out_indices;
    int64_t *wide = pass->arrays.out_indices;
    for (size_t at = first; at < end; at++) {
        if (paging->narrow)
            narrow[at] = (int32_t)rk_paged_index(paging, pass->pages, (rk_u32)narrow[at]);
        else
            wide[at] = rk_paged_index(paging, pass->pages, (rk_u32)wide[at]);
    }
}

static void emit(void *context, void *items, size_t first, size_t count) {
    const row_pass *pass = context;
    rk_items_emit(&pass->job->format, items, first, count, &pass->arrays);
    if (pass->arrays.out_indices && rk_paging_is_given(&pass->job->paging))
        map_indices(pass, first, first + count);
}

/* Returns how many results it wrote. */
static size_t emit_winners(row_pass *pass, rk_selector *selector) {
    size_t count = rk_selector_finish(selector, pass->job->sorted);
    emit(pass, selector->items, 0, count);
    return count;
}

static void select_short_rows(void *context, uint64_t first, uint64_t end, unsigned seat) {
    const topk_job *job = context;
    rk_selector *selector = make_selector(job, seat);
    for (uint64_t index = first; index < end; index++) {
        rk_row row = rk_row_at(&job->topk->shape, index);
        if (row.length >= job->long_row)
            continue;
        row_pass pass = begin_row(job, row);
        if (pass.k) {
            rk_selector_begin(selector, pass.k);
            rk_selector_scan(selector, pass.arrays.keys, 0, pass.length);
        }
        pad(&pass, pass.k ? emit_winners(&pass, selector) : 0);
    }
}

static void scan_part(void *context, size_t part, unsigned seat) {
    (void)seat;
    const row_pass *pass = context;
    size_t part_keys = rk_ceil_div(pass->length, pass->job->team->threads);
    size_t first = rk_min(part * part_keys, pass->length);
    rk_selector *selector = make_selector(pass->job, part);
    rk_selector_begin(selector, pass->k);
    rk_selector_scan(selector, pass->arrays.keys, first, rk_min(part_keys, pass->length - first));
}

static void select_by_parts(void *context, rk_row row) {
    const topk_job *job = context;
    row_pass pass = begin_row(job, row);
    size_t written = 0;
    if (pass.k && rk_team_run(job->team, job->team->threads, scan_part, &pass)) {
        rk_selector *all = rk_share(&job->selectors, 0);
        for (size_t part = 1; part < job->team->threads && !rk_team_stopped(job->team); part++)
            rk_selector_absorb(all, rk_share(&job->selectors, part));
        written = emit_winners(&pass, all);
    }
    pad(&pass, written);
}

static void pack(void *context, void *items, size_t first, size_t count) {
    const row_pass *pass = context;
    const rk_item_format *format = &pass->job->format;
    format->steps->pack(format, pass->arrays.keys, first, count, items);
}

static void restore_indices(void *context, void *items, size_t first, size_t count) {
    const topk_job *job = ((const row_pass *)context)->job;
    job->format.steps->items->flip(items, count, job->format.position_flip,
                                   rk_item_at(&job->format, job->splitter.items, first));
}

static void select_by_split(void *context, rk_row row) {
    const topk_job *job = context;
    const rk_splitter *splitter = &job->splitter;
    row_pass pass = begin_row(job, row);
    size_t k = pass.k;
    if (k && !job->format.position_flip) {
        rk_splitter_run(splitter,
                        &(rk_split_order){pass.length, k, job->sorted, pack, emit, &pass});
    } else if (k) {
        /* Larger indices win ties, yet come later among the winners: that takes two orders. */
        rk_split_order choose = {pass.length, k, false, pack, restore_indices, &pass};
        if (rk_splitter_run(splitter, &choose))
            rk_splitter_run(splitter, &(rk_split_order){k, k, job->sorted, NULL, emit, &pass});
    }
    pad(&pass, k);
}

static bool run_topk(const rk_cpu_plan *plan, const rk_args *args, void *scratch,
                     const rk_team *team) {
    const rankd_topk_args *topk = &args->topk;
    if (!output_width(topk) && !topk->out_counts)
        return true;
    topk_job job;
    job_init(&job, plan, topk, team, &(rk_scratch){scratch, 0});
    rk_row_walk walk = {&topk->shape, job.long_row, select_short_rows,
                        plan->route_index == ROUTE_SPLIT ? select_by_split : select_by_parts, &job};
    return rk_rows_walk(team, &walk);
}

static rankd_status plan_topk(const rk_args *args, rk_cpu_plan *plan, rankd_error *error) {
    const rankd_topk_args *topk = &args->topk;
    const rankd_shape *shape = &topk->shape;
    uint64_t k = max_k(topk), results = rk_mul(shape->rows, rk_max(k, 1));
    uint64_t work = rk_add(k ? rk_rows_work(shape) : 0, rk_mul(results, RESULT_COST_KEYS));
    unsigned threads = rk_threads_for(work, WORK_PER_THREAD, plan->cpu.threads);
    unsigned parts = rk_threads_for(shape->longest, rk_max(k, 1) * MIN_PART_KEYS_PER_K, threads);
    uint64_t long_row = rk_rows_sharing_length(shape, threads, MIN_SPLIT_KEYS);

    if (plan->route_index == RK_BEST_ROUTE) {
        if (k > RK_MAX_SELECT_K)
            plan->route_index = ROUTE_SPLIT;
        else if (shape->longest < long_row)
            plan->route_index = ROUTE_ROWS;
        else
            plan->route_index = parts > 1 ? ROUTE_PARTS : ROUTE_SPLIT;
        if (plan->route_index == ROUTE_PARTS)
            threads = parts;
    } else if (plan->route_index == ROUTE_PARTS) {
        /* Named, it cuts even a short row: one part would be route rows. */
        threads = plan->cpu.threads ? plan->cpu.threads : 1;
    }
    if (plan->route_index == ROUTE_SPLIT)
        long_row = rk_min(long_row, RK_MAX_SELECT_K + 1);
    else if (k > RK_MAX_SELECT_K)
        return rk_fail(error, RANKD_UNSUPPORTED,
                       "k is up to %" PRIu64 ", but route %s selects at most %d; use split", k,
                       routes[plan->route_index], RK_MAX_SELECT_K);
    if (plan->route_index == ROUTE_ROWS) {
        plan->long_row = RK_NO_LONG_ROW;
        threads = rk_threads_for(shape->rows, 1, threads);
    } else {
        plan->long_row = rk_max(rk_min(long_row, shape->longest), 1);
    }
    plan->cpu.threads = threads;

    topk_job job;
    rk_scratch scratch = {NULL, 0};
    job_init(&job, plan, topk, &(rk_team){.threads = threads}, &scratch);
    plan->scratch_bytes = scratch.used_bytes;
    return RANKD_OK;
}

const rk_cpu_kernel rk_cpu_topk_kernel = {routes, plan_topk, run_topk, NULL};
