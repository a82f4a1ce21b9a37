/* Sorted runs of a table's rows in a temporary file, and merging them. */
#include "client/cli/table/runs.h"

#include "client/cli/progress.h"
#include "proto/base/error.h"
#include "proto/base/size.h"

#include <stdlib.h>

enum { LEAST_READ_BYTES = 1 << 16, MOST_READ_BYTES = 1 << 20, MOST_WAYS = 4096 };
enum { WRITE_BYTES = 1 << 18, WRITES_PER_SYNC = 64 };

static rankd_status lack_memory(rankd_error *error) {
    return rk_fail(error, RANKD_OUT_OF_MEMORY, "no memory to merge the rows; lower --memory");
}

void run_record_append(buffer *records, row_keys *keys, span row, uint64_t index) {
    size_t first = records->size;
    run_record record = {.index = index, .row_bytes = (uint32_t)row.size};
    buffer_append(records, &record, sizeof record);
    row_keys_join(keys, row, records);
    if (records->has_failed)
        return;
    record.key_bytes = (uint32_t)(records->size - first - sizeof record);
    memcpy(records->data + first, &record, sizeof record);
    buffer_append(records, row.at, row.size);
}

rankd_status run_file_append(run_file *runs, span records, rankd_error *error) {
    runs->size_bytes += records.size;
    return scratch_append(&runs->file, records.at, records.size, error);
}

rankd_status run_file_end_run(run_file *runs, rankd_error *error) {
    buffer_append(&runs->ends, &runs->size_bytes, sizeof runs->size_bytes);
    return runs->ends.has_failed ? lack_memory(error) : RANKD_OK;
}

void run_file_close(run_file *runs) {
    scratch_close(&runs->file);
    buffer_fini(&runs->ends);
}

static size_t count_runs(const run_file *runs) {
    return runs->ends.size / sizeof(uint64_t);
}

/* Reads one run. Its current record lies at `at` in `bytes`. */
typedef struct cursor {
    uint64_t offset, end; /* what is still in the file */
    buffer bytes;
    size_t at;
    run_record record;
    span key;
} cursor;

/* One merge of some runs, into a longer run or else into the results. */
typedef struct pass {
    const run_file *from;
    run_file *to;
    run_merge *merge;
    size_t read_bytes;
    cursor **heap;
    size_t heap_count;
    buffer out, indices, last_key;
    uint64_t writes;
} pass;

static size_t record_bytes(const run_record *record) {
    return sizeof *record + record->key_bytes + record->row_bytes;
}

/* Makes sure that `size` bytes from `at` on are in memory. */
static rankd_status fill(const pass *p, cursor *c, size_t size, rankd_error *error) {
    size_t kept = c->bytes.size - c->at;
    if (kept >= size)
        return RANKD_OK;
    size_t more = rk_min(rk_max(size, p->read_bytes) - kept, c->end - c->offset);
    if (kept)
        memmove(c->bytes.data, c->bytes.data + c->at, kept);
    c->bytes.size = kept;
    c->at = 0;
    if (!buffer_reserve(&c->bytes, more))
        return lack_memory(error);
    c->bytes.size += more;
    c->offset += more;
    progress_add(more);
    return scratch_read(&p->from->file, c->offset - more, c->bytes.data + kept, more, error);
}

static bool has_ended(const cursor *c) {
    return c->at == c->bytes.size && c->offset == c->end;
}

static rankd_status load_record(const pass *p, cursor *c, rankd_error *error) {
    rankd_status status = fill(p, c, sizeof c->record, error);
    if (status)
        return status;
    memcpy(&c->record, buffer_span(&c->bytes).at + c->at, sizeof c->record);
    status = fill(p, c, record_bytes(&c->record), error);
    c->key = (span){buffer_span(&c->bytes).at + c->at + sizeof c->record, c->record.key_bytes};
    return status;
}

/* No key is a prefix of another. */
static bool precedes(const cursor *a, const cursor *b) {
    int order = memcmp(a->key.at, b->key.at, rk_min(a->key.size, b->key.size));
    return order ? order < 0 : a->record.index < b->record.index;
}

static void sift_down(pass *p, size_t at) {
    cursor *moved = p->heap[at];
    for (size_t child; (child = 2 * at + 1) < p->heap_count; at = child) {
        child += child + 1 < p->heap_count && precedes(p->heap[child + 1], p->heap[child]);
        if (!precedes(p->heap[child], moved))
            break;
        p->heap[at] = p->heap[child];
    }
    p->heap[at] = moved;
}

static rankd_status flush(pass *p, rankd_error *error) {
    if (p->out.has_failed || p->indices.has_failed || p->last_key.has_failed)
        return lack_memory(error);
    span out = buffer_span(&p->out), indices = buffer_span(&p->indices);
    p->out.size = p->indices.size = 0;
    if (p->to)
        return run_file_append(p->to, out, error);
    if (indices.size && scratch_append(p->merge->indices, indices.at, indices.size, error))
        return RANKD_INVALID_ARGUMENT;
    if (!out.size)
        return RANKD_OK;
    if (++p->writes % WRITES_PER_SYNC == 0)
        output_begin_sync(p->merge->sink->out);
    return row_sink_write(p->merge->sink, out, error);
}

static rankd_status emit(pass *p, const cursor *c, rankd_error *error) {
    run_merge *merge = p->merge;
    if (merge->is_unique) {
        if (span_equals(c->key, buffer_span(&p->last_key)))
            return RANKD_OK;
        p->last_key.size = 0;
        buffer_append(&p->last_key, c->key.at, c->key.size);
    }
    merge->count++;
    if (p->to)
        buffer_append(&p->out, c->key.at - sizeof c->record, record_bytes(&c->record));
    if (!p->to && merge->sink->out)
        buffer_append(&p->out, c->key.at + c->key.size, c->record.row_bytes);
    if (!p->to && merge->indices)
        buffer_append(&p->indices, &c->record.index, sizeof c->record.index);
    bool is_due = p->out.size + p->indices.size >= WRITE_BYTES || merge->sink->is_terminal;
    return is_due ? flush(p, error) : RANKD_OK;
}

static rankd_status merge_cursors(pass *p, cursor *cursors, size_t count, rankd_error *error) {
    rankd_status status = RANKD_OK;
    for (cursor *c = cursors; c < cursors + count && !status; c++)
        if (!has_ended(c)) {
            p->heap[p->heap_count++] = c;
            status = load_record(p, c, error);
        }
    for (size_t at = p->heap_count / 2; at-- && !status;)
        sift_down(p, at);
    for (p->merge->count = 0; p->heap_count && p->merge->count < p->merge->limit && !status;) {
        cursor *c = p->heap[0];
        status = emit(p, c, error);
        c->at += record_bytes(&c->record);
        if (has_ended(c))
            p->heap[0] = p->heap[--p->heap_count];
        else if (!status)
            status = load_record(p, c, error);
        if (!status)
            sift_down(p, 0);
    }
    return status ? status : flush(p, error);
}

static rankd_status merge_runs(const run_file *from, size_t first, size_t count, run_file *to,
                               run_merge *merge, rankd_error *error) {
    const uint64_t *ends = (uint64_t *)from->ends.data + first;
    cursor *cursors = calloc(count, sizeof *cursors);
    pass p = {from, to, merge, rk_min(merge->memory_bytes / count, MOST_READ_BYTES),
              .heap = calloc(count, sizeof(cursor *))};
    for (size_t i = 0; cursors && i < count; i++)
        cursors[i] = (cursor){.offset = first + i ? (ends + i)[-1] : 0, .end = ends[i]};
    rankd_status status =
        cursors && p.heap ? merge_cursors(&p, cursors, count, error) : lack_memory(error);
    for (size_t i = 0; cursors && i < count; i++)
        buffer_fini(&cursors[i].bytes);
    free(cursors);
    free(p.heap);
    buffer_fini(&p.out);
    buffer_fini(&p.indices);
    buffer_fini(&p.last_key);
    return status || !to ? status : run_file_end_run(to, error);
}

rankd_status run_file_merge(run_file *runs, run_merge *merge, rankd_error *error) {
    uint64_t way_bytes = rk_max(LEAST_READ_BYTES, merge->longest_record_bytes);
    size_t ways = rk_min(rk_max(merge->memory_bytes / way_bytes, 2), MOST_WAYS);
    rankd_status status = RANKD_OK;
    while (!status) {
        size_t count = count_runs(runs);
        if (!merge->sink->is_terminal)
            progress_begin("merging", runs->size_bytes, 1);
        if (count <= ways)
            return merge_runs(runs, 0, count, NULL, merge, error);
        run_file longer = {0};
        status = scratch_open(&longer.file, runs->file.folder, 0, error);
        for (size_t first = 0; first < count && !status; first += ways)
            status = merge_runs(runs, first, rk_min(ways, count - first), &longer, merge, error);
        run_file_close(runs);
        *runs = longer;
    }
    return status;
}
