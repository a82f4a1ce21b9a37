/* Sorts rows that do not fit in memory, by writing sorted runs to disk and merging them.
 *
 * The daemon does the merging too, in rounds. Each run has a window on its next keys, and the
 * windows together fit in memory. The smallest of the windows' last keys is the round's bound,
 * because every key up to it lies in some window. Those keys are read run by run, and a stable sort
 * puts them in order. Equal keys are always ordered by their run, so the whole sort is stable. */
#include "client/cli/merge.h"

#include "client/cli/progress.h"
#include "client/cli/scratch.h"
#include "proto/base/error.h"
#include "proto/base/size.h"
#include "proto/ops/key_type.h"

#include <stdlib.h>

/* With a window below LEAST_WINDOW, system calls would cost more than another pass. It and
 * FIRST_READ count keys of up to 8 bytes, and are scaled down for records. */
enum { LEAST_WINDOW = 4096, FIRST_READ = 1024, MOST_RUNS = 4096 };

/* A key, or a record's key fields, encoded so that memcmp() gives their order. */
typedef struct rank {
    uint8_t bytes[RANKD_MAX_RECORD_KEY_BYTES];
} rank;

/* Temporary files that hold sorted runs of one length, back to back. The last may be shorter. */
typedef struct run_files {
    scratch keys, indices;
    uint64_t run_length;
} run_files;

typedef struct run {
    uint64_t next, end; /* positions in the files */
    rank head, tail;    /* of its window's first and last keys */
} run;

typedef struct sorter {
    job *job;
    rankd_record_order order;   /* a plain key is one field */
    uint64_t key_bytes, length; /* of a row */
    uint64_t capacity, fan_in, first_read;
    array keys, indices;             /* `capacity` of each; no indices unless they are wanted */
    array spare_keys, spare_indices; /* for records, which are not sorted in place */
    uint64_t count;                  /* how many keys the arrays hold now */
    run_files from, to;              /* the last pass has no `to`: it writes the output */
    run *runs;                       /* `fan_in` of them */
    size_t run_count;
    uint64_t window;
} sorter;

/* Where a round stops: it takes every lower rank, and this rank from the runs up to `run`. */
typedef struct bound {
    rank rank;
    size_t run;
} bound;

static rank rank_of(const sorter *s, const char *item) {
    rank made = {0};
    uint8_t *next = made.bytes;
    for (const rankd_field *field = s->order.fields; field < s->order.fields + s->order.field_count;
         field++) {
        rk_key_order order = rk_key_order_of(field->dtype, field->descending);
        size_t bytes = rankd_dtype_bytes(field->dtype);
        for (size_t i = 0; i < field->count; i++) {
            uint64_t of_key = rk_rank_unaligned(order, bytes, item + field->offset + i * bytes);
            for (size_t byte = bytes; byte--;)
                *next++ = (uint8_t)(of_key >> 8 * byte);
        }
    }
    return made;
}

static bool is_within(const bound *limit, const rank *other, size_t run_number) {
    int order = memcmp(other, &limit->rank, sizeof *other);
    return order < 0 || (order == 0 && run_number <= limit->run);
}

static bool key_is_within(const sorter *s, const bound *limit, const char *key, size_t run_number) {
    rank of_key = rank_of(s, key);
    return is_within(limit, &of_key, run_number);
}

static rankd_status open_files(sorter *s, uint64_t run_length, rankd_error *error) {
    const char *folder = s->job->opts->temp_dir;
    s->to.run_length = run_length;
    rankd_status status = scratch_open(&s->to.keys, folder, s->length * s->key_bytes, error);
    if (!status && s->indices.data)
        status = scratch_open(&s->to.indices, folder, s->length * sizeof(int64_t), error);
    return status;
}

/* Makes the files that a pass has written the input of the next. */
static void next_pass(sorter *s) {
    scratch_close(&s->from.keys);
    scratch_close(&s->from.indices);
    s->from = s->to;
    s->to = (run_files){0};
}

static void swap_data(array *one, array *other) {
    void *data = one->data;
    one->data = other->data;
    other->data = data;
}

static rankd_status sort_held_records(sorter *s, rankd_error *error) {
    int64_t *places = s->spare_indices.data, *carried = s->indices.data;
    rankd_sort_records_args args = {.size = sizeof args,
                                    .shape = rankd_array(s->count),
                                    .order = s->order,
                                    .records = s->keys.data,
                                    .out_records = s->spare_keys.data,
                                    .out_indices = places};
    rankd_status status = rankd_sort_records(s->job->client, &args, &s->job->request, NULL, error);
    for (uint64_t i = 0; !status && places && s->from.run_length && i < s->count; i++)
        places[i] = carried[places[i]];
    swap_data(&s->keys, &s->spare_keys);
    swap_data(&s->indices, &s->spare_indices);
    return status;
}

/* Sorts the keys in memory. The first pass creates the indices, and later passes carry them along
 * as values. */
static rankd_status sort_held(sorter *s, rankd_error *error) {
    if (s->keys.record)
        return sort_held_records(s, error);
    const job *j = s->job;
    rankd_sort_args args = {.size = sizeof args,
                            .shape = rankd_array(s->count),
                            .dtype = s->keys.dtype,
                            .descending = j->opts->given & OPTION(DESCENDING),
                            .keys = s->keys.data,
                            .out_keys = s->keys.data};
    if (!s->from.run_length) {
        args.out_indices = s->indices.data;
    } else if (s->indices.data) {
        args.values = args.out_values = s->indices.data;
        args.value_bytes = sizeof(int64_t);
    }
    return rankd_sort(j->client, &args, &j->request, NULL, error);
}

static rankd_status write_held(const sorter *s, rankd_error *error) {
    if (!s->to.run_length)
        return job_emit(s->job, s->keys.data, s->indices.data, s->count, error);
    rankd_status status = scratch_append(&s->to.keys, s->keys.data, s->count * s->key_bytes, error);
    if (!status && s->indices.data)
        status = scratch_append(&s->to.indices, s->indices.data, s->count * sizeof(int64_t), error);
    progress_add(s->count);
    return status;
}

static rankd_status make_runs(sorter *s, rankd_error *error) {
    rankd_status status = open_files(s, s->capacity, error);
    for (uint64_t start = 0; start < s->length && !status; start += s->capacity) {
        s->count = rk_min(s->capacity, s->length - start);
        status = job_read(s->job, s->keys.data, s->count, error);
        if (!status)
            status = sort_held(s, error);
        if (status)
            break;
        int64_t *indices = s->indices.data;
        for (uint64_t i = 0; indices && i < s->count; i++)
            indices[i] += (int64_t)start;
        status = write_held(s, error);
    }
    return status;
}

static rankd_status read_keys(const sorter *s, uint64_t position, void *keys, uint64_t count,
                              rankd_error *error) {
    return scratch_read(&s->from.keys, position * s->key_bytes, keys, count * s->key_bytes, error);
}

static rankd_status read_window_ends(const sorter *s, run *r, rankd_error *error) {
    if (r->next == r->end)
        return RANKD_OK;
    char key[RANKD_MAX_ITEM_BYTES];
    if (read_keys(s, r->next, key, 1, error))
        return RANKD_INVALID_ARGUMENT;
    r->head = rank_of(s, key);
    if (read_keys(s, rk_min(r->next + s->window, r->end) - 1, key, 1, error))
        return RANKD_INVALID_ARGUMENT;
    r->tail = rank_of(s, key);
    return RANKD_OK;
}

/* A run that ends within its window has no keys beyond it, so it does not limit the round. */
static bound find_bound(const sorter *s) {
    bound limit = {.run = s->run_count};
    memset(&limit.rank, UINT8_MAX, sizeof limit.rank);
    for (size_t i = 0; i < s->run_count; i++)
        if (s->runs[i].end - s->runs[i].next > s->window && is_within(&limit, &s->runs[i].tail, i))
            limit = (bound){s->runs[i].tail, i};
    return limit;
}

/* Appends the keys of a run's window that lie within the bound. Each read doubles in size, so at
 * most half of what is read is wasted. */
static rankd_status take_from_run(sorter *s, size_t number, const bound *limit,
                                  rankd_error *error) {
    run *r = &s->runs[number];
    char *keys = (char *)s->keys.data + s->count * s->key_bytes;
    uint64_t window = rk_min(s->window, r->end - r->next), low = 0, high = 0;
    while (low == high && high < window) {
        high = rk_min(rk_max(2 * low, s->first_read), window);
        if (read_keys(s, r->next + low, keys + low * s->key_bytes, high - low, error))
            return RANKD_INVALID_ARGUMENT;
        if (key_is_within(s, limit, keys + (high - 1) * s->key_bytes, number))
            low = high;
    }
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (key_is_within(s, limit, keys + middle * s->key_bytes, number))
            low = middle + 1;
        else
            high = middle;
    }
    int64_t *indices = s->indices.data;
    if (indices && scratch_read(&s->from.indices, r->next * sizeof *indices, indices + s->count,
                                low * sizeof *indices, error))
        return RANKD_INVALID_ARGUMENT;
    r->next += low;
    s->count += low;
    progress_add(low);
    return read_window_ends(s, r, error);
}

static rankd_status merge_round(sorter *s, rankd_error *error) {
    bound limit = find_bound(s);
    size_t contributing_runs = 0;
    s->count = 0;
    for (size_t i = 0; i < s->run_count; i++) {
        if (s->runs[i].next == s->runs[i].end || !is_within(&limit, &s->runs[i].head, i))
            continue;
        contributing_runs++;
        if (take_from_run(s, i, &limit, error))
            return RANKD_INVALID_ARGUMENT;
    }
    rankd_status status = contributing_runs > 1 ? sort_held(s, error) : RANKD_OK;
    return status ? status : write_held(s, error);
}

/* Merges the runs that lie in [begin, end). */
static rankd_status merge_runs(sorter *s, uint64_t begin, uint64_t end, rankd_error *error) {
    uint64_t run_length = s->from.run_length;
    s->run_count = rk_ceil_div(end - begin, run_length);
    s->window = s->capacity / s->run_count;
    rankd_status status = RANKD_OK;
    for (size_t i = 0; i < s->run_count && !status; i++) {
        uint64_t start = begin + i * run_length;
        s->runs[i] = (run){.next = start, .end = rk_min(start + run_length, end)};
        status = read_window_ends(s, &s->runs[i], error);
    }
    for (uint64_t done = begin; done < end && !status; done += s->count)
        status = merge_round(s, error);
    return status;
}

static rankd_status sort_row(sorter *s, rankd_error *error) {
    progress_relabel("sorting");
    rankd_status status = make_runs(s, error);
    progress_relabel("merging");
    for (next_pass(s); s->from.run_length && !status; next_pass(s)) {
        uint64_t merged = rk_min(rk_mul(s->from.run_length, s->fan_in), s->length);
        if (merged < s->length)
            status = open_files(s, merged, error);
        for (uint64_t start = 0; start < s->length && !status; start += merged)
            status = merge_runs(s, start, rk_min(start + merged, s->length), error);
    }
    next_pass(s);
    return status;
}

static rankd_status allocate_arrays(sorter *s, const array *all, rankd_error *error) {
    job *j = s->job;
    bool has_indices = job_wants_indices(j), has_spares = all->record;
    uint64_t item_bytes = s->key_bytes + (has_indices ? sizeof(int64_t) : 0);
    uint64_t words = rk_ceil_div(s->key_bytes, sizeof(uint64_t));
    s->first_read = rk_max(FIRST_READ / words / (1 + has_spares), 2);
    s->capacity =
        rk_max(budget_units(&j->allowed, all, 1, item_bytes << has_spares), s->first_read);
    s->fan_in = rk_min(rk_max(s->capacity / rk_ceil_div(LEAST_WINDOW, words), 2), MOST_RUNS);
    s->runs = calloc(s->fan_in, sizeof *s->runs);
    if (!s->runs)
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "no memory for the list of runs");
    s->keys = s->spare_keys = array_vector_like(all, s->capacity);
    s->indices = s->spare_indices = array_vector(RANKD_I64, s->capacity);
    array *arrays[] = {&s->keys, has_indices ? &s->indices : NULL,
                       has_spares ? &s->spare_keys : NULL,
                       has_spares && has_indices ? &s->spare_indices : NULL};
    return workspace_place(&j->space, j->client, j->opts->engine, arrays, RK_COUNT(arrays), error);
}

rankd_status merge_sort(job *j, rankd_error *error) {
    const array *all = &j->in.layout.shape;
    sorter s = {.job = j,
                .order = j->by.order,
                .key_bytes = array_item_bytes(all),
                .length = array_length(all)};
    if (!all->record)
        s.order.fields[s.order.field_count++] =
            (rankd_field){0, 1, all->dtype, j->opts->given & OPTION(DESCENDING)};
    rankd_status status = allocate_arrays(&s, all, error);

    uint64_t merges = 0;
    for (uint64_t sorted = s.capacity; sorted < s.length; sorted = rk_mul(sorted, s.fan_in))
        merges++;
    job_show_progress(j, "sorting", 2 * merges * array_count(all));
    for (uint64_t row = 0; row < array_rows(all) && !status; row++)
        status = sort_row(&s, error);
    free(s.runs);
    return status;
}
