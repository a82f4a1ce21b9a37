/* Reads and parses a batch of rows on all cores.
 *
 * A line break may lie within quotes, so a chunk cannot know where its first row begins. It guesses
 * that this is after its first line break, and is parsed again if the chunk before it disagrees. */
#include "client/cli/table/batch.h"

#include "client/cli/progress.h"
#include "client/cli/table/parallel.h"
#include "proto/base/error.h"
#include "proto/base/size.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { LEAST_CHUNK_BYTES = 1 << 12, MOST_CHUNK_BYTES = 1 << 21, CHUNKS_PER_SEAT = 8 };
enum { LONG_ROW_BYTES = 1 << 23 }; /* so long a row is read whatever the budget */
enum { ENDING_BYTES = 2 };

/* What rankctl and the daemon need together. A row has its start twice, its index, its group and
 * the engine's two sort items. A key is in the request, and first in its chunk and later on a
 * device. */
enum { ROW_COST = 48, KEY_COST = 32, TEXT_KEY_COPIES = 2 };

static uint64_t cost_of(const table *t, uint64_t bytes, uint64_t rows) {
    bool copies_text = false;
    for (uint32_t i = 0; i < t->key_count; i++)
        copies_text |= t->keys[i].type != KEY_NUMBER;
    return bytes * (1 + copies_text * TEXT_KEY_COPIES) +
           rows * (ROW_COST + KEY_COST * t->key_count);
}

/* A request's arrays take at most half of the cost. */
static uint64_t most_cost(const batch *b) {
    return rk_min(rk_min(b->allowed->memory_bytes, rk_mul(b->allowed->frame_bytes, 2)),
                  (uint64_t)RANKD_MAX_COMPANION_LENGTH * ROW_COST);
}

static size_t count_bytes(span text, char byte) {
    enum { BLOCK = 128 }; /* a loop of fixed length is vectorized */
    size_t count = 0;
    while (text.size >= BLOCK) {
        const char *block = span_take(&text, BLOCK).at;
        uint8_t found = 0;
        for (size_t i = 0; i < BLOCK; i++)
            found += block[i] == byte;
        count += found;
    }
    while (text.size)
        count += span_take(&text, 1).at[0] == byte;
    return count;
}

/* How much text is likely to fit, if its lines are like those at the start of the input. */
static uint64_t likely_bytes(const batch *b) {
    span head = b->from->ahead;
    uint64_t cost = cost_of(b->table, head.size, count_bytes(head, b->table->dialect.line_end));
    double fits = (double)most_cost(b) * (double)head.size / (double)rk_max(cost, 1);
    return rk_max(rk_min((uint64_t)fits, b->most_bytes), LEAST_CHUNK_BYTES);
}

/* Rows are fetched in a random order, for which large pages are much faster. */
static void *map_pages(size_t size_bytes) {
    void *data = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return NULL;
    madvise(data, size_bytes, MADV_HUGEPAGE);
    return data;
}

static rankd_status lack_memory(rankd_error *error) {
    return rk_fail(error, RANKD_OUT_OF_MEMORY, "no memory for its rows; lower --memory");
}

static void read_chunk(void *context, size_t index, unsigned seat) {
    (void)seat;
    batch *b = context;
    chunk *c = &b->chunks[index];
    span share = {b->text + c->begin, c->end - c->begin};
    if (!source_read_at(b->from, b->first.bytes + c->begin, b->text + c->begin, share.size))
        c->read_errno = errno;
    c->line_ends = count_bytes(share, b->table->dialect.line_end);
}

/* Drops the chunks that are past the budget, since lines may be shorter than was likely. */
static void keep_to_budget(batch *b) {
    size_t kept = 1;
    for (uint64_t lines = b->chunks[0].line_ends; kept < b->chunk_count; kept++) {
        lines += b->chunks[kept].line_ends;
        if (lines && cost_of(b->table, b->chunks[kept].end, lines) > most_cost(b))
            break;
    }
    b->chunk_count = kept;
}

static rankd_status read_text(batch *b, uint64_t size, rankd_error *error) {
    size_t share = rk_min(rk_max(size / parallel_seats() / CHUNKS_PER_SEAT, LEAST_CHUNK_BYTES),
                          MOST_CHUNK_BYTES);
    size_t count = rk_max(rk_ceil_div(size, share), 1);
    b->size = size;
    b->text = map_pages(b->text_bytes = size + ENDING_BYTES);
    b->chunks = calloc(count, sizeof *b->chunks);
    if (!b->text || !b->chunks)
        return lack_memory(error);
    b->chunk_count = count;
    for (size_t i = 0; i < count; i++) {
        b->chunks[i].begin = i * share;
        b->chunks[i].end = rk_min((i + 1) * share, size);
    }
    parallel_run(count, read_chunk, b);
    for (size_t i = 0; i < count; i++)
        if (b->chunks[i].read_errno)
            return rk_invalid(error, "%s",
                              b->chunks[i].read_errno == ENODATA
                                  ? "it has become shorter while it was read"
                                  : strerror(b->chunks[i].read_errno));
    b->is_last = b->first.bytes + size == b->from->size_bytes;
    if (b->is_last && size && b->text[size - 1] != b->table->dialect.line_end)
        b->size =
            (size_t)((char *)mempcpy(b->text + size, b->table->ending, strlen(b->table->ending)) -
                     b->text);
    keep_to_budget(b);
    return RANKD_OK;
}

static void parse_from(batch *b, chunk *c, size_t start) {
    span text = {b->text + start, b->size - start};
    row_keys_fini(&c->keys);
    row_keys_init(&c->keys, b->table, c->line_ends + 1);
    row_keys_read(&c->keys, &text, c->end - rk_min(c->end, start), b->is_last);
    c->start = start;
    c->stop = b->size - text.size;
}

static void parse_at_guess(void *context, size_t index, unsigned seat) {
    (void)seat;
    batch *b = context;
    chunk *c = &b->chunks[index];
    size_t start = 0;
    if (index) {
        const char *end =
            memchr(b->text + c->begin - 1, b->table->dialect.line_end, c->end - c->begin);
        start = end ? (size_t)(end + 1 - b->text) : c->end;
    }
    parse_from(b, c, start);
    progress_add(c->end - c->begin);
}

static void parse_again(void *context, size_t index, unsigned seat) {
    (void)seat;
    batch *b = context;
    chunk *c = &b->chunks[index];
    if (c->start != c->second_guess && c->second_guess >= c->begin)
        parse_from(b, c, c->second_guess);
}

static void drop_chunks_from(batch *b, size_t count) {
    while (b->chunk_count > count)
        row_keys_fini(&b->chunks[--b->chunk_count].keys);
}

/* A chunk that began within quotes has usually found its way by its end, so a second round on all
 * cores leaves few chunks for the last, which takes them in order. */
static rankd_status parse_text(batch *b, rankd_error *error) {
    parallel_run(b->chunk_count, parse_at_guess, b);
    for (size_t i = 1; i < b->chunk_count; i++)
        b->chunks[i].second_guess = b->chunks[i - 1].stop;
    parallel_run(b->chunk_count, parse_again, b);

    size_t stop = 0;
    b->next = b->first;
    for (size_t i = 0; i < b->chunk_count; i++) {
        chunk *c = &b->chunks[i];
        if (c->start != stop)
            parse_from(b, c, stop);
        rankd_status status = row_keys_check(&c->keys, b->next.lines, error);
        if (status)
            return status;
        c->first_row = b->next.rows - b->first.rows;
        b->next.rows += c->keys.rows;
        b->next.lines += c->keys.lines;
        if ((stop = c->stop) < c->end) /* the text ends within a row */
            drop_chunks_from(b, i + 1);
    }
    b->rows = b->next.rows - b->first.rows;
    b->next.bytes += stop;
    b->is_last &= stop == b->size;
    return RANKD_OK;
}

void batch_digits(const batch *b, uint32_t key, int *places, int *decimals) {
    *places = *decimals = 0;
    for (size_t i = 0; i < b->chunk_count; i++) {
        const key_cells *cells = &b->chunks[i].keys.cells[key];
        *places = cells->places > *places ? cells->places : *places;
        *decimals = cells->decimals > *decimals ? cells->decimals : *decimals;
    }
}

/* Returns whether a key had numbers that no integer type holds together. */
static bool widen_keys(batch *b) {
    bool has_widened = false;
    for (uint32_t i = 0; i < b->table->key_count; i++) {
        int places, decimals;
        batch_digits(b, i, &places, &decimals);
        if (places + decimals > CELL_MOST_PLACES) {
            b->table->keys[i].type = KEY_WIDE_NUMBER;
            has_widened = true;
        }
    }
    return has_widened;
}

static void place_rows(void *context, size_t index, unsigned seat) {
    (void)seat;
    batch *b = context;
    chunk *c = &b->chunks[index];
    const uint32_t *starts = (uint32_t *)c->keys.starts.data;
    for (uint32_t row = 0; row < c->keys.rows; row++)
        b->starts[c->first_row + row] = c->start + starts[row];
}

static rankd_status find_starts(batch *b, rankd_error *error) {
    size_t stop = b->next.bytes - b->first.bytes, unused = rk_round_up(stop, MOST_CHUNK_BYTES);
    if (unused < b->text_bytes)
        madvise(b->text + unused, b->text_bytes - unused, MADV_DONTNEED);
    b->starts = map_pages(b->starts_bytes = (b->rows + 1) * sizeof *b->starts);
    if (!b->starts)
        return lack_memory(error);
    parallel_run(b->chunk_count, place_rows, b);
    b->starts[b->rows] = stop;
    return RANKD_OK;
}

rankd_status batch_load(batch *b, rankd_error *error) {
    b->first = b->next;
    uint64_t left = b->from->size_bytes - b->first.bytes, least = 0;
    uint64_t longest =
        rk_min(rk_max(most_cost(b) / (1 + TEXT_KEY_COPIES), LONG_ROW_BYTES), ROW_MOST_BYTES);
    for (;;) {
        batch_clear(b);
        uint64_t size = rk_min(rk_max(likely_bytes(b), least), left);
        rankd_status status = read_text(b, size, error);
        if (status || (status = parse_text(b, error)))
            return status;
        if (!b->rows && !b->is_last && size >= longest)
            return rk_fail(error, RANKD_TOO_LARGE,
                           "the row on line %" PRIu64 " has more than %" PRIu64
                           " bytes; close any quote in it, give --no-quotes, or raise %s",
                           b->first.lines + 1, size, b->allowed->limit);
        if (!b->rows && !b->is_last)
            least = rk_min(2 * size, longest);
        else if (!widen_keys(b))
            return find_starts(b, error);
    }
}

void batch_clear(batch *b) {
    drop_chunks_from(b, 0);
    free(b->chunks);
    if (b->text)
        munmap(b->text, b->text_bytes);
    if (b->starts)
        munmap(b->starts, b->starts_bytes);
    b->chunks = NULL;
    b->text = NULL;
    b->starts = NULL;
}
