/* Copies a batch's rows in their new order. Each thread fills a buffer that stays in its cache, and
 * writes that when its turn comes. */
#include "client/cli/table/gather.h"

#include "client/cli/progress.h"
#include "client/cli/table/parallel.h"
#include "proto/base/error.h"
#include "proto/base/size.h"

enum { TASK_BYTES = 1 << 19, TASKS_PER_SYNC = 32, PREFETCH_ROWS = 32 };

typedef struct gather {
    const batch *batch;
    ranking order;
    uint64_t task_rows;
    row_sink *sink;
    run_file *runs;
    table wide; /* the batch's table, with every number as bytes */
    rankd_error *error;
    buffer buffers[PARALLEL_MOST_SEATS];
} gather;

/* Finding a row and reading it are two cache misses, so each is begun well ahead. */
static span fetch_row(const gather *g, uint64_t at) {
    const batch *b = g->batch;
    if (at + 2 * PREFETCH_ROWS < g->order.count) {
        __builtin_prefetch(&b->starts[g->order.rows[at + 2 * PREFETCH_ROWS]]);
        span ahead = batch_row(b, (uint64_t)g->order.rows[at + PREFETCH_ROWS]);
        __builtin_prefetch(ahead.at);
        __builtin_prefetch(ahead.at + ahead.size - 1);
    }
    return batch_row(b, (uint64_t)g->order.rows[at]);
}

static uint64_t end_of_task(const gather *g, size_t index) {
    return rk_min((index + 1) * g->task_rows, g->order.count);
}

static void copy_rows(void *context, size_t index, unsigned seat) {
    gather *g = context;
    if (index % TASKS_PER_SYNC == TASKS_PER_SYNC - 1)
        output_begin_sync(g->sink->out);
    buffer rows = g->buffers[seat]; /* a copy, since neighbours share a cache line */
    for (uint64_t at = index * g->task_rows, end = end_of_task(g, index); at < end; at++) {
        span row = fetch_row(g, at);
        buffer_append(&rows, row.at, row.size);
    }
    g->buffers[seat] = rows;
}

static void copy_records(void *context, size_t index, unsigned seat) {
    gather *g = context;
    buffer records = g->buffers[seat];
    row_keys keys;
    row_keys_init(&keys, &g->wide, 1);
    for (uint64_t at = index * g->task_rows, end = end_of_task(g, index); at < end; at++)
        run_record_append(&records, &keys, fetch_row(g, at),
                          g->batch->first.rows + (uint64_t)g->order.rows[at]);
    row_keys_fini(&keys);
    g->buffers[seat] = records;
}

static rankd_status write_buffer(void *context, size_t index, unsigned seat) {
    gather *g = context;
    buffer *own = &g->buffers[seat];
    if (own->has_failed)
        return rk_fail(g->error, RANKD_OUT_OF_MEMORY, "no memory for the rows; lower --memory");
    span bytes = buffer_span(own);
    own->size = 0;
    uint64_t rows = end_of_task(g, index) - index * g->task_rows;
    progress_add(g->batch->starts[g->batch->rows] / g->batch->rows * rows);
    return g->runs ? run_file_append(g->runs, bytes, g->error)
                   : row_sink_write(g->sink, bytes, g->error);
}

static rankd_status run_tasks(gather *g, parallel_work *copy) {
    if (!g->order.count)
        return RANKD_OK;
    uint64_t row_bytes = g->batch->starts[g->batch->rows] / g->batch->rows;
    g->task_rows =
        rk_ceil_div(TASK_BYTES, g->runs ? 2 * row_bytes + sizeof(run_record) : row_bytes);
    rankd_status status =
        parallel_run_in_order(rk_ceil_div(g->order.count, g->task_rows), copy, write_buffer, g);
    for (size_t i = 0; i < PARALLEL_MOST_SEATS; i++)
        buffer_fini(&g->buffers[i]);
    return status;
}

rankd_status gather_to_sink(const batch *b, ranking order, row_sink *sink, rankd_error *error) {
    gather g = {.batch = b, .order = order, .sink = sink, .error = error};
    if (!sink->is_terminal)
        return run_tasks(&g, copy_rows);
    rankd_status status = RANKD_OK;
    for (uint64_t at = 0; at < order.count && !status; at++)
        status = row_sink_write(sink, fetch_row(&g, at), error);
    return status;
}

rankd_status gather_to_run(const batch *b, ranking order, run_file *runs, rankd_error *error) {
    gather g = {.batch = b, .order = order, .runs = runs, .wide = *b->table, .error = error};
    for (table_key *key = g.wide.keys; key < g.wide.keys + g.wide.key_count; key++)
        key->type = key->type == KEY_NUMBER ? KEY_WIDE_NUMBER : key->type;
    rankd_status status = run_tasks(&g, copy_records);
    return status ? status : run_file_end_run(runs, error);
}
