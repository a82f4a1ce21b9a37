/* Judging a top-k. An answer is right if the requirements allow some choice of winners, in some
 * order, that gives exactly the outputs that were asked for. */
#include "tests/oracle/oracle.h"
#include "tests/oracle/row.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The items that may appear, in any order, in a range of the output. Each can be claimed once. */
typedef struct pool {
    struct slot {
        oracle_item item;
        uint64_t claims; /* counted in the first of several identical items */
    } * slots;
    uint64_t size, unclaimed;
} pool;

static int compare_items(const void *a, const void *b) {
    return memcmp(a, b, sizeof(oracle_item));
}

static void pool_fill(pool *items, const oracle_row *row, uint64_t from, uint64_t to) {
    items->size = items->unclaimed = to - from;
    for (uint64_t at = from; at < to; at++)
        items->slots[at - from] = (struct slot){oracle_row_output(row, at), 0};
    qsort(items->slots, items->size, sizeof *items->slots, compare_items);
}

static bool pool_claim(pool *items, oracle_item item) {
    uint64_t first = 0;
    for (uint64_t end = items->size; first < end;) {
        uint64_t middle = first + (end - first) / 2;
        if (compare_items(&items->slots[middle], &item) < 0)
            first = middle + 1;
        else
            end = middle;
    }
    if (first == items->size)
        return false;
    uint64_t next = first + items->slots[first].claims;
    if (next == items->size || compare_items(&items->slots[next], &item))
        return false;
    items->slots[first].claims++;
    items->unclaimed--;
    return true;
}

/* The first `certain` of `best` must win. Any keys equal to the last may take the other places. */
typedef struct winners {
    const oracle_entry *best;
    uint64_t certain, count;
} winners;

static bool is_tied(const oracle_row *row, const winners *won, uint64_t index) {
    return oracle_compare(oracle_row_key(row, index), won->best[won->count - 1].key) == 0;
}

static bool judge_stable(const oracle_row *row, const winners *won) {
    uint64_t at = 0;
    for (; at < won->certain; at++)
        if (!oracle_row_expect(row, at, oracle_row_input(row, (uint64_t)won->best[at].index)))
            return false;
    for (uint64_t i = 0; at < won->count && i < row->length; i++) {
        if (!is_tied(row, won, i))
            continue;
        oracle_item tied = oracle_row_input(row, i), found = oracle_row_output(row, at);
        at += compare_items(&tied, &found) == 0;
    }
    if (at == won->count)
        return true;
    oracle_item found = oracle_row_output(row, at);
    return oracle_row_reject(row,
                             "position %" PRIu64 " holds " ORACLE_ITEM_FORMAT
                             ", which is no later key that ties for the last place",
                             at, ORACLE_ITEM_FIELDS(found));
}

/* Judges positions [from, to), which may be in any order. */
static bool judge_stretch(const oracle_row *row, const winners *won, pool *items, uint64_t from,
                          uint64_t to) {
    pool_fill(items, row, from, to);
    for (uint64_t at = from; at < to && at < won->certain; at++) {
        oracle_item item = oracle_row_input(row, (uint64_t)won->best[at].index);
        if (!pool_claim(items, item))
            return oracle_row_reject(row,
                                     "positions %" PRIu64 " to %" PRIu64 " lack " ORACLE_ITEM_FORMAT
                                     ", which ranks %" PRIu64,
                                     from, to - 1, ORACLE_ITEM_FIELDS(item), at);
    }
    for (uint64_t i = 0; items->unclaimed && i < row->length; i++)
        if (is_tied(row, won, i))
            pool_claim(items, oracle_row_input(row, i));
    if (!items->unclaimed)
        return true;
    return oracle_row_reject(row,
                             "%" PRIu64 " of positions %" PRIu64 " to %" PRIu64
                             " hold a repeat, a loser or what is not in the input",
                             items->unclaimed, from, to - 1);
}

/* Sorted winners may be in any order within a run of equal keys, and unsorted ones in any order at
 * all. */
static bool judge_unstable(const oracle_row *row, const winners *won, bool sorted) {
    pool items = {.slots = malloc(won->count * sizeof *items.slots)};
    assert(items.slots);
    bool right = true;
    for (uint64_t from = 0, to = 0; right && from < won->count; from = to) {
        while (to < won->count &&
               (!sorted || oracle_compare(won->best[from].key, won->best[to].key) == 0))
            to++;
        right = judge_stretch(row, won, &items, from, to);
    }
    free(items.slots);
    return right;
}

static bool judge_winners(const oracle_row *row, const rankd_topk_args *args, uint64_t count) {
    oracle_entry *best =
        oracle_row_best(row, count, args->tie_break == RANKD_TIE_BREAK_PREFER_LARGER_INDEX);
    winners won = {best, count, count};
    if (args->tie_break == RANKD_TIE_BREAK_UNSPECIFIED)
        while (won.certain && is_tied(row, &won, (uint64_t)best[won.certain - 1].index))
            won.certain--;
    bool stable = !args->ordering || args->ordering == RANKD_ORDERING_STABLE_SORTED;
    bool right = stable ? judge_stable(row, &won)
                        : judge_unstable(row, &won, args->ordering == RANKD_ORDERING_SORTED);
    free(best);
    return right;
}

static uint64_t clamped(int32_t given, uint64_t most) {
    if (given < 0)
        return 0;
    return (uint64_t)given > most ? most : (uint64_t)given;
}

static void leave_out_padding(oracle_row *row, const rankd_topk_args *args) {
    uint64_t skipped = args->starts ? clamped(args->starts[row->number], row->length) : 0;
    row->start += skipped;
    row->length -= skipped;
    if (args->lengths)
        row->length = clamped(args->lengths[row->number], row->length);
}

bool oracle_judge_topk(const rankd_topk_args *args, rankd_error *why) {
    oracle_row row = {
        .dtype = args->dtype,
        .key_bytes = rankd_dtype_bytes(args->dtype),
        .index_bytes = args->index_type == RANKD_I32 ? 4 : 8,
        .value_bytes = args->value_bytes,
        .direction = args->smallest ? 1 : -1,
        .keys = args->keys,
        .values = args->values,
        .out_keys = args->out_keys,
        .out_indices = args->out_indices,
        .out_values = args->out_values,
        .why = why,
        .mapping = args,
    };
    uint64_t width = args->width ? args->width : args->k;
    const oracle_item padding = {.index = args->out_indices ? -1 : 0};
    for (uint64_t number = 0; number < oracle_row_count(&args->shape); number++) {
        oracle_row_seek(&row, &args->shape, number);
        leave_out_padding(&row, args);
        row.out_start = number * width;
        uint64_t k = args->row_k ? (uint64_t)args->row_k[number] : args->k;
        uint64_t count = k < row.length ? k : row.length;
        if (args->out_counts && args->out_counts[number] != (int64_t)count)
            return oracle_row_reject(&row, "the count is %" PRId64 ", not %" PRIu64,
                                     args->out_counts[number], count);
        if (count && !judge_winners(&row, args, count))
            return false;
        for (uint64_t at = count; at < width; at++)
            if (!oracle_row_expect(&row, at, padding))
                return false;
    }
    return true;
}
