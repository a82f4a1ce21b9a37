/* Judging the answer for one long row, in linear time on every core. */
#include "tests/bench/cuda/long_row.h"

#include "tests/bench/cuda/parallel.h"
#include "tests/oracle/decode.h"
#include "tests/oracle/keygen.h"
#include "tests/support/bench.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { GRAIN_KEYS = 1 << 16 };

typedef struct entry {
    oracle_number key;
    int64_t index;
} entry;

typedef struct long_row {
    rankd_dtype dtype;
    size_t key_bytes, index_bytes;
    uint64_t length;
    const void *keys, *out_keys, *out_indices;
    bool breaks_ties;
    entry worst; /* top-k: of the winners */
    _Atomic uint64_t sum, faults;
} long_row;

static uint64_t bits_at(const void *items, size_t bytes, uint64_t at) {
    return bytes == 1   ? ((const uint8_t *)items)[at]
           : bytes == 2 ? ((const uint16_t *)items)[at]
           : bytes == 4 ? ((const uint32_t *)items)[at]
                        : ((const uint64_t *)items)[at];
}

static uint64_t hash(uint64_t bits) {
    return keygen_next(&bits);
}

static entry output_at(const long_row *row, uint64_t at) {
    uint64_t index = row->out_indices ? bits_at(row->out_indices, row->index_bytes, at) : at;
    if (!row->out_keys)
        return (entry){oracle_decode(row->keys, row->dtype, index < row->length ? index : 0),
                       (int64_t)index};
    return (entry){oracle_decode(row->out_keys, row->dtype, at), (int64_t)index};
}

static bool is_from_input(const long_row *row, uint64_t at, int64_t index) {
    return (uint64_t)index < row->length &&
           (!row->out_keys || bits_at(row->keys, row->key_bytes, (uint64_t)index) ==
                                  bits_at(row->out_keys, row->key_bytes, at));
}

static bool verdict(uint64_t faults, const char *what, rankd_error *why) {
    if (faults) {
        why->status = RANKD_INTERNAL;
        (void)snprintf(why->message, sizeof why->message, "%" PRIu64 " %s", faults, what);
    }
    return !faults;
}

/* If the (key, index) pairs come from the input and rise strictly, they are the one stable
 * permutation. Keys without indices are compared as multisets, by sums of hashes, which miss a
 * difference with a chance of 2^-64. */
static void judge_sorted_stretch(void *context, uint64_t first, uint64_t end) {
    long_row *row = context;
    uint64_t faults = 0, balance = 0;
    entry last = output_at(row, first ? first - 1 : 0);
    for (uint64_t at = first; at < end; at++) {
        entry next = output_at(row, at);
        int order = oracle_compare(last.key, next.key);
        faults += at && (order > 0 || (order == 0 && last.index >= next.index));
        if (row->out_indices)
            faults += !is_from_input(row, at, next.index);
        else
            balance += hash(bits_at(row->keys, row->key_bytes, at)) -
                       hash(bits_at(row->out_keys, row->key_bytes, at));
        last = next;
    }
    row->faults += faults;
    row->sum += balance;
}

#define LONG_ROW_OF(args)                                                                         \
    {                                                                                             \
        (args)->dtype, rankd_dtype_bytes((args)->dtype), (args)->index_type == RANKD_I32 ? 4 : 8, \
            (args)->shape.length, (args)->keys, (args)->out_keys,                                 \
            .out_indices = (args)->out_indices                                                    \
    }

bool judge_long_sort(const rankd_sort_args *args, rankd_error *why) {
    long_row row = LONG_ROW_OF(args);
    parallel_for(row.length, GRAIN_KEYS, judge_sorted_stretch, &row);
    return verdict(row.faults, "outputs are out of order or have the wrong index", why) &&
           verdict(row.sum != 0, "or more keys are not those of the input", why);
}

static bool beats(entry a, entry b, bool breaks_ties) {
    int order = oracle_compare(a.key, b.key);
    return order > 0 || (order == 0 && breaks_ties && a.index < b.index);
}

static void count_betters(void *context, uint64_t first, uint64_t end) {
    long_row *row = context;
    uint64_t count = 0;
    for (uint64_t i = first; i < end; i++)
        count += beats((entry){oracle_decode(row->keys, row->dtype, i), (int64_t)i}, row->worst,
                       row->breaks_ties);
    row->sum += count;
}

static uint64_t count_strays(const long_row *row, uint64_t k) {
    uint8_t *seen = calloc(row->length / 8 + 1, 1);
    bench_require(seen, "allocating host memory", NULL);
    uint64_t strays = 0;
    for (uint64_t at = 0; seen && at < k; at++) {
        int64_t index = output_at(row, at).index;
        if (!is_from_input(row, at, index) || seen[index / 8] >> index % 8 & 1)
            strays++;
        else
            seen[index / 8] |= (uint8_t)(1 << index % 8);
    }
    free(seen);
    return strays;
}

/* The winners are right if they are distinct, and hold every input that beats the worst of them. */
bool judge_long_topk(const rankd_topk_args *args, rankd_error *why) {
    long_row row = LONG_ROW_OF(args);
    row.breaks_ties = args->tie_break != RANKD_TIE_BREAK_UNSPECIFIED;
    bool stable = !args->ordering || args->ordering == RANKD_ORDERING_STABLE_SORTED;
    uint64_t misplaced = 0, betters = 0;
    row.worst = output_at(&row, 0);
    for (uint64_t at = 1; at < args->k; at++) {
        entry next = output_at(&row, at);
        misplaced += args->ordering != RANKD_ORDERING_UNSORTED &&
                     beats(next, output_at(&row, at - 1), stable);
        if (beats(row.worst, next, true))
            row.worst = next;
    }
    for (uint64_t at = 0; at < args->k; at++)
        betters += beats(output_at(&row, at), row.worst, row.breaks_ties);
    parallel_for(row.length, GRAIN_KEYS, count_betters, &row);
    return verdict(count_strays(&row, args->k), "winners are repeats or not in the input", why) &&
           verdict(misplaced, "winners are out of order", why) &&
           verdict(row.sum - betters, "keys that beat a winner are left out", why);
}
