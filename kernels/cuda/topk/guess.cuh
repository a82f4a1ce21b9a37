/* Guessing a bar: a threshold that k keys of a row almost certainly reach, and not many more.
 *
 * The row is cut into equal stretches, and the sample takes one vector from a pseudo-random place
 * in each, so that neither a trend nor a period misleads it. */
#ifndef RK_CUDA_TOPK_GUESS_CUH
#define RK_CUDA_TOPK_GUESS_CUH

#include "kernels/cuda/topk/narrow.cuh"

namespace rk {

/* The keys that reach a bar are the row's first few, in the order of the winners. A bar is an
 * entry, but wherever it can be, it is compared as a score. */
template <class Key>
struct Bar {
    EntryOf<Key> entry;
    rk_u32 is_score;
    float score, score_past_ties;

    /* What the keys of a vector must reach, given the tag of its first. */
    RK_DEVICE float score_for(rk_u32 tag) const {
        return tag >= (rk_u32)entry ? score : score_past_ties;
    }
};

/* Every thread of a block makes the same calls. */
template <class Key>
class Guesser {
  public:
    /* Starts to load `vectors` of the row: a power of two, and at most RK_SAMPLED_EACH for each
     * thread. `spare` is shared memory that can hold them. */
    RK_DEVICE Guesser(Room room, const Keys<Key> &row, const Scorer<Key> &scorer,
                      bool prefer_larger, rk_u32 vectors, Key *spare)
        : row(row), spare(spare), flip(tag_flip(prefer_larger)),
          narrower(room, {spare, nullptr, vectors * row.KEYS, 0}, scorer, prefer_larger) {
        const rk_u32 vectors_log2 = bit_width(vectors) - 1;
        sample.load(vectors, [&](rk_u32 stretch) {
            const rk_u32 fraction = __funnelshift_r(scramble(stretch), stretch, vectors_log2);
            return row.vector(__umulhi(fraction, row.vectors()));
        });
    }

    RK_DEVICE rk_u32 samples() const {
        return narrower.keys.count;
    }

    /* Counts the sample once, for a bar that `wanted` of its keys reach and perhaps a few more.
     * Returns whether that has found one. */
    RK_DEVICE bool count(rk_u32 wanted) {
        this->wanted = wanted;
        by_score = narrower.likely_bins(sample, wanted);
        narrower.count(sample, by_score, wanted);
        return is_close(narrower.crossing) && by_score.is_precise();
    }

    /* That bar. Rounding it to the keys' type lets at most one more value pass. */
    RK_DEVICE Bar<Key> quick_bar() const {
        const float score = narrower.scorer.rounded(edge());
        return {0, true, score, score};
    }

    /* Bins for the keys that reach it. The row's best lie well beyond the sample's. */
    RK_DEVICE ScoreBins bins_past_quick_bar() const {
        const float far = by_score.score_at(-1.5f * (float)narrower.crossing.bin);
        return {{fminf(edge(), far), fmaxf(edge(), far)}, narrower.scorer.rises()};
    }

    /* A bar for any keys, after count(). It ends with a barrier, after which `spare` is free. */
    RK_DEVICE Bar<Key> exact_bar() {
        sample.store(spare);
        __syncthreads(); /* the sample is stored before it is read */
        EntryOf<Key> least = 0;
        auto finish = [&](const auto &bins) {
            least = narrower.entries_in(bins, narrower.crossing.bin).least;
        };
        if (is_close(narrower.crossing))
            finish(by_score);
        else
            narrower.narrow(
                by_score, wanted, samples(), [&](Crossing at) { return is_close(at); }, finish);

        /* Move it to about the same share of the way through the row. */
        const rk_u64 index =
            (rk_u64)((rk_u32)least ^ flip) * row.count >> (bit_width(samples()) - 1);
        const Key rank = entry_rank<Key>(least), next = (Key)(rank + 1);
        Bar<Key> bar = {make_entry(rank, (rk_u32)index ^ flip), false,
                        narrower.scorer.score_of_rank(rank), narrower.scorer.score_of_rank(next)};
        bar.is_score =
            narrower.scorer.is_exact() && next && !isnan(bar.score) && !isnan(bar.score_past_ties);
        return bar;
    }

  private:
    const Keys<Key> &row;
    Key *const spare;
    const rk_u32 flip;
    Narrower<Key> narrower;
    Held<Key, (sizeof(Key) > 4 ? 2 : 1) * RK_SAMPLED_EACH> sample;
    ScoreBins by_score = {};
    rk_u32 wanted = 0;

    static RK_DEVICE rk_u32 scramble(rk_u32 seed) {
        seed *= 0x9e3779b1;
        return (seed ^ seed >> 15) * 0x85ebca77;
    }

    RK_DEVICE bool is_close(Crossing crossing) const {
        return crossing.through <= wanted + rk_samples_spare(wanted);
    }

    /* A score that is a little worse than all those of the crossing. */
    RK_DEVICE float edge() const {
        return by_score.score_at((float)narrower.crossing.bin + 0.75f);
    }
};

} // namespace rk
#endif
