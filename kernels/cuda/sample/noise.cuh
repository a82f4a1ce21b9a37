/* The Gumbel draw's noise on a GPU: exactly for one token, and as a bound for whole groups. */
#ifndef RK_CUDA_SAMPLE_NOISE_CUH
#define RK_CUDA_SAMPLE_NOISE_CUH

#include "kernels/cuda/sample/tokens.cuh"
#include "kernels/gumbel.h"

namespace rk {

/* A token with its level plus its noise in place of its score, or 0 if it has no weight. */
RK_DEVICE Token entrant_of(Token token, Weigher weigh, const rk_sampling &given) {
    const rk_u32 id = id_of(token);
    const rk_luck section = rk_section_luck(&given, id / RK_SECTION_TOKENS);
    const rk_luck group = rk_group_luck(&given, section, id / RK_GROUP_TOKENS);
    const float level = weigh.level(score_of(token)), noise = rk_token_noise(&given, group, id);
    return level >= -RK_WEIGHT_BITS ? make_token(level + noise, id) : 0;
}

/* Finds, for each group, a number that no token's exponential in it is much below. */
class Lucks {
  public:
    RK_DEVICE explicit Lucks(const rk_sampling &given)
        : seed(given.seed), position(given.position) {}

    /* The words of shared memory that for_each() needs for so many tokens. */
    static __host__ __device__ constexpr rk_u32 words_for(rk_u32 tokens) {
        return tokens / RK_SECTION_TOKENS + 3;
    }

    /* Calls visit(group, least) in some thread of the block, for each group from `first` up to
     * `end`. A thread works on AT_ONCE together. `first` may be -1, whose luck means nothing. */
    template <rk_u32 AT_ONCE, class Visit>
    RK_DEVICE void for_each(int first, int end, rk_u32 *sections, Visit visit) const {
        /* A section's word is its luck, with the lucky group in the low bits. */
        const int first_section = first >> 5;
#pragma unroll 1
        for (int at = threadIdx.x; (first_section + at) * RK_FAN_OUT < end; at += RK_THREADS) {
            const rk_luck luck = own_luck(RK_SECTION_STREAM, first_section + at, RK_SECTION_TOKENS);
            sections[at] = __float_as_uint(luck.least) / RK_FAN_OUT * RK_FAN_OUT + luck.part;
        }
        __syncthreads(); /* the sections, before they are read */
#pragma unroll 1
        for (int own = first + threadIdx.x; own < end; own += AT_ONCE * RK_THREADS) {
            float leasts[AT_ONCE];
#pragma unroll
            for (rk_u32 i = 0; i < AT_ONCE; i++) {
                const int group = lesser<int>(own + i * RK_THREADS, end - 1);
                const rk_u32 section = sections[(group >> 5) - first_section];
                const float more = own_luck(RK_GROUP_STREAM, group, RK_GROUP_TOKENS).least;
                const bool is_lucky = (section ^ group) % RK_FAN_OUT == 0;
                leasts[i] = __uint_as_float(section) + (is_lucky ? 0 : more);
            }
#pragma unroll
            for (rk_u32 i = 0; i < AT_ONCE; i++)
                if (own + (int)i * RK_THREADS < end)
                    visit(own + i * RK_THREADS, leasts[i]);
        }
    }

  private:
    const rk_u64 seed, position;

    /* No more than rk_own_luck(), since -log2(1 - u) is at least (u + u^2 / 2) log2(e). */
    RK_DEVICE rk_luck own_luck(rk_u32 stream, rk_u32 index, rk_u32 tokens) const {
        const rk_philox_words drawn = rk_philox(seed, position, index, stream);
        const float uniform = __uint2float_rd(drawn.low >> 32) * 0x1p-32F;
        return {fmaf(uniform, uniform / 2, uniform) * (RK_LOG2_E / tokens),
                (rk_u32)drawn.high % RK_FAN_OUT};
    }
};

/* The least score that could make an entrant reach a bar. The weigher must be tame. */
class Hurdle {
  public:
    RK_DEVICE Hurdle(Weigher weigh, float bar)
        : best(weigh.best), per_level(1 / weigh.scale), bar(bar) {}

    /* For a group whose luck is `least`. The margin covers rk_most_noise()'s, and the errors of
     * every step here and in Lucks. */
    RK_DEVICE float operator()(float least) const {
        constexpr float MARGIN = 0x1p-10F;
        return __fmaf_rd(bar - MARGIN + rough_log2(least), per_level, best);
    }

  private:
    const float best, per_level, bar;
};

} // namespace rk
#endif
