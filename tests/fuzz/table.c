/* Fuzzes CSV files. The first byte chooses the options, and --by runs from there to a zero byte.
 * The keys must not depend on where the text is cut, and a batch must order two rows as a merge
 * does. */
#include "client/cli/formats/table_keys.h"
#include "client/cli/formats/table_layout.h"
#include "client/cli/formats/table_types.h"
#include "tests/fuzz/fuzz.h"

#include <stdlib.h>

static uint32_t u32_at(const buffer *b, size_t index) {
    assert((index + 1) * sizeof(uint32_t) <= b->size);
    return ((const uint32_t *)b->data)[index];
}

static bool is_null(const key_cells *cells, uint32_t row) {
    for (size_t i = 0; i < cells->nulls.size / sizeof(uint32_t); i++)
        if (u32_at(&cells->nulls, i) == row)
            return true;
    return false;
}

static span value_of(const row_keys *k, uint32_t key, uint32_t row) {
    const key_cells *cells = &k->cells[key];
    size_t begin = row * sizeof(short_number), end = begin + sizeof(short_number);
    if (k->table->keys[key].type != KEY_NUMBER) {
        begin = row ? u32_at(&cells->ends, row - 1) : 0;
        end = u32_at(&cells->ends, row);
    }
    assert(begin <= end && end <= cells->values.size);
    return (span){buffer_span(&cells->values).at + begin, end - begin};
}

/* Reads the text as two batches would, the first of which ends within a row. */
static void check_cut(const row_keys *whole, span text) {
    span rest = {text.at, text.size / 2};
    uint32_t first = 0;
    for (int is_end = 0; is_end < 2; is_end++) {
        row_keys part;
        row_keys_init(&part, whole->table, 0);
        row_keys_read(&part, &rest, rest.size, is_end);
        assert(!part.fault.status);
        for (uint32_t key = 0; key < whole->table->key_count; key++)
            for (uint32_t row = 0; row < part.rows; row++)
                assert(span_equals(value_of(&part, key, row), value_of(whole, key, first + row)) &&
                       is_null(&part.cells[key], row) == is_null(&whole->cells[key], first + row));
        first += part.rows;
        rest.size = text.size - (size_t)(rest.at - text.at);
        row_keys_fini(&part);
    }
    assert(first == whole->rows);
}

static int compare_bytes(span a, span b) {
    int order = memcmp(a.at, b.at, a.size < b.size ? a.size : b.size);
    return order ? (order > 0) - (order < 0) : (a.size > b.size) - (a.size < b.size);
}

static __int128 scale(span bytes, int decimals) {
    const __int128 huge = (__int128)3 << 125;
    short_number n;
    memcpy(&n, bytes.at, sizeof n);
    if (n.class == CLASS_MINUS_INFINITY || n.class >= CLASS_INFINITY)
        return n.class == CLASS_MINUS_INFINITY ? -huge : huge + n.class;
    __int128 value = n.magnitude;
    for (int i = 0; i < n.exponent + decimals; i++)
        value *= 10;
    return n.class == CLASS_NEGATIVE ? -value : value;
}

static int compare_rows(const row_keys *k, uint32_t a, uint32_t b) {
    int order = 0;
    for (uint32_t i = 0; i < k->table->key_count && !order; i++) {
        const table_key *key = &k->table->keys[i];
        int nulls = is_null(&k->cells[i], a) - is_null(&k->cells[i], b);
        if (nulls)
            return key->nulls_first ? -nulls : nulls;
        if (key->type == KEY_NUMBER) {
            __int128 x = scale(value_of(k, i, a), k->cells[i].decimals);
            __int128 y = scale(value_of(k, i, b), k->cells[i].decimals);
            order = (x > y) - (x < y);
        } else {
            order = compare_bytes(value_of(k, i, a), value_of(k, i, b));
        }
        order = key->descending ? -order : order;
    }
    return order;
}

static void check_joined_keys(const row_keys *k, span text) {
    table wide = *k->table;
    for (uint32_t i = 0; i < wide.key_count; i++) {
        if (k->cells[i].places + k->cells[i].decimals > CELL_MOST_PLACES)
            return;
        if (wide.keys[i].type == KEY_NUMBER)
            wide.keys[i].type = KEY_WIDE_NUMBER;
    }
    row_keys joiner;
    row_keys_init(&joiner, &wide, 1);
    buffer keys[2] = {0};
    for (uint32_t row = 0; row < k->rows; row++) {
        size_t begin = u32_at(&k->starts, row);
        size_t end = row + 1 < k->rows ? u32_at(&k->starts, row + 1) : text.size;
        buffer *key = &keys[row % 2], *before = &keys[1 - row % 2];
        key->size = 0;
        row_keys_join(&joiner, (span){text.at + begin, end - begin}, key);
        assert(!joiner.fault.status && joiner.rows == 1);
        assert(!row || compare_bytes(buffer_span(before), buffer_span(key)) ==
                           compare_rows(k, row - 1, row));
    }
    buffer_fini(&keys[0]);
    buffer_fini(&keys[1]);
    row_keys_fini(&joiner);
}

static rankd_status read_table(span text, const table_hints *hints, rankd_error *error) {
    table t;
    rankd_status status = table_find_layout(text, true, hints, &t, &(table_guesses){0}, error);
    if (status)
        return status;
    span_take(&text, t.top_bytes);
    type_vote vote = {.table = &t};
    bool wants_more = type_vote_count(&vote, &(span){text.at, text.size}, true);
    assert(!wants_more);
    if ((status = type_vote_conclude(&vote, error)))
        return status;
    row_keys k;
    span rest = text;
    row_keys_init(&k, &t, 0);
    row_keys_read(&k, &rest, rest.size, true);
    assert(!rest.size);
    if (!(status = row_keys_check(&k, t.top_lines, error))) {
        check_cut(&k, text);
        check_joined_keys(&k, text);
    }
    row_keys_fini(&k);
    return status;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *by = (const char *)data + 1, *end = size ? memchr(by, 0, size - 1) : NULL;
    if (!end)
        return 0;
    table_hints hints = {.header = (text_header)(data[0] % 3),
                         .style = {(decimal_mark)(data[0] / 3 % 3), data[0] & 16 ? "NA,0" : NULL},
                         .skip_lines = data[0] >> 5 & 1,
                         .no_quotes = data[0] & 64,
                         .is_lines = data[0] & 128 && !*by,
                         .by = *by ? by : NULL};
    span text = {end + 1, size - strlen(by) - 2};
    table_is_words(text, hints.header);
    rankd_error error = {0};
    rankd_status status = read_table(text, &hints, &error);
    if (status)
        fuzz_check_refusal(status, &error);
    return 0;
}
