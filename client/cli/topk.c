/* rankctl topk. */
#include "client/cli/table/table_job.h"
#include "proto/base/error.h"
#include "proto/base/size.h"
#include "proto/ops/operation.h"

#include <inttypes.h>

static rankd_topk_args requirements(const options *opts) {
    return (rankd_topk_args){.size = sizeof(rankd_topk_args),
                             .smallest = opts->given & OPTION(SMALLEST),
                             .determinism = opts->determinism,
                             .tie_break = opts->tie_break,
                             .ordering = opts->ordering};
}

static rankd_status check(const options *opts, rankd_error *error) {
    if (!(opts->given & OPTION(K)))
        return rk_invalid(error, "topk needs to know how many keys to take, such as -k 10");
    if (opts->by && opts->given & (OPTION(DETERMINISM) | OPTION(TIE_BREAK) | OPTION(ORDERING)))
        return rk_invalid(error,
                          "with --by, the winners are always sorted and ties go to the "
                          "smaller index; leave out --determinism, --tie-break and --ordering");
    /* A request without keys can fail only for how its requirements are paired. */
    rankd_topk_args args = requirements(opts);
    args.dtype = RANKD_F32;
    rk_args loaded;
    return rk_args_load(&rk_topk_operation, &args, &loaded, error);
}

/* The order from --by puts the best record first, so records always ask for the smallest. */
static rankd_status request_topk(job *j, const rankd_topk_args *args, rankd_error *error) {
    if (!j->in.layout.record)
        return rankd_topk(j->client, args, &j->request, NULL, error);
    rankd_topk_records_args of_records = {.size = sizeof of_records,
                                          .shape = args->shape,
                                          .order = j->by.order,
                                          .records = args->keys,
                                          .out_records = args->out_keys,
                                          .out_indices = args->out_indices,
                                          .k = args->k,
                                          .smallest = true};
    return rankd_topk_records(j->client, &of_records, &j->request, NULL, error);
}

static rankd_status select_rows(job *j, const job_rows *rows, rankd_error *error) {
    rankd_topk_args args = requirements(j->opts);
    args.shape = rows->shape;
    args.dtype = rows->keys.dtype;
    args.k = rk_min(j->opts->k, rows->shape.length);
    args.keys = rows->keys.data;
    args.out_keys = rows->out_keys.data;
    args.out_indices = rows->out_indices.data;
    return request_topk(j, &args, error);
}

/* A long row is read in pieces. Each request holds the best k keys so far, in stable order,
 * followed by the next piece. Equal keys therefore stay in the order of the input, and every
 * tie-break gives what it would on the whole row. */
typedef struct running_topk {
    array keys; /* the best so far, then the piece */
    array out_keys, out_indices;
    array row_indices; /* the index in the row of each of the best so far */
    uint64_t piece_keys, best_count;
} running_topk;

/* How many keys of a piece fit in memory, if k is just as large. */
static uint64_t piece_capacity(const job *j) {
    const array *keys = &j->in.layout.shape;
    return budget_units(&j->allowed, keys, 2, 3 * array_item_bytes(keys) + 2 * sizeof(int64_t));
}

/* Reads the piece that starts at `first` in its row, and updates the best keys. */
static rankd_status add_piece(job *j, running_topk *top, uint64_t first, rankd_error *error) {
    uint64_t before = j->in.position, length = array_length(&j->in.layout.shape);
    void *next_keys = piece_at(piece_of_all(&top->keys), top->best_count);
    if (job_read(j, next_keys, rk_min(top->piece_keys, length - first), error))
        return RANKD_INVALID_ARGUMENT;
    rankd_topk_args args = requirements(j->opts);
    args.ordering = RANKD_ORDERING_STABLE_SORTED;
    args.shape = rankd_array(top->best_count + j->in.position - before);
    args.dtype = top->keys.dtype;
    args.k = rk_min(j->opts->k, args.shape.length);
    args.keys = top->keys.data;
    args.out_keys = top->out_keys.data;
    args.out_indices = top->out_indices.data;
    rankd_status status = request_topk(j, &args, error);
    if (status)
        return status;

    int64_t *out_indices = top->out_indices.data, *row_indices = top->row_indices.data;
    for (uint64_t i = 0; i < args.k; i++) {
        uint64_t index = (uint64_t)out_indices[i];
        out_indices[i] = index < top->best_count ? row_indices[index]
                                                 : (int64_t)(first + index - top->best_count);
    }
    top->best_count = args.k;
    memcpy(row_indices, out_indices, args.k * sizeof *row_indices);
    memcpy(top->keys.data, top->out_keys.data, args.k * array_item_bytes(&top->keys));
    return RANKD_OK;
}

static rankd_status select_in_pieces(job *j, uint64_t width, rankd_error *error) {
    const array *all = &j->in.layout.shape;
    uint64_t piece_keys = rk_min(piece_capacity(j), rk_max(width, JOB_PIECE_KEYS));
    running_topk top = {.keys = array_vector_like(all, width + piece_keys),
                        .out_keys = array_vector_like(all, width),
                        .out_indices = array_vector(RANKD_I64, width),
                        .row_indices = array_vector(RANKD_I64, width),
                        .piece_keys = piece_keys};
    array *arrays[] = {&top.out_keys, &top.out_indices, &top.row_indices, &top.keys};
    rankd_status status =
        workspace_place(&j->space, j->client, j->opts->engine, arrays, RK_COUNT(arrays), error);
    for (uint64_t row = 0; row < array_rows(all) && !status; row++) {
        top.best_count = 0;
        for (uint64_t first = 0; first < array_length(all) && !status; first += piece_keys)
            status = add_piece(j, &top, first, error);
        if (!status && top.best_count < width) /* a stream has turned out shorter than k */
            status = job_expect(j, top.best_count, error);
        if (!status && (width || row + 1 == array_rows(all)))
            status = job_emit(j, top.out_keys.data, top.row_indices.data, top.best_count, error);
    }
    return status;
}

static rankd_status work(job *j, rankd_error *error) {
    const options *opts = j->opts;
    if (table_job_is_wanted(j))
        return table_job_run(j, !(opts->given & OPTION(SMALLEST)), opts->k, error);
    const array *keys = &j->in.layout.shape;
    bool may_stream = opts->k <= rk_min(piece_capacity(j), JOB_PIECE_KEYS);
    if ((may_stream ? input_measure_lazily : input_measure)(&j->in, opts->temp_dir, error) ||
        job_find_order(j, !(opts->given & OPTION(SMALLEST)), error))
        return RANKD_INVALID_ARGUMENT;
    uint64_t width = rk_min(opts->k, array_length(keys));
    uint64_t most = piece_capacity(j);
    bool rows_fit = job_rows_that_fit(j, width, false);
    if (!rows_fit && rk_max(width, 1) > most)
        return rk_fail(error, RANKD_TOO_LARGE,
                       "k is %" PRIu64 ", but %s%s leaves room for %" PRIu64
                       "; raise that, or use sort, which works in any memory",
                       opts->k, j->allowed.limit,
                       command_is_remote(opts) ? " or the daemon's max-frame" : "", most);
    if (job_forbid_ties(j, width, error) || job_expect(j, width, error))
        return RANKD_INVALID_ARGUMENT;
    job_show_progress(j, "selecting", 0);
    bool is_long = array_count(keys) && array_length(keys) / 2 > rk_max(width, JOB_PIECE_KEYS);
    if (!rows_fit || (is_long && width <= most))
        return select_in_pieces(j, width, error);
    return job_by_rows(j, false, select_rows, error);
}

static rankd_status run(const options *opts, rankd_error *error) {
    return job_run(opts, true, work, error);
}

const command topk_command = {
    .name = "topk",
    .synopsis = " IN -k K [--smallest] [--by FIELDS] [-o VALUES] [--indices FILE]",
    .summary = "Takes the K largest keys along the last axis, or rows of a table, best first.",
    .takes_input = true,
    .accepts = OPTIONS_JOB | OPTION(K) | OPTION(SMALLEST) | OPTION(DETERMINISM) |
               OPTION(TIE_BREAK) | OPTION(ORDERING),
    .check = check,
    .run = run,
};
