/* Sorting rows that do not fit in memory: sorted runs on disk, which the daemon also merges.
 *
 * A merge goes in rounds. Each run has a window of its next keys, and the windows together fit in
 * memory. The least of their last keys is a bound: all that comes before it lies in the windows.
 * Those keys are read, one run after another, and a stable sort puts them in order. Equal keys rank
 * by their run throughout, so the whole sort is stable. */
#include "client/cli/merge.h"

#include "client/cli/progress.h"
#include "client/cli/scratch.h"
#include "kernels/key_type.h"
#include "proto/size.h"

/* A smaller window would spend more on system calls than another pass does. */
enum { LEAST_WINDOW = 4096, MOST_RUNS = 4096, FIRST_READ = 1024 };

/* Runs of one length, end to end. The last may be shorter. */
typedef struct run_files {
    scratch keys, indices;
    uint64_t run_length;
} run_files;

typedef struct run {
    uint64_t next, end;  /* positions in the files */
    uint64_t head, tail; /* the ranks of its window's first and last keys */
} run;

typedef struct sorter {
    job *job;
    rk_key_order order;
    uint64_t key_bytes, length; /* of a row */
    uint64_t capacity, fan_in;
    array keys, indices; /* `capacity` of each; no indices unless they are wanted */
    uint64_t count;      /* how many those hold */
    run_files from, to;  /* the last pass has no `to`, and emits */
    run runs[MOST_RUNS];
    size_t run_count;
    uint64_t window;
} sorter;

/* A place in the order of all keys: after those of this rank in the runs up to `run`. */
typedef struct bound {
    uint64_t rank;
    size_t run;
} bound;

static bool admits(bound limit, uint64_t rank, size_t run_number) {
    return rank < limit.rank || (rank == limit.rank && run_number <= limit.run);
}

static rankd_status open_files(sorter *s, uint64_t run_length, rankd_error *error) {
    const char *folder = s->job->opts->temp_dir;
    s->to.run_length = run_length;
    rankd_status status = scratch_open(&s->to.keys, folder, s->length * s->key_bytes, error);
    if (!status && s->indices.data)
        status = scratch_open(&s->to.indices, folder, s->length * sizeof(int64_t), error);
    return status;
}

/* What the last pass wrote is what the next one reads. */
static void turn_files(sorter *s) {
    scratch_close(&s->from.keys);
    scratch_close(&s->from.indices);
    s->from = s->to;
    s->to = (run_files){0};
}

/* The indices are made if there are no runs yet, and otherwise carried. */
static rankd_status sort_held(const sorter *s, rankd_error *error) {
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
    int64_t *indices = s->indices.data;
    rankd_status status = open_files(s, s->capacity, error);
    for (uint64_t start = 0; start < s->length && !status; start += s->capacity) {
        s->count = rk_min(s->capacity, s->length - start);
        status = input_read(&s->job->in, s->keys.data, s->count, error);
        if (!status)
            status = sort_held(s, error);
        if (status)
            break;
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

static rankd_status look_ahead(const sorter *s, run *r, rankd_error *error) {
    if (r->next == r->end)
        return RANKD_OK;
    rk_u64 head, tail;
    if (read_keys(s, r->next, &head, 1, error) ||
        read_keys(s, rk_min(r->next + s->window, r->end) - 1, &tail, 1, error))
        return RANKD_INVALID_ARGUMENT;
    r->head = rk_rank_at(s->order, s->key_bytes, &head, 0);
    r->tail = rk_rank_at(s->order, s->key_bytes, &tail, 0);
    return RANKD_OK;
}

/* A run that ends in its window hides no key, and so sets no bound. */
static bound find_bound(const sorter *s) {
    bound limit = {UINT64_MAX, s->run_count};
    for (size_t i = 0; i < s->run_count; i++)
        if (s->runs[i].end - s->runs[i].next > s->window && admits(limit, s->runs[i].tail, i))
            limit = (bound){s->runs[i].tail, i};
    return limit;
}

/* Appends what the bound admits of a run's window. The reads double, so at most half is wasted. */
static rankd_status take(sorter *s, size_t number, bound limit, rankd_error *error) {
    run *r = &s->runs[number];
    char *keys = (char *)s->keys.data + s->count * s->key_bytes;
    uint64_t window = rk_min(s->window, r->end - r->next), low = 0, high = 0;
    while (low == high && high < window) {
        high = rk_min(rk_max(2 * low, FIRST_READ), window);
        if (read_keys(s, r->next + low, keys + low * s->key_bytes, high - low, error))
            return RANKD_INVALID_ARGUMENT;
        if (admits(limit, rk_rank_at(s->order, s->key_bytes, keys, high - 1), number))
            low = high;
    }
    while (low < high) {
        uint64_t middle = low + (high - low) / 2;
        if (admits(limit, rk_rank_at(s->order, s->key_bytes, keys, middle), number))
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
    return look_ahead(s, r, error);
}

static rankd_status merge_round(sorter *s, rankd_error *error) {
    bound limit = find_bound(s);
    size_t givers = 0;
    s->count = 0;
    for (size_t i = 0; i < s->run_count; i++) {
        if (s->runs[i].next == s->runs[i].end || !admits(limit, s->runs[i].head, i))
            continue;
        givers++;
        if (take(s, i, limit, error))
            return RANKD_INVALID_ARGUMENT;
    }
    rankd_status status = givers > 1 ? sort_held(s, error) : RANKD_OK;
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
        status = look_ahead(s, &s->runs[i], error);
    }
    for (uint64_t done = begin; done < end && !status; done += s->count)
        status = merge_round(s, error);
    return status;
}

static rankd_status sort_row(sorter *s, rankd_error *error) {
    progress_relabel("sorting");
    rankd_status status = make_runs(s, error);
    progress_relabel("merging");
    for (turn_files(s); s->from.run_length && !status; turn_files(s)) {
        uint64_t merged = rk_min(rk_mul(s->from.run_length, s->fan_in), s->length);
        if (merged < s->length)
            status = open_files(s, merged, error);
        for (uint64_t start = 0; start < s->length && !status; start += merged)
            status = merge_runs(s, start, rk_min(start + merged, s->length), error);
    }
    turn_files(s);
    return status;
}

rankd_status merge_sort(job *j, rankd_error *error) {
    const array *all = &j->in.layout.shape;
    sorter s = {.job = j,
                .order = rk_key_order_of(all->dtype, j->opts->given & OPTION(DESCENDING)),
                .key_bytes = rankd_dtype_bytes(all->dtype),
                .length = array_length(all)};
    bool has_indices = job_wants_indices(j);
    uint64_t item_bytes = s.key_bytes + (has_indices ? sizeof(int64_t) : 0);
    s.capacity = rk_max(budget_units(&j->allowed, all->dtype, 1, item_bytes), FIRST_READ);
    s.fan_in = rk_min(rk_max(s.capacity / LEAST_WINDOW, 2), MOST_RUNS);
    s.keys = array_vector(all->dtype, s.capacity);
    s.indices = array_vector(RANKD_I64, s.capacity);
    array *arrays[] = {&s.keys, has_indices ? &s.indices : NULL};
    rankd_status status = workspace_place(&j->space, j->client, arrays, RK_COUNT(arrays), error);

    uint64_t merges = 0;
    for (uint64_t sorted = s.capacity; sorted < s.length; sorted = rk_mul(sorted, s.fan_in))
        merges++;
    job_show_progress(j, "sorting", 2 * merges * array_count(all));
    for (uint64_t row = 0; row < array_rows(all) && !status; row++)
        status = sort_row(&s, error);
    return status;
}
