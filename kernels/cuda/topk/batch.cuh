/* The keys that a lane holds while the sieve streams a row, and finding those that reach a bar.
 *
 * Few keys do, so the lane first makes a mask of them, with one or two instructions for each key,
 * and then picks them out of its registers one by one. Bit w + WORDS * p of the mask stands for
 * part p of word w. */
#ifndef RK_CUDA_TOPK_BATCH_CUH
#define RK_CUDA_TOPK_BATCH_CUH

#include "kernels/cuda/topk/guess.cuh"

namespace rk {

template <class Key>
class Batch {
    using Vector = KeyVector<Key>;
    using Word = typename Vector::Word;
    static constexpr rk_u32 LOADS = sizeof(Key) == 1 ? 2 : 4, WORDS = LOADS * Vector::WORDS;
    static constexpr rk_u32 KEYS = Vector::KEYS, PARTS = Vector::PARTS;

  public:
    static constexpr rk_u32 WARP_VECTORS = LOADS * RK_WARP;

    /* Loads the row's vectors `first`, `first` + 32 and so on. Loading its last one again saves a
     * branch. */
    RK_DEVICE void load(const Keys<Key> &row, rk_u32 first) {
        each_of<LOADS>(LOADS, [&](rk_u32 v) {
            const rk_u32 number = lesser(first + v * RK_WARP, row.vectors() - 1);
            *(uint4 *)&vectors[v] = __ldcs((const uint4 *)row.vector(number));
        });
    }

    /* The mask of the keys that are in the row. */
    static RK_DEVICE rk_u32 within(const Keys<Key> &row, rk_u32 first) {
        rk_u32 mask = ~0u;
        if (first + (LOADS - 1) * RK_WARP >= row.vectors())
            each_of<LOADS>(LOADS, [&](rk_u32 v) {
                mask &= first + v * RK_WARP < row.vectors() ? ~0u : ~bits_of_vector(v);
            });
        return mask;
    }

    RK_DEVICE rk_u32 reaching_score(const Bar<Key> &bar, const Keys<Key> &row, rk_u32 first,
                                    const Scorer<Key> &scorer, rk_u32 flip) const {
        float bars[LOADS];
        each_of<LOADS>(LOADS, [&](rk_u32 v) {
            bars[v] = bar.score_for(index(row, first, bit_of(v, 0)) ^ flip);
        });
#if __CUDA_ARCH__ >= 900
        if constexpr (sizeof(Key) == 2)
            if (scorer.order.infinity)
                return reaching_in_pairs(bars, scorer);
#endif
        rk_u32 mask = 0;
        auto compare = [&](auto reaches) {
            each_of<LOADS>(LOADS, [&](rk_u32 v) {
                float scores[KEYS];
                scorer.score(vectors[v], scores);
                each_of<KEYS>(KEYS, [&](rk_u32 i) {
                    mask |= reaches(scores[i], bars[v]) ? 1u << bit_of(v, i) : 0;
                });
            });
        };
        if (scorer.rises())
            compare([](float score, float least) { return !(score < least); });
        else
            compare([](float score, float most) { return score <= most; });
        return mask;
    }

    RK_DEVICE rk_u32 reaching_entry(EntryOf<Key> bar, const Keys<Key> &row, rk_u32 first,
                                    rk_key_order order, rk_u32 flip) const {
        rk_u32 mask = 0;
        each_of<LOADS * KEYS>(LOADS * KEYS, [&](rk_u32 n) {
            const rk_u32 bit = bit_of(n / KEYS, n % KEYS), tag = index(row, first, bit) ^ flip;
            mask |=
                make_entry(rank_of(order, vectors[n / KEYS][n % KEYS]), tag) >= bar ? 1u << bit : 0;
        });
        return mask;
    }

    /* A register cannot be indexed, so this selects by each bit of the word's number in turn. */
    RK_DEVICE Key key(rk_u32 bit) const {
        return (Key)(pick<0, WORDS>(bit) >> (PARTS > 1 ? bit / WORDS * 8 * sizeof(Key) : 0));
    }

    static RK_DEVICE rk_u32 index(const Keys<Key> &row, rk_u32 first, rk_u32 bit) {
        const rk_u32 word = bit % WORDS, vector = first + word / Vector::WORDS * RK_WARP;
        return row.head + vector * KEYS + word % Vector::WORDS * PARTS + bit / WORDS;
    }

  private:
    Vector vectors[LOADS];

    RK_DEVICE Word word(rk_u32 number) const {
        return vectors[number / Vector::WORDS].words[number % Vector::WORDS];
    }

    template <rk_u32 FIRST, rk_u32 COUNT>
    RK_DEVICE Word pick(rk_u32 bit) const {
        if constexpr (COUNT == 1) {
            return word(FIRST);
        } else {
            const Word low = pick<FIRST, COUNT / 2>(bit),
                       high = pick<FIRST + COUNT / 2, COUNT / 2>(bit);
            return select(bit & COUNT / 2, high, low);
        }
    }

    /* The compiler would turn a tree of conditions into branches. */
    static RK_DEVICE Word select(rk_u32 condition, Word if_set, Word if_zero) {
        if constexpr (sizeof(Word) == 8)
            asm("{ .reg .pred set; setp.ne.u32 set, %2, 0; selp.b64 %0, %1, %0, set; }"
                : "+l"(if_zero)
                : "l"(if_set), "r"(condition));
        else
            asm("{ .reg .pred set; setp.ne.u32 set, %2, 0; selp.b32 %0, %1, %0, set; }"
                : "+r"(if_zero)
                : "r"(if_set), "r"(condition));
        return if_zero;
    }

    static RK_DEVICE rk_u32 bit_of(rk_u32 v, rk_u32 i) {
        return v * Vector::WORDS + i / PARTS + WORDS * (i % PARTS);
    }

    static RK_DEVICE rk_u32 bits_of_vector(rk_u32 v) {
        rk_u32 bits = 0;
        each_of<KEYS>(KEYS, [&](rk_u32 i) { bits |= 1u << bit_of(v, i); });
        return bits;
    }

    /* Compares two 16-bit floats at a time. Each bar is one of their values. */
    RK_DEVICE rk_u32 reaching_in_pairs(const float (&bars)[LOADS],
                                       const Scorer<Key> &scorer) const {
        rk_u32 mask = 0;
#define RK_COMPARE_PAIRS(test, type)                                                        \
    each_of<WORDS>(WORDS, [&](rk_u32 w) {                                                   \
        rk_u32 both, halves;                                                                \
        asm("cvt.rn." type ".f32 %0, %1, %1;" : "=r"(both) : "f"(bars[w / Vector::WORDS])); \
        asm("set." test ".u32." type " %0, %1, %2;"                                         \
            : "=r"(halves)                                                                  \
            : "r"((rk_u32)word(w)), "r"(both));                                             \
        mask |= halves & 0x10001 << w;                                                      \
    })
        if (scorer.order.infinity != F16_INFINITY && scorer.rises())
            RK_COMPARE_PAIRS("geu", "bf16x2");
        else if (scorer.order.infinity != F16_INFINITY)
            RK_COMPARE_PAIRS("le", "bf16x2");
        else if (scorer.rises())
            RK_COMPARE_PAIRS("geu", "f16x2");
        else
            RK_COMPARE_PAIRS("le", "f16x2");
#undef RK_COMPARE_PAIRS
        return mask;
    }
};

} // namespace rk
#endif
