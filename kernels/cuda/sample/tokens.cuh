/* A token as the sampler sees it: an entry that orders it, and a weight. Every filter keeps a
 * prefix of the order, so the tokens that survive are those whose entries reach some cut. */
#ifndef RK_CUDA_SAMPLE_TOKENS_CUH
#define RK_CUDA_SAMPLE_TOKENS_CUH

#include "kernels/cuda/device/entry.cuh"
#include "kernels/cuda/sample/job.h"

namespace rk {

/* The rank of its score above its inverted id. 0 is no token. */
using Token = EntryOf<rk_u32>;

constexpr rk_u32 INFINITY_BITS = 0x7f800000;
constexpr rk_u32 LEAST_FINITE_RANK = SIGN<rk_u32> - INFINITY_BITS + 1;
/* The cut that keeps all but the tokens at -inf, which no step looks at. */
constexpr Token KEEP_ALL = (Token)LEAST_FINITE_RANK << 32;
constexpr Token KEEP_NONE = ~Token{};

/* What can be wrong with a row's scores. Each is a rank above +inf's, and a fault that is reported
 * before another is greater, so that one maximum finds either the status or the best score. */
RK_DEVICE rk_u32 rank_of_fault(rankd_row_status status) {
    return ~(rk_u32)status;
}

RK_DEVICE rk_u32 rank_of_score(float score) {
    return rank_of({INFINITY_BITS, 0}, __float_as_uint(score));
}

RK_DEVICE rk_u32 rank_or_fault(float score) {
    return lesser(rank_of_score(score), rank_of_fault(RANKD_ROW_NAN));
}

RK_DEVICE float score_of_rank(rk_u32 rank) {
    return __uint_as_float(key_of({INFINITY_BITS, 0}, rank));
}

RK_DEVICE Token make_token(float score, rk_u32 id) {
    return make_entry(rank_of_score(score), ~id);
}

RK_DEVICE float score_of(Token token) {
    return score_of_rank(entry_rank<rk_u32>(token));
}

RK_DEVICE rk_u32 id_of(Token token) {
    return ~(rk_u32)token;
}

/* The cut that keeps every token of this rank or more. */
RK_DEVICE Token cut_at(rk_u32 rank) {
    return make_entry(greater(rank, LEAST_FINITE_RANK), 0);
}

/* The tokens from `low` to `high`, both included. */
struct Range {
    Token low, high;
};

struct Draw {
    Token token;             /* 0 if it could not be made */
    rk_u64 total;            /* of the survivors' weights, or 0 if the draw did not need it */
    bool is_private = false; /* one thread of the team has the token, and no output needs more */
};

RK_DEVICE float from_f16(rk_u32 bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((rk_u16)bits));
    return value;
}

/* Within 2^-22 of 2^exponent. */
RK_DEVICE float rough_exp2(float exponent) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(exponent));
    return exponent;
}

/* Within 2^-22 of log2(value), or 2 units in its last place. A subnormal value counts as 0. */
RK_DEVICE float rough_log2(float value) {
    asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

/* A bound on the errors of a rough total and of a rough part of it, together, against the sums of
 * exact weights. `steps` is the most additions that one thread makes to either.
 *
 * Four roundings of a token's level each change its weight by up to 2^-24 ln(2) |level|, and by
 * weight the mean |level| is at most log2 of the vocabulary, which is 23. With the exponentials,
 * that is under 2^-17 for each sum. Each step costs under 2^-21 more. And an exact weight is
 * rounded down, as are each thread's and each warp's rough sums. */
RK_DEVICE rk_u64 rough_error(rk_u64 total, rk_u32 steps, rk_u32 vocabulary) {
    return (total >> 20) * (16 + steps) + 2 * (vocabulary + 17 * RK_THREADS);
}

/* What so many tokens probably weigh, from their peak and any two of them. Taking the lesser of
 * those keeps one heavy token from standing for all. */
template <class Weight>
RK_DEVICE float guess_weight(Weight weight, float peak, float one, float other, rk_u32 tokens) {
    constexpr float ALLOWANCE = 1.125F; /* for those that lie between */
    return weight(peak) + ALLOWANCE * tokens * weight(fminf(one, other));
}

/* rk_level() and rk_weight(), with the same bits and no branch. */
struct Weigher {
    float best, scale;

    /* At scale 0 every token weighs the same, so what finds a mass also finds a count. */
    static RK_DEVICE Weigher counting() {
        return {0, 0};
    }

    static RK_DEVICE rk_u64 mass_of(rk_u32 count) {
        return (rk_u64)count << RK_WEIGHT_BITS;
    }

    RK_DEVICE float level(float score) const {
        return fminf(rk_multiply(score - best, scale), 0); /* NaN, from a tie with the best, is 0 */
    }

    /* One saturating product bounds the level both ways. */
    RK_DEVICE rk_u64 operator()(float score) const {
        constexpr float LOWEST = -64, ROUNDER = 0x1.8p23F + RK_WEIGHT_BITS;
        float share;
        asm("mul.rn.sat.f32 %0, %1, %2;"
            : "=f"(share)
            : "f"(rk_multiply(score - best, scale)), "f"(1 / LOWEST));
        float shifted = rk_fma(share, LOWEST, ROUNDER);
        float power = rk_exp2_near_zero(rk_fma(share, LOWEST, ROUNDER - shifted));
        return (rk_u64)rk_bits_float(rk_float_bits(power) + (rk_float_bits(shifted) << 23));
    }

    /* The weight as a share of the best's, by the GPU's fast exponential. */
    RK_DEVICE float roughly(float score) const {
        return rough_exp2((score - best) * scale);
    }

    /* Whether scores can be scaled first and compared afterwards, as rough steps do. */
    RK_DEVICE bool is_tame() const {
        return fabsf(best * scale) < TAME_LEVEL && scale > 1 / TAME_LEVEL;
    }

    static constexpr float TAME_LEVEL = 0x1p20F;

    /* The cut that keeps the tokens of at least this level, which is not above 0. A warp searches
     * the ranks five bits at a time for the greatest that falls short. */
    RK_DEVICE Token cut_at_level(float least) const {
        rk_u32 short_of = LEAST_FINITE_RANK - 1, top = rank_of_score(best);
        /* It is usually among the ranks around a rough answer. */
        const rk_u32 rough = rank_of_score(best + __fdividef(least, scale));
        const rk_u32 first = greater(lesser(rough, top), LEAST_FINITE_RANK + RK_WARP) - RK_WARP / 2;
        const rk_u32 near =
            __ballot_sync(ALL_LANES, level(score_of_rank(lesser(first + lane(), top))) < least);
        if (near && ~near)
            return cut_at(first + __popc(near));
#pragma unroll 1
        for (int shift = 30; shift >= 0; shift -= 5) {
            rk_u32 probe = (rk_u32)lesser<rk_u64>(short_of + ((lane() + 1ull) << shift), top);
            bool falls_short = level(score_of_rank(probe)) < least;
            short_of += __popc(__ballot_sync(ALL_LANES, falls_short)) << shift;
        }
        return cut_at(lesser(short_of + 1, top));
    }
};

} // namespace rk
#endif
