/* The rk_score_steps. Compiled once per instruction set, with RK_SCORE_STEPS naming the table. */
#include "kernels/cpu/lanes.h"
#include "kernels/cpu/scores.h"
#include "proto/size.h"

#define INLINED static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")

enum { BLOCK = RK_BLOCK_TOKENS, SPAN = RK_SPAN_TOKENS, MASK_WORDS = BLOCK / 32 };

typedef struct block_buffer {
    _Alignas(64) float scores[BLOCK];
} block_buffer;

/* Reading blocks */

INLINED void widen(rankd_dtype dtype, const void *logits, size_t first, const uint32_t *mask,
                   float *scores) {
    UNROLLED
    for (size_t i = 0; i < BLOCK; i += LANES) {
        floats values = dtype == RANKD_F32   ? load((const float *)logits + first + i)
                        : dtype == RANKD_F16 ? load_f16((const uint16_t *)logits + first + i)
                                             : load_bf16((const uint16_t *)logits + first + i);
        store(scores + i, mask ? allow(values, mask[i / 32] >> i % 32) : values);
    }
}

INLINED void widen_any(rankd_dtype dtype, const void *logits, size_t first, const uint32_t *mask,
                       float *scores) {
    if (dtype == RANKD_F32)
        widen(RANKD_F32, logits, first, mask, scores);
    else if (dtype == RANKD_F16)
        widen(RANKD_F16, logits, first, mask, scores);
    else
        widen(RANKD_BF16, logits, first, mask, scores);
}

static void widen_last(const rk_scores *row, size_t first, float *scores) {
    size_t count = row->count - first, bytes = row->dtype == RANKD_F32 ? 4 : 2;
    block_buffer logits = {{0}};
    uint32_t mask[MASK_WORDS] = {0};
    memcpy(&logits, (const char *)row->logits + first * bytes, count * bytes);
    for (size_t i = 0; i < count; i += 32) {
        uint32_t present = count - i < 32 ? (1U << (count - i)) - 1 : UINT32_MAX;
        mask[i / 32] = row->mask ? present & row->mask[(first + i) / 32] : present;
    }
    widen_any(row->dtype, &logits, 0, mask, scores);
}

INLINED void read_block(const rk_scores *row, size_t block, float *scores) {
    size_t first = block * BLOCK;
    if (row->count - first < BLOCK)
        widen_last(row, first, scores);
    else if (row->mask)
        widen_any(row->dtype, row->logits, first, row->mask + first / 32, scores);
    else
        widen_any(row->dtype, row->logits, first, NULL, scores);
    for (size_t i = 0; row->nan_is_out && i < BLOCK; i += LANES)
        store(scores + i, larger(load(scores + i), splat(-INFINITY)));
    for (size_t span = 0; row->edited && span < BLOCK; span += SPAN) {
        for (uint64_t bits = row->edited[(first + span) / SPAN]; bits; bits &= bits - 1) {
            size_t i = span + (size_t)__builtin_ctzll(bits);
            scores[i] = row->edits[first + i];
        }
    }
}

static void read_scores(const rk_scores *row, size_t block, float *scores) {
    read_block(row, block, scores);
}

/* Hands out a row's blocks: in place where the logits are the scores already. */
typedef struct reader {
    const rk_scores *row;
    const float *logits;
    size_t blocks_in_place;
} reader;

INLINED reader reader_of(const rk_scores *row) {
    bool plain = row->dtype == RANKD_F32 && !row->mask && !row->edited && !row->nan_is_out;
    return (reader){row, row->logits, plain ? row->count / BLOCK : 0};
}

INLINED const float *fetch(const reader *from, size_t block, block_buffer *buffer) {
    if (block < from->blocks_in_place)
        return from->logits + block * BLOCK;
    read_scores(from->row, block, buffer->scores);
    return buffer->scores;
}

INLINED uint64_t span_at_least(const float *scores, float floor) {
    uint64_t bits = 0;
    UNROLLED
    for (size_t i = 0; i < SPAN; i += LANES)
        bits |= (uint64_t)at_least(load(scores + i), splat(floor)) << i;
    return bits;
}

/* Goes through the blocks that may hold a score of at least `floor`, in order. */
typedef struct block_walk {
    const float *peaks;
    size_t blocks, next;
    uint64_t pending; /* of the SPAN blocks before `next` */
} block_walk;

INLINED block_walk walk_of(const rk_scores *row) {
    return (block_walk){row->peaks, rk_block_count(row->count), 0, 0};
}

INLINED bool next_block(block_walk *walk, float floor, size_t *block) {
    for (; !walk->pending; walk->next += SPAN) {
        if (walk->next >= walk->blocks)
            return false;
        walk->pending = UINT64_MAX >> (SPAN - rk_min(SPAN, walk->blocks - walk->next));
        if (walk->peaks)
            walk->pending &= span_at_least(walk->peaks + walk->next, floor);
    }
    *block = walk->next - SPAN + (size_t)__builtin_ctzll(walk->pending);
    walk->pending &= walk->pending - 1;
    return true;
}

INLINED size_t end_list(float *list, float *end) {
    store(end, splat(NAN));
    return (size_t)(end - list);
}

/* Weights */

/* rk_weight(rk_level()) before it is rounded down. The polynomial is rk_exp2_near_zero() times
 * 2^40, which changes no rounding. */
INLINED floats weights_of(floats scores, rk_weighing weighing) {
    /* The product is a NaN only for the best score, when that or the scale is infinite. */
    floats level = smaller((scores - weighing.best) * weighing.scale, splat(0));
#ifdef __AVX512F__
    floats fraction = _mm512_reduce_ps(level, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
#else
    floats shifted = level + 0x1.8p23F, fraction = level - (shifted - 0x1.8p23F);
#endif
    floats power = fused(splat(0x1.5bba1p30F), fraction, 0x1.3cea88p33F);
    power = fused(power, fraction, 0x1.c6b752p35F);
    power = fused(power, fraction, 0x1.ebf9bcp37F);
    power = fused(power, fraction, 0x1.62e42ap39F);
    power = fused(power, fraction, 0x1p40F);
#ifdef __AVX512F__
    return _mm512_maskz_scalef_ps((__mmask16)at_least(scores, splat(weighing.floor)), power,
                                  level - fraction);
#else
    return (floats)(((words)power + ((words)shifted << 23)) & (words)(scores >= weighing.floor));
#endif
}

/* The exact weight of up to a block of scores, in whole vectors. Narrow lanes are twice as many, so
 * each weight is split into its nearest multiple of 2^24 and the rest. Only a weight below 2^23 has
 * a fraction, and that is all rest. */
INLINED uint64_t weigh_few(const float *scores, size_t count, rk_weighing weighing) {
    const float rounder = 0x1p47F; /* whose last bit is worth 2^24 */
    words high = {0}, low = {0};
    UNROLLED
    for (size_t i = 0; i < count; i += LANES) {
        floats weights = weights_of(load(scores + i), weighing), rounded = weights + rounder;
        high += (words)rounded - rk_float_bits(rounder);
        low += (words) __builtin_convertvector(weights - (rounded - rounder), ints);
    }
    return ((uint64_t)sum_of_lanes(high) << 24) + (uint64_t)(int32_t)sum_of_lanes(low);
}

/* Steps on rows */

static float survey(const rk_scores *row, float *peaks) {
    const reader from = reader_of(row);
    const size_t blocks = rk_block_count(row->count);
    block_buffer buffer;
    floats best = splat(-INFINITY);
    unsigned nans = 0;
    for (size_t block = 0; block < blocks; block++) {
        const float *scores = fetch(&from, block, &buffer);
        floats peak = splat(-INFINITY);
        UNROLLED
        for (size_t i = 0; i < BLOCK; i += 2 * (size_t)LANES) {
            floats a = load(scores + i), b = load(scores + i + LANES);
            nans |= either_nan(a, b);
            peak = i ? larger(peak, larger(a, b)) : larger(a, b);
        }
        peaks[block] = largest_lane(peak);
        best = larger(best, peak);
    }
    for (size_t i = 0; i < RK_LIST_SLACK; i += LANES)
        end_list(peaks, peaks + blocks + i);
    return nans ? NAN : largest_lane(best);
}

static uint64_t weigh(const rk_scores *row, const rk_weighing *given, uint64_t *masses) {
    const reader from = reader_of(row);
    const rk_weighing weighing = *given;
    block_walk walk = walk_of(row);
    block_buffer buffer;
    uint64_t total = 0;
    memset(masses, 0, walk.blocks * sizeof *masses);
    for (size_t block; next_block(&walk, weighing.floor, &block);)
        total += masses[block] = weigh_few(fetch(&from, block, &buffer), BLOCK, weighing);
    return total;
}

static void gather(const rk_scores *row, float floor, size_t enough, rk_gathered *to) {
    const reader from = reader_of(row);
    block_walk walk = walk_of(row);
    block_buffer buffer;
    float *const list = to->scores, *end = list;
    rk_span *span = to->spans;
    for (size_t block; next_block(&walk, floor, &block);) {
        const float *scores = fetch(&from, block, &buffer);
        UNROLLED
        for (size_t first = 0; first < BLOCK; first += SPAN) {
            rk_span found = {0, (uint32_t)(block * BLOCK + first), (uint32_t)(end - list)};
            UNROLLED
            for (size_t i = 0; i < SPAN; i += LANES) {
                floats values = load(scores + first + i);
                unsigned bits = at_least(values, splat(floor));
                end = append(end, values, bits);
                found.members |= (uint64_t)bits << i;
            }
            *span = found;
            span += found.members != 0;
        }
        if ((size_t)(end - list) >= enough) {
            floor = rk_score_above(floor);
            enough = SIZE_MAX;
        }
    }
    to->count = end_list(list, end);
    to->span_count = (size_t)(span - to->spans);
}

static size_t count_ahead(const rk_scores *row, float score, size_t token) {
    const reader from = reader_of(row);
    const float higher = rk_score_above(score);
    block_walk walk = walk_of(row);
    block_buffer buffer;
    size_t ahead = 0;
    for (size_t block; next_block(&walk, score, &block);) {
        const float *scores = fetch(&from, block, &buffer);
        for (size_t i = 0, first = block * BLOCK; i < BLOCK; i += SPAN, first += SPAN) {
            uint64_t bits = span_at_least(scores + i, first + SPAN <= token ? score : higher);
            if (first / SPAN == token / SPAN)
                bits |= span_at_least(scores + i, score) & (((uint64_t)1 << token % SPAN) - 1);
            ahead += count_bits(bits);
        }
    }
    return ahead;
}

/* Steps on lists */

static rk_tally tally(const float *list, size_t count, float pivot, const rk_weighing *weighing) {
    rk_tally sum = {0, 0};
    for (size_t i = 0; i < count; i += LANES) {
        sum.above += count_bits(above(load(list + i), splat(pivot)));
        sum.equal += count_bits(equal(load(list + i), splat(pivot)));
    }
    if (!weighing || !sum.above)
        return sum;
    const rk_weighing upper = rk_weighing_from(*weighing, rk_score_above(pivot));
    size_t done = 0;
    for (sum.above = 0; count - done > BLOCK; done += BLOCK)
        sum.above += weigh_few(list + done, BLOCK, upper);
    sum.above += weigh_few(list + done, count - done, upper);
    return sum;
}

static size_t keep_side(const float *list, size_t count, float pivot, bool upper, float *to) {
    float *end = to;
    for (size_t i = 0; i < count; i += LANES) {
        floats values = load(list + i);
        end =
            append(end, values, upper ? above(values, splat(pivot)) : above(splat(pivot), values));
    }
    return end_list(to, end);
}

static void strike(float *list, size_t count, float score, size_t ties) {
    for (size_t end = rk_round_up(count, LANES); ties && end; end -= LANES) {
        floats values = load(list + end - LANES);
        unsigned bits = equal(values, splat(score));
        while (count_bits(bits) > ties)
            bits &= bits - 1;
        ties -= count_bits(bits);
        store(list + end - LANES, allow(values, ~bits));
    }
}

const rk_score_steps RK_SCORE_STEPS = {
    .survey = survey,
    .read = read_scores,
    .weigh = weigh,
    .gather = gather,
    .count_ahead = count_ahead,
    .tally = tally,
    .keep_side = keep_side,
    .strike = strike,
};
