/* What sort and topk have in common: reading a file in pieces, and writing or printing the results.
 */
#include "client/cli/job.h"

#include "client/cli/print.h"
#include "client/cli/progress.h"
#include "proto/base/error.h"
#include "proto/base/size.h"

#include <unistd.h>

enum { RESULTS_PER_WRITE = 1 << 20 }; /* between updates of the progress bar */

rankd_status job_open_output(output *out, const char *path, const options *opts,
                             file_format input_format, rankd_error *error) {
    file_format format = opts->output_format;
    /* A file that is sorted in place keeps its format, even under a misleading name. */
    if (!format && strcmp(path, opts->operands[1]) != 0) {
        if (format_check_output_name(path, error))
            return RANKD_INVALID_ARGUMENT;
        format = format_of_path(path);
    }
    return output_open(out, path, format ? format : input_format, error);
}

static rankd_status open_outputs(job *j, rankd_error *error) {
    const options *opts = j->opts;
    const char *paths[JOB_OUTPUTS] = {[JOB_KEYS] = opts->output, [JOB_INDICES] = opts->indices};
    for (size_t i = 0; i < JOB_OUTPUTS; i++)
        if (paths[i] && job_open_output(&j->files[i], paths[i], opts, j->in.format, error))
            return RANKD_INVALID_ARGUMENT;
    if (opts->output && opts->indices &&
        output_collides(&j->files[JOB_KEYS], &j->files[JOB_INDICES]))
        return rk_invalid(error, "-o and --indices both lead to %s; give each its own file",
                          opts->output);
    j->prints = !opts->output && !output_is_stdout(&j->files[JOB_INDICES]);
    return RANKD_OK;
}

rankd_status job_run(const options *opts, bool prints_indices,
                     rankd_status (*work)(job *j, rankd_error *error), rankd_error *error) {
    job j = {
        .opts = opts, .request = command_request_options(opts), .prints_indices = prints_indices};
    file_format format = format_has_rows(opts->format) ? FORMAT_TEXT : opts->format;
    rankd_status status =
        input_open(&j.in, opts->operands[1], format, opts->dtype, options_header(opts), error);
    /* Raw keys need a type and have no columns, so this is text with control characters in it. */
    if (j.in.format == FORMAT_RAW && !format && !opts->dtype && opts->by)
        j.in.format = FORMAT_TEXT;
    if (!status && j.in.format != FORMAT_TEXT && (opts->given & OPTION(HEADER)))
        status = rk_invalid(error, "%s is not text, so --header has no line to skip", j.in.name);
    if (!status)
        status = open_outputs(&j, error);
    if (!status)
        status = command_connect(opts, &j.client, error);
    if (!status)
        status = budget_init(&j.allowed, j.client, opts, error);
    if (!status)
        status = work(&j, error);

    progress_end();
    input_close(&j.in);
    for (size_t i = 0; i < JOB_OUTPUTS; i++)
        output_close(&j.files[i]);
    workspace_fini(&j.space);
    rankd_close(j.client);
    return status;
}

static rankd_status find_order(job *j, rankd_error *error) {
    const record_type *type = j->in.layout.record;
    if (type && j->opts->by)
        return order_by_parse(j->opts->by, type, &j->by, error);
    if (type)
        return order_by_refuse("it holds a structured array, so give its order with --by", type,
                               error);
    return j->opts->by
               ? rk_invalid(error,
                            "it has no fields; --by is for CSV, TSV and structured .npy files")
               : RANKD_OK;
}

rankd_status job_check_directions(const job *j, bool has_directions, bool first_has_direction,
                                  rankd_error *error) {
    if (has_directions && j->opts->given & (OPTION(DESCENDING) | OPTION(SMALLEST)))
        return rk_invalid(error, "--by gives directions of its own, so leave out %s",
                          j->opts->given & OPTION(SMALLEST) ? "--smallest" : "--descending");
    if (has_directions && !first_has_direction && j->opts->given & OPTION(K))
        return rk_invalid(error, "--by gives a later field a direction, so give the first one too: "
                                 "desc takes the largest, and asc the smallest");
    return RANKD_OK;
}

rankd_status job_find_order(job *j, bool descending, rankd_error *error) {
    rankd_error cause;
    if (find_order(j, &cause))
        return rk_invalid(error, "%s: %s", j->in.name, cause.message);
    if (job_check_directions(j, j->by.has_directions, j->by.first_has_direction, error))
        return RANKD_INVALID_ARGUMENT;
    for (uint32_t i = 0; !j->by.has_directions && i < j->by.order.field_count; i++)
        j->by.order.fields[i].descending = descending;
    return RANKD_OK;
}

rankd_status job_forbid_ties(job *j, uint64_t winners, rankd_error *error) {
    const options *opts = j->opts;
    if (!winners || (opts->given & OPTION(ROUND)))
        return RANKD_OK;
    tie_rules rules = {.winners = winners,
                       .smallest = opts->given & OPTION(SMALLEST),
                       .memory_bytes = j->allowed.spare_bytes,
                       .temp_dir = opts->temp_dir};
    return input_forbid_ties(&j->in, rules, error);
}

rankd_status job_read(job *j, void *keys, uint64_t count, rankd_error *error) {
    rankd_status status = input_read(&j->in, keys, count, error);
    if (!status)
        order_by_encode(&j->by, (piece){.count = count, .data = keys});
    return status;
}

bool job_wants_indices(const job *j) {
    return j->opts->indices || (j->prints && j->prints_indices);
}

void job_show_progress(const job *j, const char *label, uint64_t other_steps) {
    const array *keys = &j->in.layout.shape;
    uint64_t steps = array_count(keys) + array_count(&j->results[JOB_KEYS]) + other_steps;
    if (j->in.length_unknown)
        progress_begin(label, 0, (double)array_item_bytes(keys));
    else
        progress_begin(label, steps, (double)array_bytes(keys) / (double)rk_max(steps, 1));
}

rankd_status job_expect(job *j, uint64_t width, rankd_error *error) {
    const array *keys = &j->in.layout.shape;
    j->results[JOB_KEYS] = array_like(keys, keys->dtype, width);
    j->results[JOB_INDICES] = array_like(keys, RANKD_I64, width);
    for (size_t i = 0; i < JOB_OUTPUTS; i++)
        if (output_reserve(&j->files[i], &j->results[i], error))
            return RANKD_INVALID_ARGUMENT;
    return RANKD_OK;
}

static bool has_terminal_output(const job *j) {
    bool found = j->prints && isatty(STDOUT_FILENO);
    for (size_t i = 0; i < JOB_OUTPUTS; i++)
        found |= j->files[i].file && isatty(fileno(j->files[i].file));
    return found;
}

static rankd_status write_files(job *j, piece keys, piece indices, rankd_error *error) {
    output *files = j->files;
    do {
        piece next = piece_take(&keys, RESULTS_PER_WRITE);
        if ((files[JOB_KEYS].file && output_write(&files[JOB_KEYS], next, error)) ||
            (files[JOB_INDICES].file &&
             output_write(&files[JOB_INDICES], piece_take(&indices, next.count), error)))
            return RANKD_INVALID_ARGUMENT;
        progress_add(next.count);
    } while (keys.count);
    return RANKD_OK;
}

rankd_status job_emit(job *j, void *keys, int64_t *indices, uint64_t count, rankd_error *error) {
    piece next = {&j->results[JOB_KEYS], j->emitted, count, keys};
    bool is_last = (j->emitted += count) == array_count(next.shape);
    order_by_decode(&j->by, next);
    if (has_terminal_output(j))
        progress_end(); /* or it would be drawn among the results */
    if (write_files(j, next, (piece){&j->results[JOB_INDICES], next.first, count, indices}, error))
        return RANKD_INVALID_ARGUMENT;
    /* Commit before printing, since a reader such as head may end us with SIGPIPE. */
    if (is_last && output_commit(j->files, JOB_OUTPUTS, error))
        return RANKD_INVALID_ARGUMENT;
    if (j->prints && j->prints_indices)
        print_ranking(next, indices, array_length(&j->in.layout.shape));
    else if (j->prints)
        print_keys(next);
    return j->prints ? print_check(error) : RANKD_OK;
}

uint64_t job_rows_that_fit(const job *j, uint64_t width, bool in_place) {
    const array *keys = &j->in.layout.shape;
    uint64_t length = array_length(keys), key_bytes = array_item_bytes(keys);
    uint64_t result_bytes =
        (in_place ? 0 : key_bytes) + (job_wants_indices(j) ? sizeof(int64_t) : 0);
    uint64_t row_bytes = rk_add(rk_mul(length, key_bytes), rk_mul(width, result_bytes));
    return array_count(keys) ? budget_units(&j->allowed, keys, length, row_bytes) : 1;
}

rankd_status job_by_rows(job *j, bool in_place,
                         rankd_status (*call)(job *j, const job_rows *rows, rankd_error *error),
                         rankd_error *error) {
    const array *all = &j->in.layout.shape;
    /* An empty array may have any number of rows, so do not loop over them. */
    uint64_t left = array_count(all) ? array_rows(all) : 0;
    uint64_t length = left ? array_length(all) : 0, width = array_length(&j->results[JOB_KEYS]);
    uint64_t most = rk_min(rk_min(left, job_rows_that_fit(j, width, in_place)),
                           rk_ceil_div(JOB_PIECE_KEYS, rk_max(length, 1)));
    job_rows rows = {.keys = array_vector_like(all, most * length),
                     .out_keys = array_vector_like(all, most * width),
                     .out_indices = array_vector(RANKD_I64, most * width)};
    array *arrays[] = {&rows.keys, in_place ? NULL : &rows.out_keys,
                       job_wants_indices(j) ? &rows.out_indices : NULL};
    rankd_status status =
        workspace_place(&j->space, j->client, j->opts->engine, arrays, RK_COUNT(arrays), error);
    if (in_place)
        rows.out_keys.data = rows.keys.data;
    while (!status) {
        uint64_t count = rk_min(most, left);
        rows.shape = rankd_rows(count, length, 0);
        left -= count;
        status = job_read(j, rows.keys.data, count * length, error);
        if (!status)
            status = call(j, &rows, error);
        /* With k = 0 there are no results, and one empty piece is emitted at the end. */
        if (!status && (width || !left))
            status = job_emit(j, rows.out_keys.data, rows.out_indices.data, count * width, error);
        if (!left)
            break;
    }
    return status;
}
