/* sort and topk on the rows of a CSV or TSV file, or on lines of text. */
#include "client/cli/table/table_job.h"

#include "client/cli/display.h"
#include "client/cli/formats/table_layout.h"
#include "client/cli/formats/table_types.h"
#include "client/cli/progress.h"
#include "client/cli/table/gather.h"
#include "proto/base/error.h"
#include "proto/base/size.h"

#include <malloc.h>

/* Options that only an array of numbers takes, and options that only rows with cells take. */
#define OPTIONS_ARRAY \
    (OPTION(DTYPE) | OPTION(ROUND) | OPTION(DETERMINISM) | OPTION(TIE_BREAK) | OPTION(ORDERING))
#define OPTIONS_CELLS \
    (OPTION(BY) | OPTION(SEPARATOR) | OPTION(NO_QUOTES) | OPTION(DECIMAL) | OPTION(NULL_WORDS))

/* A top-k keeps little of each batch, so larger ones would only take memory. */
enum { TOPK_BATCH_BYTES = 1 << 27, TOPK_BYTES_PER_WINNER = 1 << 12 };
enum { INDICES_PER_WRITE = 1 << 13 };

typedef struct table_job {
    job *job;
    uint64_t limit;
    table table;
    buffer top;
    batch batch;
    run_file runs;
    scratch indices;
    row_sink sink;
    uint64_t numbers_in_text[RANKD_MAX_SORT_KEYS], longest_row_bytes;
} table_job;

static bool has_binary_output(const job *j) {
    return j->opts->output && j->files[JOB_KEYS].format != FORMAT_TEXT;
}

/* The name that says whether the text is CSV or TSV. A pipe has none, so its output's counts. */
static const char *telling_name(const options *opts) {
    return strcmp(opts->operands[1], "-") == 0 && opts->output ? opts->output : opts->operands[1];
}

static bool is_words(const job *j) {
    return table_is_words(j->in.bytes.ahead, options_header(j->opts));
}

bool table_job_is_wanted(const job *j) {
    const options *opts = j->opts;
    if (opts->given & OPTIONS_TABLE || format_has_rows(opts->format))
        return true;
    if (j->in.format != FORMAT_TEXT || opts->by)
        return j->in.format == FORMAT_TEXT;
    return !opts->format && !(opts->given & OPTIONS_ARRAY) && !has_binary_output(j) &&
           (format_is_table(telling_name(opts)) || is_words(j));
}

static rankd_status find_hints(const job *j, table_hints *hints, rankd_error *error) {
    const options *opts = j->opts;
    if (j->in.format != FORMAT_TEXT)
        return options_restrict(opts, ~OPTIONS_TABLE, "a file that is not text", error);
    if (has_binary_output(j))
        return rk_invalid(error, "rows are written as they were read, so the output must be text; "
                                 "name it .csv, or save their order with --indices");
    bool is_named = !opts->format && format_is_table(telling_name(opts));
    bool has_tabs =
        opts->format == FORMAT_TSV || (is_named && format_separator(opts->operands[1]) == '\t');
    *hints = (table_hints){
        .is_lines = opts->format == FORMAT_LINES ||
                    (!opts->format && !is_named && !(opts->given & OPTIONS_CELLS) && is_words(j)),
        .separator = (char)(opts->separator ? opts->separator
                            : has_tabs      ? '\t'
                                            : 0),
        .no_quotes = opts->given & OPTION(NO_QUOTES),
        .skip_lines = opts->skip_lines,
        .header = options_header(opts),
        .style = {opts->decimal, opts->null_words},
        .by = opts->by};
    return hints->is_lines
               ? options_restrict(opts, ~(OPTIONS_ARRAY | OPTIONS_CELLS), "a file of lines", error)
               : options_restrict(opts, ~OPTIONS_ARRAY, "a table", error);
}

/* Leaves the first bytes of the input in `from->ahead`. */
static rankd_status find_types(table *t, source *from, rankd_error *error) {
    type_vote vote = {.table = t};
    span_take(&from->ahead, t->top_bytes);
    do {
        if (source_fill(from, error))
            return RANKD_INVALID_ARGUMENT;
    } while (type_vote_count(&vote, &from->ahead, from->ended));
    source_seek(from, 0);
    return source_fill(from, error) ? RANKD_INVALID_ARGUMENT : type_vote_conclude(&vote, error);
}

static rankd_status survey(table_job *tj, const table_hints *hints, rankd_error *error) {
    input *in = &tj->job->in;
    source *from = &in->bytes;
    table_guesses guesses;
    if (table_find_layout(from->ahead, from->ended, hints, &tj->table, &guesses, error))
        return RANKD_INVALID_ARGUMENT;
    const char *notes[] = {guesses.separator, guesses.header, guesses.order};
    for (size_t i = 0; i < RK_COUNT(notes); i++)
        if (notes[i][0])
            display_message("%s: %s", in->name, notes[i]);
    buffer_append(&tj->top, from->ahead.at, tj->table.top_bytes);
    if (tj->top.has_failed)
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "no memory for its header");
    if (from->is_stream && source_spool(from, tj->job->opts->temp_dir, error))
        return RANKD_INVALID_ARGUMENT;
    return find_types(&tj->table, from, error);
}

static void report_numbers_in_text(const table_job *tj) {
    progress_erase();
    for (uint32_t i = 0; i < tj->table.key_count; i++)
        if (tj->numbers_in_text[i])
            display_message("%s: ordered column %s as text, though it has numbers too; --by '%s "
                            "text' says that this is meant",
                            tj->job->in.name, tj->table.keys[i].name, tj->table.keys[i].name);
}

static void free_batch(table_job *tj) {
    batch_clear(&tj->batch);
    workspace_fini(&tj->job->space);
    tj->job->space = (workspace){0};
}

static rankd_status rank_next_batch(table_job *tj, ranking *order, rankd_error *error) {
    job *j = tj->job;
    batch *b = &tj->batch;
    free_batch(tj);
    rankd_error cause;
    rankd_status status = input_name_error(&j->in, batch_load(b, &cause), &cause, error);
    if (status)
        return status;
    for (size_t i = 0; i < b->chunk_count; i++)
        for (uint32_t key = 0; key < tj->table.key_count; key++)
            tj->numbers_in_text[key] += b->chunks[i].keys.cells[key].numbers;
    if (b->is_last)
        report_numbers_in_text(tj);
    return ranking_make(j, b, tj->limit, order, error);
}

/* The indices come from `order`, or else from the merge's temporary file. */
static rankd_status write_indices(table_job *tj, ranking order, rankd_error *error) {
    output *out = &tj->job->files[JOB_INDICES];
    if (!out->file)
        return RANKD_OK;
    array shape = array_vector(RANKD_I64, order.count);
    int64_t indices[INDICES_PER_WRITE];
    piece next = {&shape, .data = indices};
    do {
        next.count = rk_min(order.count - next.first, INDICES_PER_WRITE);
        for (uint64_t i = 0; order.rows && i < next.count; i++)
            indices[i] = order.rows[next.first + i];
        if ((!order.rows && scratch_read(&tj->indices, next.first * sizeof *indices, indices,
                                         piece_bytes(next), error)) ||
            output_write(out, next, error))
            return RANKD_INVALID_ARGUMENT;
    } while ((next.first += next.count) < order.count);
    return RANKD_OK;
}

static rankd_status open_sink(table_job *tj, rankd_error *error) {
    job *j = tj->job;
    output *out = &j->files[JOB_KEYS];
    if (j->prints && output_open(out, "-", FORMAT_TEXT, error))
        return RANKD_INVALID_ARGUMENT;
    return out->file ? row_sink_open(&tj->sink, out, j->prints, buffer_span(&tj->top), error)
                     : RANKD_OK;
}

static rankd_status write_batch(table_job *tj, ranking order, rankd_error *error) {
    job *j = tj->job;
    /* Commit before printing, since a reader such as head may end us with SIGPIPE. */
    if (write_indices(tj, order, error) ||
        (j->prints && output_commit(j->files, JOB_OUTPUTS, error)) || open_sink(tj, error) ||
        (tj->sink.out && gather_to_sink(&tj->batch, order, &tj->sink, error)))
        return RANKD_INVALID_ARGUMENT;
    output_begin_sync(&j->files[JOB_KEYS]);
    free_batch(tj); /* this is slow, so it is done while the disk is busy */
    return j->prints ? RANKD_OK : output_commit(j->files, JOB_OUTPUTS, error);
}

static rankd_status write_run(table_job *tj, ranking order, rankd_error *error) {
    for (uint64_t row = 0; row < tj->batch.rows; row++)
        tj->longest_row_bytes = rk_max(tj->longest_row_bytes, batch_row(&tj->batch, row).size);
    return gather_to_run(&tj->batch, order, &tj->runs, error);
}

/* `order` is that of the first batch. */
static rankd_status merge_batches(table_job *tj, ranking order, rankd_error *error) {
    job *j = tj->job;
    rankd_status status = scratch_open(&tj->runs.file, j->opts->temp_dir, 0, error);
    while (!status && !(status = write_run(tj, order, error)) && !tj->batch.is_last)
        status = rank_next_batch(tj, &order, error);
    free_batch(tj);
    if (status)
        return status;
    run_merge merge = {.memory_bytes = j->allowed.memory_bytes,
                       .limit = tj->limit,
                       .longest_record_bytes = 2 * tj->longest_row_bytes,
                       .is_unique = j->opts->given & OPTION(UNIQUE),
                       .sink = &tj->sink,
                       .indices = j->opts->indices ? &tj->indices : NULL};
    if ((merge.indices && scratch_open(&tj->indices, j->opts->temp_dir, 0, error)) ||
        open_sink(tj, error) || run_file_merge(&tj->runs, &merge, error) ||
        write_indices(tj, (ranking){.count = merge.count}, error))
        return RANKD_INVALID_ARGUMENT;
    return output_commit(j->files, JOB_OUTPUTS, error);
}

static rankd_status run(table_job *tj, bool descending, rankd_error *error) {
    job *j = tj->job;
    table *t = &tj->table;
    table_hints hints = {0};
    rankd_error cause;
    if (find_hints(j, &hints, error) ||
        input_name_error(&j->in, survey(tj, &hints, &cause), &cause, error) ||
        job_check_directions(j, t->has_directions, t->first_has_direction, error))
        return RANKD_INVALID_ARGUMENT;
    for (uint32_t i = 0; !t->has_directions && i < t->key_count; i++)
        t->keys[i].descending = descending;

    bool keeps_all = !(j->opts->given & (OPTION(K) | OPTION(UNIQUE)));
    if (keeps_all && output_reserve_bytes(&j->files[JOB_KEYS], j->in.bytes.size_bytes, error))
        return RANKD_INVALID_ARGUMENT;
    tj->batch = (batch){&j->in.bytes, t, &j->allowed,
                        rk_max(TOPK_BATCH_BYTES, rk_mul(tj->limit, TOPK_BYTES_PER_WINNER)),
                        .next = {t->top_bytes, t->top_lines, 0}};
    /* A byte is one step when it is parsed, and another if it is written. */
    uint64_t steps = j->opts->given & OPTION(K) ? 1 : 2;
    progress_begin(steps == 1 ? "selecting" : "sorting", steps * j->in.bytes.size_bytes,
                   1.0 / (double)steps);
    ranking order;
    rankd_status status = rank_next_batch(tj, &order, error);
    if (!status)
        status = (tj->batch.is_last ? write_batch : merge_batches)(tj, order, error);
    if (!status)
        row_sink_flush(&tj->sink);
    return status;
}

rankd_status table_job_run(job *j, bool descending, uint64_t limit, rankd_error *error) {
    /* Otherwise each thread reserves an arena of 64 MiB, which keeps what a batch has freed. */
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, (int)RK_KIB(128));
    table_job tj = {.job = j, .limit = limit};
    rankd_status status = run(&tj, descending, error);
    row_sink_fini(&tj.sink);
    scratch_close(&tj.indices);
    run_file_close(&tj.runs);
    batch_clear(&tj.batch);
    buffer_fini(&tj.top);
    return status;
}
