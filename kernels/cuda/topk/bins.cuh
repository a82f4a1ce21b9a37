/* Ways to sort keys into a block's bins, with the best first. Each divides a range evenly,
 * and keys beyond the range fall into the first or the last bin. */
#ifndef RK_CUDA_TOPK_BINS_CUH
#define RK_CUDA_TOPK_BINS_CUH

#include "kernels/cuda/topk/keys.cuh"

namespace rk {

RK_DEVICE rk_u32 last_bin() {
    return RK_CUT_BINS_EACH * blockDim.x - 1;
}

/* How far to shift numbers of that many bits, so that they take half of the bins. */
RK_DEVICE rk_u32 shift_into_bins(rk_u32 bits) {
    const rk_u32 kept = bit_width(last_bin()) - 1;
    return greater(bits, kept) - kept;
}

RK_DEVICE float roughly_one_over(float value) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
    return value;
}

/* A range of scores. Each step from a score to its bin rounds, but none reverses the order. */
class ScoreBins {
  public:
    ScoreBins() = default;

    /* Any range gives valid bins, even an empty or infinite one. */
    RK_DEVICE ScoreBins(Limits<float> range, bool rises) : rises(rises) {
        constexpr float LIMIT = 1e36f, MARGIN = 0.005f; /* which keeps clear of the outer bins */
        const float top = fminf(fmaxf(range.greatest, -LIMIT), LIMIT);
        const float span = top - fmaxf(range.least, -LIMIT);
        scale = span > 1 / LIMIT ? (1 - 2 * MARGIN) * roughly_one_over(span) : 1;
        offset = fmaf(top, scale, MARGIN);
    }

    /* Saturating turns NaN into 0. The bits of a subnormal float count its units, so the second
     * step rounds to an integer. */
    RK_DEVICE rk_u32 of(float score, rk_u32 = 0) const {
        const rk_u32 step = rises ? last_bin() : last_bin() | SIGN<rk_u32>;
        rk_u32 bin;
        asm("{ .reg .f32 depth; fma.rn.sat.f32 depth, %1, %2, %3; fma.rn.f32 %0, depth, %4, %5; }"
            : "=r"(bin)
            : "f"(score), "f"(-scale), "f"(offset), "r"(step), "r"(rises ? 0 : last_bin()));
        return bin;
    }

    /* The score that lies this many bins from the middle of the first. */
    RK_DEVICE float score_at(float bins) const {
        const float depth = bins * roughly_one_over((float)last_bin());
        return (offset - (rises ? depth : 1 - depth)) * roughly_one_over(scale);
    }

    /* Whether a bin is wider than the error of that. */
    RK_DEVICE bool is_precise() const {
        return fabsf(offset) < 1024;
    }

  private:
    float scale, offset;
    rk_u32 rises;
};

/* These turn a float into an integer of the same order, and back. */
RK_DEVICE rk_u32 ordered(float score) {
    return __float_as_uint(score) ^ (__float_as_int(score) >> 31 | SIGN<rk_u32>);
}

RK_DEVICE float unordered(rk_u32 bits) {
    return __uint_as_float(bits ^ ((int)~bits >> 31 | SIGN<rk_u32>));
}

/* A score's bits, with the best greatest. Adding zero leaves one zero and one NaN. */
RK_DEVICE rk_u32 merit_of(float score, bool rises) {
    return ordered(__fadd_rn(score, 0)) ^ (rises ? 0 : ~0u);
}

/* A range of integers: merits, or entries, which are all different. */
template <class T>
class IntegerBins {
  public:
    RK_DEVICE explicit IntegerBins(Limits<T> range)
        : greatest(range.greatest),
          shift(shift_into_bins(bit_width(range.greatest - range.least))) {}

    RK_DEVICE rk_u32 of(T value) const {
        const T depth = lesser<T>((greatest - value) >> shift, last_bin() - 1);
        return value > greatest ? 0 : (rk_u32)depth + 1;
    }

  private:
    const T greatest;
    const rk_u32 shift;
};

/* A range of merits. They part scores that span many orders of magnitude. */
struct MeritBins {
    IntegerBins<rk_u32> by_merit;
    bool rises;

    RK_DEVICE rk_u32 of(float score, rk_u32 = 0) const {
        return by_merit.of(merit_of(score, rises));
    }
};

/* The indices of the keys that have one merit, and are all equal. */
template <class Key>
class TieBins {
  public:
    RK_DEVICE TieBins(rk_u32 tied, bool rises, const Keys<Key> &keys, rk_u32 row_length,
                      bool prefer_larger)
        : keys(keys), tied(tied),
          reversal(prefer_larger ? (1u << bit_width(row_length - 1)) - 1 : 0),
          shift(shift_into_bins(bit_width(row_length - 1))), rises(rises) {}

    RK_DEVICE rk_u32 of(float score, rk_u32 at) const {
        const rk_u32 merit = merit_of(score, rises);
        const rk_u32 tie = ((keys.index(at) ^ reversal) >> shift) + 1;
        return merit > tied ? 0 : lesser(merit == tied ? tie : ~0u, last_bin());
    }

  private:
    const Keys<Key> &keys;
    const rk_u32 tied, reversal, shift;
    const bool rises;
};

} // namespace rk
#endif
