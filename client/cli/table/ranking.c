/* Lays a batch's keys out as columns, and has the daemon put its rows in order.
 *
 * Numbers are scaled by a power of ten to the narrowest integers that hold all of them exactly. */
#include "client/cli/table/ranking.h"

#include "client/cli/table/parallel.h"
#include "proto/base/error.h"
#include "proto/base/size.h"

#include <stdlib.h>

typedef unsigned __int128 u128;

enum { I32_DIGITS = 9, I64_DIGITS = 18 };

typedef struct key_column {
    array values, offsets, validity; /* one that is not needed has no dtype */
    size_t item_bytes;               /* of a number, or of an offset */
    int decimals;
} key_column;

typedef struct request {
    batch *batch;
    key_column columns[RANKD_MAX_SORT_KEYS];
    uint64_t (*first_bytes)[RANKD_MAX_SORT_KEYS]; /* of each chunk, in each column's values */
    array indices, groups;                        /* the groups' offsets follow their count */
    u128 powers[CELL_MOST_PLACES + 2];
} request;

static void measure_column(request *r, uint32_t key) {
    const batch *b = r->batch;
    key_column *column = &r->columns[key];
    uint64_t bytes = 0;
    for (size_t i = 0; i < b->chunk_count; i++) {
        const key_cells *cells = &b->chunks[i].keys.cells[key];
        r->first_bytes[i][key] = bytes;
        bytes += cells->values.size;
        if (cells->nulls.size)
            column->validity = array_vector(RANKD_U8, rk_ceil_div(b->rows, 8));
    }
    if (b->table->keys[key].type == KEY_NUMBER) {
        int places;
        batch_digits(b, key, &places, &column->decimals);
        int digits = places + column->decimals;
        column->item_bytes = digits <= I32_DIGITS ? 4 : digits <= I64_DIGITS ? 8 : 16;
        bytes = b->rows * column->item_bytes;
    } else {
        column->offsets = array_vector(bytes > INT32_MAX ? RANKD_I64 : RANKD_I32, b->rows + 1);
        column->item_bytes = array_item_bytes(&column->offsets);
    }
    column->values = array_vector(RANKD_U8, bytes);
}

/* Stores the low bytes of a value. Each size is a constant, so that no function is called. */
static void store(void *items, size_t item_bytes, uint64_t index, u128 value) {
    char *at = (char *)items + index * item_bytes;
    if (item_bytes == 4)
        memcpy(at, &value, 4);
    else if (item_bytes == 8)
        memcpy(at, &value, 8);
    else
        memcpy(at, &value, 16);
}

/* No finite number comes near the ends of its type, which leaves those for inf and NaN. */
static void copy_numbers(const request *r, const key_column *column, const chunk *c,
                         const short_number *numbers) {
    u128 greatest = ((u128)1 << (8 * column->item_bytes - 1)) - 1;
    const u128 specials[] = {[CLASS_MINUS_INFINITY] = -greatest,
                             [CLASS_INFINITY] = greatest - 1,
                             [CLASS_NAN] = greatest};
    for (uint32_t row = 0; row < c->keys.rows; row++) {
        short_number n = numbers[row];
        u128 value = n.magnitude * r->powers[n.exponent + column->decimals];
        u128 sign = -(u128)(n.class == CLASS_NEGATIVE);
        store(column->values.data, column->item_bytes, c->first_row + row,
              ((value ^ sign) - sign) | specials[n.class]);
    }
}

static void copy_chunk(void *context, size_t index, unsigned seat) {
    (void)seat;
    const request *r = context;
    chunk *c = &r->batch->chunks[index];
    for (uint32_t key = 0; key < r->batch->table->key_count; key++) {
        const key_column *column = &r->columns[key];
        const key_cells *cells = &c->keys.cells[key];
        if (column->offsets.dtype) {
            uint64_t first = r->first_bytes[index][key];
            const uint32_t *ends = (uint32_t *)cells->ends.data;
            span values = buffer_span(&cells->values);
            memcpy((char *)column->values.data + first, values.at, values.size);
            for (uint32_t row = 0; row < c->keys.rows; row++)
                store(column->offsets.data, column->item_bytes, c->first_row + row + 1,
                      first + ends[row]);
        } else {
            copy_numbers(r, column, c, (short_number *)cells->values.data);
        }
        /* Two chunks may share a byte of the validity. */
        const uint32_t *nulls = (uint32_t *)cells->nulls.data;
        for (size_t i = 0; i < cells->nulls.size / sizeof *nulls; i++) {
            uint64_t row = c->first_row + nulls[i];
            __atomic_fetch_and((uint8_t *)column->validity.data + row / 8, ~(1 << row % 8),
                               __ATOMIC_RELAXED);
        }
    }
    row_keys_fini(&c->keys);
}

static rankd_status fill_workspace(job *j, request *r, rankd_error *error) {
    const batch *b = r->batch;
    array *arrays[3 * RANKD_MAX_SORT_KEYS + 2] = {&r->indices, r->groups.dtype ? &r->groups : NULL};
    size_t count = 2;
    for (uint32_t key = 0; key < b->table->key_count; key++) {
        key_column *column = &r->columns[key];
        measure_column(r, key);
        arrays[count++] = column->offsets.dtype ? &column->offsets : NULL;
        arrays[count++] = column->validity.dtype ? &column->validity : NULL;
        arrays[count++] = &column->values;
    }
    rankd_status status =
        workspace_place(&j->space, j->client, j->opts->engine, arrays, count, error);
    if (status)
        return status;
    for (const key_column *column = r->columns; column < r->columns + b->table->key_count; column++)
        if (column->validity.data)
            memset(column->validity.data, UINT8_MAX, array_bytes(&column->validity));
    r->powers[0] = 1;
    for (size_t i = 1; i < RK_COUNT(r->powers); i++)
        r->powers[i] = 10 * r->powers[i - 1];
    parallel_run(b->chunk_count, copy_chunk, r);
    return RANKD_OK;
}

static rankd_column describe(const key_column *column) {
    rankd_column result = {.values = column->values.data,
                           .offsets = column->offsets.data,
                           .validity = column->validity.data};
    if (column->offsets.dtype) {
        result.type =
            column->item_bytes == 4 ? RANKD_COLUMN_TYPE_BINARY : RANKD_COLUMN_TYPE_LARGE_BINARY;
        result.values_bytes = array_bytes(&column->values);
        result.values = result.values_bytes ? result.values : NULL;
    } else if (column->item_bytes == sizeof(u128)) {
        result.type = RANKD_COLUMN_TYPE_DECIMAL;
        result.item_bytes = sizeof(u128);
    } else {
        result.dtype = column->item_bytes == 4 ? RANKD_I32 : RANKD_I64;
    }
    return result;
}

static rankd_status call_daemon(job *j, const request *r, rankd_error *error) {
    const table *t = r->batch->table;
    uint64_t rows = r->batch->rows, wanted = array_count(&r->indices);
    int64_t *groups = r->groups.data;
    rankd_sort_columns_args args = {.size = sizeof args,
                                    .shape = rankd_array(rows),
                                    .index_type = RANKD_I32,
                                    .key_count = t->key_count,
                                    .limit = wanted < rows ? wanted : 0,
                                    .out_indices = r->indices.data,
                                    .out_offsets = groups ? groups + 1 : NULL,
                                    .out_count = groups};
    for (uint32_t key = 0; key < t->key_count; key++)
        args.keys[key] = (rankd_sort_key){describe(&r->columns[key]), t->keys[key].descending,
                                          t->keys[key].nulls_first};
    const rankd_sort_key *first = args.keys;
    if (t->key_count > 1 || !first->column.dtype || first->column.validity || args.limit || groups)
        return rankd_sort_columns(j->client, &args, &j->request, NULL, error);
    /* A plain sort can run on a GPU in pieces, and on a daemon of any release. */
    rankd_sort_args plain = {.size = sizeof plain,
                             .shape = args.shape,
                             .dtype = first->column.dtype,
                             .index_type = RANKD_I32,
                             .descending = first->descending,
                             .keys = first->column.values,
                             .out_indices = args.out_indices};
    return rankd_sort(j->client, &plain, &j->request, NULL, error);
}

rankd_status ranking_make(job *j, batch *b, uint64_t limit, ranking *order, rankd_error *error) {
    *order = (ranking){.count = rk_min(limit, b->rows)};
    if (!order->count)
        return RANKD_OK;
    bool is_unique = j->opts->given & OPTION(UNIQUE);
    request r = {.batch = b,
                 .first_bytes = calloc(b->chunk_count, sizeof *r.first_bytes),
                 .indices = array_vector(RANKD_I32, is_unique ? b->rows : order->count)};
    if (!r.first_bytes)
        return rk_fail(error, RANKD_OUT_OF_MEMORY, "no memory for the keys; lower --memory");
    if (is_unique)
        r.groups = array_vector(RANKD_I64, b->rows + 2);
    rankd_status status = fill_workspace(j, &r, error);
    free(r.first_bytes);
    if (status || (status = call_daemon(j, &r, error)))
        return status;
    int32_t *rows = r.indices.data;
    order->rows = rows;
    if (is_unique) {
        const int64_t *groups = r.groups.data;
        order->count = rk_min(limit, (uint64_t)groups[0]);
        for (uint64_t i = 0; i < order->count; i++)
            rows[i] = rows[groups[1 + i]];
    }
    return RANKD_OK;
}
