/* Checks a stretch of a table's rows, and collects their keys. */
#include "client/cli/formats/table_keys.h"

#include "proto/base/error.h"

#include <inttypes.h>

static void append_u32(buffer *b, size_t value) {
    buffer_append(b, &(uint32_t){(uint32_t)value}, sizeof(uint32_t));
}

/* Returns where to describe a fault in the current row, or NULL if there has been one. */
static rankd_error *first_fault(row_keys *k) {
    if (k->fault.status)
        return NULL;
    k->fault_lines = k->lines;
    return &k->fault;
}

static void refuse_cell(row_keys *k, const table_key *key, span cell) {
    rankd_error *fault = first_fault(k);
    if (fault)
        rk_error_set(fault, RANKD_INVALID_ARGUMENT,
                     "has \"%.*s\", which %s, or give --by '%s text'", TABLE_QUOTED(cell),
                     cell_diagnose(&k->table->style, cell), key->name);
}

static void add_number(row_keys *k, const table_key *key, key_cells *cells, span cell) {
    const cell_style *style = &k->table->style;
    if (!buffer_reserve(&cells->values, sizeof(short_number)))
        return;
    short_number *value = (short_number *)(cells->values.data + cells->values.size);
    cells->values.size += sizeof *value;
    *value = (short_number){0};
    int places = 0;
    if (style->nulls || !cell_read_plain(style, cell, value, &places)) {
        cell = cell_trim(cell);
        if (cell_is_null(style, cell))
            append_u32(&cells->nulls, k->rows);
        else if (!cell_read_plain(style, cell, value, &places) &&
                 !cell_read(style, cell, value, &places))
            refuse_cell(k, key, cell);
    }
    cells->places = places > cells->places ? places : cells->places;
    cells->decimals = -value->exponent > cells->decimals ? -value->exponent : cells->decimals;
}

static void add_bytes(row_keys *k, const table_key *key, key_cells *cells, span cell) {
    const cell_style *style = &k->table->style;
    if (key->type == KEY_WIDE_NUMBER)
        cell = cell_trim(cell);
    if (key->type != KEY_ROW && cell_is_null(style, cell)) {
        append_u32(&cells->nulls, k->rows);
    } else if (key->type != KEY_WIDE_NUMBER) {
        buffer_append(&cells->values, cell.at, cell.size);
        cells->numbers +=
            key->is_guessed && cell_read_plain(style, cell, &(short_number){0}, &(int){0});
    } else if (!cell_encode(style, cell, &cells->values)) {
        refuse_cell(k, key, cell);
    }
    append_u32(&cells->ends, cells->values.size);
}

static void add_cell(row_keys *k, uint32_t index, span cell) {
    const table_key *key = &k->table->keys[index];
    if (key->type == KEY_NUMBER)
        add_number(k, key, &k->cells[index], cell);
    else
        add_bytes(k, key, &k->cells[index], cell);
}

static void visit_cell(void *context, size_t column, span cell) {
    row_keys *k = context;
    for (uint32_t i = 0; i < k->table->key_count; i++)
        if (k->table->keys[i].column == column)
            add_cell(k, i, cell);
}

void row_keys_init(row_keys *k, const table *t, size_t likely_rows) {
    *k = (row_keys){.table = t};
    row_reader_init(&k->reader, t->dialect, t->keys[0].type == KEY_ROW ? NULL : visit_cell, k);
    buffer_reserve(&k->starts, likely_rows * sizeof(uint32_t));
    for (uint32_t i = 0; i < t->key_count; i++)
        if (t->keys[i].type == KEY_NUMBER)
            buffer_reserve(&k->cells[i].values, likely_rows * sizeof(short_number));
        else
            buffer_reserve(&k->cells[i].ends, likely_rows * sizeof(uint32_t));
}

void row_keys_fini(row_keys *k) {
    row_reader_fini(&k->reader);
    buffer_fini(&k->starts);
    for (size_t i = 0; i < RANKD_MAX_SORT_KEYS; i++) {
        buffer_fini(&k->cells[i].values);
        buffer_fini(&k->cells[i].ends);
        buffer_fini(&k->cells[i].nulls);
    }
    *k = (row_keys){0};
}

/* A row of the wrong shape explains any wrong cell in it, so this fault replaces that one. */
static void refuse_row(row_keys *k, const table_row *row) {
    const table *t = k->table;
    if (k->fault_lines == k->lines)
        k->fault.status = RANKD_OK;
    if (row->flaw)
        rk_error_set(first_fault(k), RANKD_INVALID_ARGUMENT, "%s", row->flaw);
    else
        rk_error_set(first_fault(k), RANKD_INVALID_ARGUMENT,
                     "has %zu cell%s, where the first row has %zu; %s", row->cells,
                     row->cells == 1 ? "" : "s", t->columns,
                     row->cells < t->columns ? "add the empty ones, or remove the line"
                     : t->columns == 1 && t->dialect.separator == ','
                         ? "give --decimal comma for decimal commas, or --separator or --format "
                           "lines for text with commas"
                         : "quote any cell that holds the separator, or give --separator");
}

static void add_row(row_keys *k, const table_row *row) {
    const table *t = k->table;
    if (row->flaw || (row->cells != t->columns && !row_is_blank(*row)))
        refuse_row(k, row);
    if (t->keys[0].type == KEY_ROW)
        add_cell(k, 0, (span){row->bytes.at, row->bytes.size - 1});
    else if (row->cells < t->columns)
        for (uint32_t i = 0; i < t->key_count; i++)
            if (t->keys[i].column >= row->cells)
                add_cell(k, i, span_of(""));
    k->rows++;
    k->lines += row->lines;
}

/* Forgets the cells of a row that the text cut short. */
static void drop_partial_row(row_keys *k) {
    if (k->fault_lines == k->lines)
        k->fault.status = RANKD_OK;
    for (uint32_t i = 0; i < k->table->key_count; i++) {
        key_cells *cells = &k->cells[i];
        const uint32_t *nulls = (uint32_t *)cells->nulls.data, *ends = (uint32_t *)cells->ends.data;
        if (cells->nulls.size && nulls[cells->nulls.size / sizeof *nulls - 1] == k->rows)
            cells->nulls.size -= sizeof *nulls;
        if (cells->ends.size > k->rows * sizeof *ends)
            cells->values.size = k->rows ? ends[k->rows - 1] : 0;
    }
}

void row_keys_read(row_keys *k, span *text, size_t size, bool is_end) {
    const char *first = text->at;
    for (table_row row; text->at < first + size; add_row(k, &row)) {
        if (!row_read(&k->reader, text, is_end, &row)) {
            drop_partial_row(k);
            return;
        }
        append_u32(&k->starts, (size_t)(row.bytes.at - first));
    }
}

static bool lacks_memory(const row_keys *k) {
    bool lacks = k->starts.has_failed;
    for (const key_cells *cells = k->cells; cells < k->cells + k->table->key_count; cells++)
        lacks |= cells->values.has_failed || cells->ends.has_failed || cells->nulls.has_failed;
    return lacks;
}

rankd_status row_keys_check(const row_keys *k, uint64_t lines_before, rankd_error *error) {
    enum { MOST_TITLE_LINES = 4 };
    if (lacks_memory(k))
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "no memory for its keys; lower --memory");
    if (!k->fault.status)
        return RANKD_OK;
    uint64_t line = lines_before + k->fault_lines + 1;
    if (line > 1 && line <= k->table->top_lines + MOST_TITLE_LINES && k->table->columns == 1)
        return rk_invalid(error,
                          "line %" PRIu64 " %s (if it is the header, give --skip %" PRIu64 ")",
                          line, k->fault.message, line - 1);
    return rk_invalid(error, "line %" PRIu64 " %s", line, k->fault.message);
}

/* Text ends with two zeros, so a zero within it is followed by a one. */
static void append_terminated(buffer *joined, span text) {
    for (const char *zero; (zero = memchr(text.at, '\0', text.size));) {
        span part = span_take(&text, (size_t)(zero + 1 - text.at));
        buffer_append(joined, part.at, part.size);
        buffer_append_byte(joined, 1);
    }
    buffer_append(joined, text.at, text.size);
    buffer_append(joined, "\0", 2);
}

void row_keys_join(row_keys *k, span row, buffer *joined) {
    enum { NULL_FIRST, VALUE, NULL_LAST };
    k->rows = 0;
    k->starts.size = 0;
    row_keys_read(k, &row, 1, true);
    joined->has_failed |= lacks_memory(k);
    for (uint32_t i = 0; i < k->table->key_count; i++) {
        const table_key *key = &k->table->keys[i];
        key_cells *cells = &k->cells[i];
        if (cells->nulls.size) {
            buffer_append_byte(joined, key->nulls_first ? NULL_FIRST : NULL_LAST);
        } else {
            buffer_append_byte(joined, VALUE);
            size_t first = joined->size;
            if (key->type == KEY_WIDE_NUMBER)
                buffer_append(joined, cells->values.data, cells->values.size);
            else
                append_terminated(joined, buffer_span(&cells->values));
            if (key->descending)
                buffer_invert(joined, first);
        }
        cells->values.size = cells->ends.size = cells->nulls.size = 0;
    }
}
